// Makes each kernel that tests/programs/kernels.h declares known by its name.
#define KERNEL(name, ...) \
  void name(__VA_ARGS__); \
  const bool name##_is_registered = ::simgpu::register_kernel(#name, name)

#include "tests/programs/kernels.h"
