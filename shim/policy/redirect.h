// Serves an APU's device allocations from system RAM.
#pragma once

#include "shim/hip/runtime.h"

namespace hipsentry {

/// This rank's equal share of the machine's RAM, fixed at the first use so that the device's size stays the same.
uint64_t host_budget();

/// What is left of it. Other processes may have taken RAM since it was fixed.
uint64_t host_room();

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

}  // namespace hipsentry
