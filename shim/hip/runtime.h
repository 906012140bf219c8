// A loaded copy of libamdhip64, and the macros that declare its hooks.
#pragma once

#include "shim/hip/abi.h"
#include "shim/record/call.h"

namespace hipsentry {

class HipRuntime final : public Runtime {
 public:
  HipRuntime(uint32_t index, const LoadedObject& library);

  /// The runtime that holds the function or, if that is another interposer's, the first one.
  [[gnu::cold, gnu::noinline]] static Runtime& of(const void* function);

  bool is_version_6_or_later() const { return major_version_ >= 6; }
  bool is_version_7_or_later() const { return major_version_ >= 7; }
  hip::MemoryTypes memory_types() const { return is_version_6_or_later() ? hip::kMemoryTypes6 : hip::kMemoryTypes5; }

  Error describe(int status) const override;
  int refuse() const override;
  /// Returns "out of memory", and makes that the thread's last error. Subject to the capture rules of hipMalloc.
  int run_out_of_memory() const;

 private:
  int32_t ask_device() const override;

  int major_version_;  ///< Told by the library's exports, since asking it would change the last error.
};

class HipCall : public Call {
 public:
  HipCall(Hook& hook, Route& route, Forward forward);

  HipRuntime& runtime() const { return static_cast<HipRuntime&>(Call::runtime()); }
};

/// Makes another device the thread's current one for a while.
class OnDevice {
 public:
  OnDevice(const HipCall& call, int32_t device) : call_(call), differs_(device != call.device()) {
    if (differs_) call.runtime().invoke("hipSetDevice", device);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (differs_) call_.runtime().invoke("hipSetDevice", call_.device());
  }

 private:
  const HipCall& call_;
  bool differs_;
};

/// While it lives, this thread's allocations and frees break no capture.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const HipRuntime& runtime) : runtime_(runtime) { exchange(); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { runtime_.invoke("hipThreadExchangeStreamCaptureMode", &mode_); }

  const HipRuntime& runtime_;
  int mode_ = hip::kCaptureRelaxed;
};

/// Frees a stand-in for a block on the device. That waits exactly as the block's free would, and during a capture it
/// fails exactly as that would. Nothing if there is no room for a stand-in.
std::optional<int> wait_as_a_free_would(const HipCall& call, int32_t device);

}  // namespace hipsentry

#define HIP_HOOK(name, parameters) HIPSENTRY_HOOK(HipCall, name, parameters)

#define HIP_HOOK_SPT(name, parameters) HIPSENTRY_HOOK_TWINS(HipCall, name, name##_spt, parameters)
