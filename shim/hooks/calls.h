// The kinds of hooked call. Each says when a call is of interest, and what its hook's body has to work with.
#pragma once

#include "shim/hooks/shim.h"

namespace hipsentry {

/// A call that has no event of its own, and that does not start the shim.
class PlainCall final : public ForwardedCall {
 public:
  static constexpr int kMissing = hsa::kError;
  static bool is_wanted() { return this_thread().fork_shields == 0; }

  using ForwardedCall::ForwardedCall;
  void begin(Hook& /*hook*/) {}

  int finish_unchecked() {
    rethrow_if_not_ours();
    Shim::run_out_of_memory();
    return finish();
  }
};

/// A call of a layer above or below the GPU's API. It is recorded even inside an API call, but does not start the shim.
class LayerCall final : public RecordedCall {
 public:
  static constexpr int kMissing = hsa::kError;
  static bool is_wanted() {
    const Shim* shim = Shim::existing();
    return shim != nullptr && !shim->recorder.has_stopped() && this_thread().fork_shields == 0;
  }

  LayerCall(Route& route, Forward forward) : RecordedCall(shim().recorder, route, forward) {}

  void begin(Hook& hook) {
    if (const Call* outer = Call::in_progress) origin_ = outer->origin();
    origin_.api = hook.name();
    origin_.caller.tid = thread_id();
  }

  static Shim& shim() { return *Shim::existing(); }
  void set_device(int32_t device) { origin_.caller.device = device; }
  void omit_native_frames() { origin_.line_is_enough = true; }
};

/// A call of HIP's or CUDA's API. The first starts the shim.
class ApiCall : public Call {
 public:
  static bool is_wanted() {
    return in_progress == nullptr && this_thread().fork_shields == 0 && Shim::recording() != nullptr;
  }

  ApiCall(Route& route, Forward forward) : Call(shim().recorder, route, forward) {}

  static Shim& shim() { return *Shim::existing(); }
  RuntimePolicies& memory() const { return *memory_; }

  Launch launch_of(const KnownKernel& kernel, const void* stream, Dimensions grid, Dimensions block,
                   KernelArguments arguments) {
    return hipsentry::launch_of(kernel, this->stream(stream), grid, block, arguments, recorder_.known_addresses());
  }

  NodeWork work_of(const KnownKernel& kernel, KernelArguments arguments) const {
    return kernel_work(kernel, arguments, recorder_.known_addresses());
  }

 protected:
  /// Looks the runtime up at the route's first call.
  template <class Loaded>
  Loaded& runtime_on_route(Loaded& (Shim::*with)(const void* function)) {
    void* loaded = route_.runtime.load(std::memory_order_acquire);
    if (loaded == nullptr) route_.runtime = loaded = &(shim().*with)(function());
    return *static_cast<Loaded*>(loaded);
  }

  RuntimePolicies* memory_ = nullptr;
};

class HipCall final : public ApiCall {
 public:
  using ApiCall::ApiCall;

  void begin(Hook& hook);

  LoadedHip& loaded() const { return *loaded_; }
  const HipRuntime& runtime() const { return loaded_->runtime; }
  const HipFunctions& hip() const { return runtime().functions(); }
  static bool is_redirected(const void* pointer) { return shim().memory.blocks.is_redirected(pointer); }

 private:
  LoadedHip* loaded_ = nullptr;
};

class CudaCall final : public ApiCall {
 public:
  using ApiCall::ApiCall;

  void begin(Hook& hook);

  const CudaDriver& driver() const { return loaded_->driver; }
  CudaKernels& kernels() const { return loaded_->kernels; }

 private:
  LoadedCuda* loaded_ = nullptr;
};

}  // namespace hipsentry
