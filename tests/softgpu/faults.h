// Memory accesses by a GPU, which fault as they do under ROCr.
#pragma once

#include "address_space.h"

namespace softgpu {

/// Who makes an access. The runtime's own fills and copies may use any GPU's memory; a kernel may not.
struct Accessor {
  uint64_t agent;
  Agents rights;

  /// These return the address as a host pointer. After a fault they never return, as the hardware's queue stops.
  const char* read(uintptr_t address, size_t size) const;
  char* write(uintptr_t address, size_t size) const;

  void copy(uintptr_t destination, uintptr_t source, size_t size) const;
};

}  // namespace softgpu
