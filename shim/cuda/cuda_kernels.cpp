#include "shim/cuda/cuda_kernels.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

KnownKernel CudaKernels::of(const void* handle) {
  {
    const CallLock lock;
    if (const auto found = known_.find(handle); found != known_.end()) return found->second;
  }
  return handle != nullptr ? learn(handle) : KnownKernel{};
}

KnownKernel CudaKernels::learn(const void* handle) {
  KnownKernel kernel;
  if (const std::optional<CudaDriver::KernelFacts> facts = driver_.describe_kernel(handle)) {
    kernel = lookups_.kernel(facts->name);
    if (facts->layout) kernel.layout = *store_.keep(*facts->layout);
  }
  const CallLock lock;
  return known_[handle] = kernel;
}

void CudaKernels::forget_all() {
  const CallLock lock;
  known_.clear();
}

}  // namespace hipsentry
