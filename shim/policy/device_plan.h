// Which devices are served from system RAM, and how large they then look.
#pragma once

#include "shim/hip/runtime.h"
#include "shim/hsa/driver.h"

namespace hipsentry {

/// What was decided about a device.
struct DevicePlan {
  bool redirect = false;
  bool host_first = false;
  bool backed_by_ram = false;  ///< The kernel already serves the device from system RAM, which must not count twice.
  uint64_t total = 0;
  uint64_t shown_total = 0;
  const hsa::Gpu* gpu = nullptr;

  /// Held small blocks count as free.
  std::optional<Capacity> capacity() const;
  /// What is left for the runtime's own scratch memory, code objects and kernel arguments.
  uint64_t reserve() const;
};

/// Decides at a device's first use, and records why. It asks the runtime, so call it before forwarding.
DevicePlan plan_for(HipCall& call, int32_t device);

/// Whether the current device can take the block and keep its reserve.
bool device_has_room(const HipCall& call, const DevicePlan& plan, uint64_t size);

/// The free memory that the program should see.
uint64_t shown_free(const DevicePlan& plan, uint64_t device_free);

}  // namespace hipsentry
