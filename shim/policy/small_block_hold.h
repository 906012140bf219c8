// Keeps small freed blocks from being handed out again, so that a stale pointer stays recognisable.
//
// ROCr cuts blocks of up to 2 MiB from shared chunks and reuses a freed one at once, so their addresses cannot be held
// as a large block's are. Instead, ROCr is not told of the free until the block is the oldest beyond the budget. This
// is below HIP, which has waited and forgotten the block as usual.
#pragma once

#include "shim/hsa/driver.h"

namespace hipsentry {

/// Call after any allocation on the GPU has succeeded. `in_chunk` says that ROCr cut it from a shared chunk.
void note_gpu_allocation(const hsa::Gpu& gpu, Range range, bool in_chunk);

/// Call in place of each free. True if the block is now held, and must not be freed.
bool hold_small_block(Address address);

bool is_held_small_block(const void* pointer);

void release_small_blocks(uint64_t agent);

/// Releases all, and forgets the GPUs. Call before the runtime shuts down.
void end_small_block_hold();

/// The GPU's memory that would be free without the hold.
uint64_t taken_by_small_block_hold(uint64_t agent);

/// Whether the GPU has too little free memory for any hold.
bool is_short_of_memory(uint64_t agent);

/// How many blocks have been released so far, by any thread.
uint64_t small_blocks_released();

/// Makes an HSA call that takes memory on the GPU, and if there is none, again without the held blocks.
template <class Attempt>
int with_all_of_the_memory(uint64_t agent, Attempt attempt) {
  const uint64_t released_before = small_blocks_released();
  const int status = attempt();
  if (status != hsa::kOutOfResources) return status;
  release_small_blocks(agent);
  return small_blocks_released() != released_before ? attempt() : status;
}

}  // namespace hipsentry
