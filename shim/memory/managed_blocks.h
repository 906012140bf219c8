// The one table of the blocks that some policy has changed or is keeping. Ordinary blocks are not in it.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "tracer/model/block.h"

namespace hipsentry {

struct PoolMembership {
  const void* pool = nullptr;  ///< Null once the pool has been destroyed.
  uint32_t runtime = 0;
  int32_t device = 0;
  bool backed = false;          ///< As in Block.
  StreamId freed_on{};          ///< With `event`.
  std::optional<Handle> event;  ///< Behind the program's free. There is none if the block was idle by then.
};

struct ManagedBlock {
  /// In all but the first, the program has freed the block and the shim has kept it.
  enum class State : uint8_t { kLive, kQuarantined, kHeldInChunk, kHeldInPool, kIdleSlot };

  Range range;
  State state = State::kLive;
  uint64_t system_ram = 0;  ///< What a redirected block takes of the budget, with its padding.
  uint64_t redzone = 0;     ///< How many bytes behind it are painted.
  bool on_host = false;     ///< The CPU can reach them.
  std::optional<PoolMembership> membership;
  /// For a guarded block, all the memory between its gaps; for a packed one, its piece of a chunk. Otherwise empty.
  Range memory;
  Range gap;  ///< The addresses beside that which the shim keeps from being mapped.
  int32_t device = 0;
  bool packed = false;
  std::optional<StreamId> stream;  ///< On which the red zone is painted, if that is done in stream order.

  bool is_guarded() const { return memory.size != 0 && !packed; }
  /// The runtime takes the block for part of a larger one.
  bool is_placed() const { return memory.size != 0; }
};

/// Thread-safe. A policy may call it with its own lock held.
class ManagedBlocks {
 public:
  /// Replaces any block with the same start.
  void put(const ManagedBlock& block);

  // These name a block by its start.
  std::optional<ManagedBlock> find(Address start) const;
  std::optional<ManagedBlock> take(Address start);

  /// The block that has all of the range, or its padding does.
  std::optional<ManagedBlock> covering(Range range) const;
  bool has(const void* pointer, ManagedBlock::State state) const;
  bool is_redirected(Range range) const;
  bool is_redirected(const void* pointer) const { return is_redirected({Address::of(pointer), 1}); }

  /// The live block that has the pointer, if that is guarded or packed.
  std::optional<ManagedBlock> placed_at(const void* pointer) const;

  /// Lets `keeps` change each block, and erases those for which it returns false.
  void filter(const std::function<bool(ManagedBlock&)>& keeps);

 private:
  mutable std::mutex mutex_;
  std::map<Address, ManagedBlock> blocks_;
  std::atomic<bool> any_redirected_ = false;  ///< Every fill asks, and on most machines there never is one.
  std::atomic<bool> any_placed_ = false;
};

}  // namespace hipsentry
