// What the test kernels' source gets in place of HIP's header when it is compiled for the host.
#pragma once

#include <cstdint>
#include <functional>
#include <tuple>

namespace simgpu {

struct Index3 {
  unsigned x, y, z;
};

struct KernelThread {
  Index3 thread, block, block_size, grid_size;
};

KernelThread running_thread();
[[noreturn]] void trap();

/// Copies the next argument out of the launch's argument buffer.
using ReadArgument = std::function<void(void* value, size_t size, size_t alignment)>;
/// Reads all the arguments, and returns a function that runs one thread with them.
using BindKernel = std::function<std::function<void()>(const ReadArgument& read)>;

bool register_kernel(const char* name, BindKernel bind) noexcept;

template <class... Parameters>
bool register_kernel(const char* name, void (*kernel)(Parameters...)) noexcept {
  return register_kernel(name, [kernel](const ReadArgument& read) -> std::function<void()> {
    std::tuple<Parameters...> values;
    std::apply([&](Parameters&... value) { (read(&value, sizeof(Parameters), alignof(Parameters)), ...); }, values);
    return [kernel, values] { std::apply(kernel, values); };
  });
}

}  // namespace simgpu

#define __global__
#define __device__
#define __launch_bounds__(...)
#define threadIdx (::simgpu::running_thread().thread)
#define blockIdx (::simgpu::running_thread().block)
#define blockDim (::simgpu::running_thread().block_size)
#define gridDim (::simgpu::running_thread().grid_size)
#define __builtin_trap() ::simgpu::trap()
