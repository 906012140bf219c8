// Keeps the freed blocks of stream-ordered pools from being handed out again.
//
// A pool reuses a block at once, above the driver. So the program's free is put off: an event marks its place on the
// stream, and the block is really freed in a later free, once that is safe and the budget needs it.
#pragma once

#include <shared_mutex>

#include "shim/hip/runtime.h"

namespace hipsentry {

/// The pool that hipMallocAsync takes from on this stream, or null. It asks the runtime, so call it before forwarding.
const void* current_pool(HipCall& call, Handle stream);

/// Call after the allocation has been recorded.
void note_pool_block(HipCall& call, Address block, const void* pool);

/// Whether any block has come from a pool. Until then, the rest of these have nothing to do.
bool pools_are_in_use();

/// Carries out the free of a pool's block, which the call has been recorded as freeing, or puts it off.
int free_pool_block(HipCall& call, const Block& block, std::optional<Handle> stream);

bool is_held_pool_block(const void* pointer);

/// Gives the device's held blocks back to their pools. It may leave an error in the runtime. A capture forbids it.
void release_pool_blocks(HipCall& call, int32_t device);

/// The same, and then makes the pools give the memory up, for an allocation that has failed. False if none went.
bool reclaim_pool_blocks(HipCall& call, int32_t device);

/// While the result lives, the hold makes no call that could break a capture. Keep it to begin one.
std::unique_lock<std::shared_timed_mutex> keep_pool_hold_out();

/// A pool with a size limit must not have its blocks held.
void note_new_pool(const void* pool, bool has_limit);
/// Call before the pool is destroyed.
void forget_pool(HipCall& call, const void* pool);
/// Call before a device is reset. A pool serves any device's streams, so this forgets all of the runtime's.
void forget_all_pools(HipCall& call);
/// Forwards hipStreamDestroy. The blocks that were freed on the stream stay held.
int destroy_stream_of_held_blocks(HipCall& call, Handle stream);

// These hide the held blocks from the program's questions. They ask the runtime, so call them before forwarding.

/// The current device's memory that would be free without the hold.
uint64_t taken_by_pool_hold(HipCall& call);
/// Nothing if the runtime's own answer is right.
std::optional<uint64_t> shown_pool_attribute(HipCall& call, const void* pool, hip::PoolAttribute attribute);
void restart_pool_peaks(const void* pool);

}  // namespace hipsentry
