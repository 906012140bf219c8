// Serves an APU's device allocations from system RAM.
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

  std::optional<Capacity> capacity() const { return gpu != nullptr ? hsa::capacity_of(*gpu) : std::nullopt; }
  /// What is left for the runtime's own scratch memory, code objects and kernel arguments.
  uint64_t reserve() const;
};

/// Decides at a device's first use, and records why. It asks the runtime, so call it before forwarding.
DevicePlan plan_for(HipCall& call, int32_t device);

/// Whether the current device can take the block and keep its reserve.
bool device_has_room(const HipCall& call, const DevicePlan& plan, uint64_t size);

/// False if the budget or the runtime has no room. May leave an error in the runtime either way.
bool allocate_redirected(HipCall& call, void** out, uint64_t size);

/// Why `allocate_redirected` had no room.
std::string budget_advice();

/// Whether the whole range is inside one redirected block.
bool is_redirected(Range range);
inline bool is_redirected(const void* pointer) { return is_redirected({Address::of(pointer), 1}); }

/// Takes a block off the budget, before it is freed: afterwards its address may be another's. Returns the block,
/// or an empty range if it is not a redirected one.
Range unbook_redirected(const void* pointer);
void book_redirected(Range block);

/// The free memory that the program should see.
uint64_t shown_free(const DevicePlan& plan, uint64_t device_free);

}  // namespace hipsentry
