// NVIDIA's driver library, which is where a HIP program built for that platform ends up. Its calls become the same
// events as HIP's. The policies that change behaviour are ROCm's alone.
#pragma once

#include "shim/record/call.h"
#include "shim/record/kernel_arguments.h"

namespace hipsentry {

class CudaDriver final : public Runtime {
 public:
  using Runtime::Runtime;

  [[gnu::cold, gnu::noinline]] static Runtime& of(const void* function);

  /// By a CUfunction or a CUkernel. The driver gives each parameter's place, but not whether it is a pointer.
  KnownKernel kernel(const void* handle);
  void forget_kernels();

  /// Records the current device's name and size, the first time.
  void introduce_device(Call& call);

  Error describe(int status) const override;
  int refuse() const override { return Call::kInvalidValue; }
  bool honours_legacy_stream() const override { return true; }

 private:
  int32_t ask_device() const override;
  [[gnu::cold, gnu::noinline]] KnownKernel learn_kernel(const void* handle);

  PointerMap<KnownKernel> kernels_;  ///< Guarded by the CallLock.
  std::atomic<uint64_t> introduced_ = 0;
};

class CudaCall : public Call {
 public:
  CudaCall(Hook& hook, Route& route, Forward forward) : Call(hook, route, forward, CudaDriver::of) {}
  CudaDriver& driver() const { return static_cast<CudaDriver&>(runtime()); }
};

}  // namespace hipsentry

#define CUDA_HOOK(name, parameters) HIPSENTRY_HOOK(CudaCall, name, parameters)

/// For a function with a twin, named with `suffix`, whose default stream is the thread's own.
#define CUDA_HOOK_TWINS(name, suffix, parameters) HIPSENTRY_HOOK_TWINS(CudaCall, name, name##suffix, parameters)
