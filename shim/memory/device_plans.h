// Which devices are served from system RAM, and how large they then look.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/memory/shared_policies.h"

namespace hipsentry {

/// What was decided about a device.
struct DevicePlan {
  bool redirect = false;
  bool host_first = false;
  bool backed_by_ram = false;  ///< The kernel already serves the device from system RAM, which must not count twice.
  uint64_t total = 0;
  uint64_t shown_total = 0;
  std::optional<GpuId> gpu;
  uint64_t guard_unit = 0;  ///< As in DeviceFacts.

  /// What is left for the runtime's own scratch memory, code objects and kernel arguments.
  uint64_t reserve() const;
  /// How much the program can have, with this much on the device and this much in system RAM.
  uint64_t combined(uint64_t device, uint64_t host) const;
};

/// Thread-safe.
class DevicePlans {
 public:
  DevicePlans(const Options& options, const GpuRuntime& gpu, SharedPolicies& shared)
      : options_(options), gpu_(gpu), shared_(shared) {}

  /// Decides at a device's first use, and records why. It asks the runtime, so call it before forwarding.
  DevicePlan of(const EventLog& log, int32_t device);

  /// Held small blocks count as free.
  std::optional<Capacity> capacity(const DevicePlan& plan) const {
    return plan.gpu ? shared_.small_blocks.capacity_of(*plan.gpu) : std::nullopt;
  }

  /// Whether the device has too little free memory for any hold.
  bool is_short_of_memory(const DevicePlan& plan) const {
    return plan.gpu && shared_.small_blocks.is_short_of_memory(*plan.gpu);
  }

  /// Whether the current device can take the block and keep its reserve.
  bool has_room(const DevicePlan& plan, uint64_t size) const;

  /// The free memory that the program should see on a redirected device.
  uint64_t shown_free(const DevicePlan& plan, uint64_t device_free) const {
    return std::min(plan.combined(device_free, shared_.ram.room()), plan.shown_total);
  }

 private:
  DeviceFound decide(const DeviceFacts& facts) const;

  const Options& options_;
  const GpuRuntime& gpu_;
  SharedPolicies& shared_;
  std::mutex mutex_;
  std::map<int32_t, DevicePlan> plans_;
};

}  // namespace hipsentry
