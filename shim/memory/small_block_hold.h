// Keeps small freed blocks from being handed out again, so that a stale pointer stays recognisable.
//
// ROCr cuts blocks of up to 2 MiB from shared chunks and reuses a freed one at once, so their addresses cannot be held
// as a large block's are. Instead, ROCr is not told of the free until the block is the oldest beyond the budget. This
// is below HIP, which has waited and forgotten the block as usual.
#pragma once

#include "shim/gpu/gpu_driver.h"
#include "shim/memory/address_hold.h"
#include "shim/memory/hold_queue.h"
#include "shim/memory/managed_blocks.h"

namespace hipsentry {

/// Thread-safe.
class SmallBlockHold {
 public:
  SmallBlockHold(const Options& options, const GpuDriver& driver, ManagedBlocks& blocks, AddressHold& addresses,
                 const EventLog& log)
      : options_(options), driver_(driver), blocks_(blocks), addresses_(addresses), log_(log) {}

  struct Gpu {
    GpuId id{};
    uint64_t capacity = 0;
    uint64_t chunk = 0;
  };

  /// Call after any allocation on the GPU has succeeded, with the block if the driver cut it from a shared chunk.
  void note_allocation(const Gpu& gpu, std::optional<Range> in_chunk);

  /// Call in place of each free. True if the block is now held, and must not be freed.
  bool hold(Address address);

  bool is_held(const void* pointer) const { return blocks_.has(pointer, ManagedBlock::State::kHeldInChunk); }

  /// Makes a call that takes memory on the GPU. If that returns `no_memory`, makes it again without the held blocks.
  template <class Attempt>
  int with_all_of_the_memory(GpuId gpu, int no_memory, Attempt attempt) {
    const uint64_t released_before = released_;
    const int status = attempt();
    if (status != no_memory) return status;
    release_all(gpu);
    return released_ != released_before ? attempt() : status;
  }

  /// Releases all, and forgets the GPUs. Call before the driver shuts down.
  void end();

  /// The GPU's memory that would be free without the hold.
  uint64_t taken(GpuId gpu);
  /// With that memory counted as free.
  std::optional<Capacity> capacity_of(GpuId gpu);

  /// Whether the GPU has too little free memory for any hold.
  bool is_short_of_memory(GpuId gpu);

 private:
  struct OnGpu {
    HoldQueue queue;
    bool short_of_memory = false;
  };

  OnGpu* find(GpuId gpu);
  std::optional<GpuId> gpu_with_chunk_at(Address address);
  void check_free_memory(GpuId gpu);
  void release_until_room_for(GpuId gpu, uint64_t size);
  void release_all(GpuId gpu);

  const Options& options_;
  const GpuDriver& driver_;
  ManagedBlocks& blocks_;
  AddressHold& addresses_;
  const EventLog& log_;

  std::mutex mutex_;
  std::map<GpuId, OnGpu> gpus_;
  /// A thread takes a block from its queue under the lock, and frees it afterwards. These count the two steps.
  std::atomic<uint64_t> dequeued_ = 0;
  std::atomic<uint64_t> released_ = 0;
};

}  // namespace hipsentry
