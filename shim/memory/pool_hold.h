// Keeps the freed blocks of stream-ordered pools from being handed out again.
//
// A pool reuses a block at once, above the driver. So the program's free is put off: an event marks its place on the
// stream, and the block is really freed in a later free, once that is safe and the budget needs it.
#pragma once

#include <shared_mutex>

#include "shim/memory/device_plans.h"
#include "shim/memory/pool_accounts.h"

namespace hipsentry {

/// Thread-safe.
class PoolHold {
 public:
  PoolHold(const Options& options, const GpuRuntime& gpu, ManagedBlocks& blocks, DevicePlans& plans)
      : options_(options), gpu_(gpu), blocks_(blocks), plans_(plans), accounts_(gpu) {}

  /// Whether any block has come from a pool. Until then, there is nothing to do.
  bool is_in_use() const { return in_use_.load(std::memory_order_relaxed); }

  PoolAccounts& accounts() { return accounts_; }

  /// The pool that an allocation on this stream takes from, or null. It asks the runtime, so call it before forwarding.
  const void* current_pool(const EventLog& log, Handle stream) const;

  /// Call after the allocation has been recorded.
  void note_block(const EventLog& log, Address address, const void* pool);

  /// Call in place of the free of a pool's block, once that is recorded. True if the block is now held; otherwise the
  /// caller must free it.
  bool hold(const EventLog& log, const Block& block, std::optional<Handle> stream);

  /// Gives the device's held blocks back to their pools. It may leave an error in the runtime. A capture forbids it.
  void release(const EventLog& log, int32_t device);

  /// The same, and then makes the pools give the memory up, for an allocation that has failed. False if none went.
  bool reclaim(const EventLog& log, int32_t device);

  /// While the result lives, the hold makes no call that could break a capture. Keep it to begin one.
  std::unique_lock<std::shared_timed_mutex> keep_out();

  /// Call before the pool is destroyed.
  void forget_pool(const EventLog& log, const void* pool);
  /// Call before a device is reset. A pool serves any device's streams, so this forgets all of the runtime's.
  void forget_all_pools(const EventLog& log);
  /// Calls `destroy`, which destroys the stream. The blocks that were freed on it stay held.
  int destroy_stream(Handle stream, const std::function<int()>& destroy);

  /// The device's memory that would be free without the hold. It asks the runtime, so call it before forwarding.
  uint64_t taken(int32_t device);

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  std::optional<ManagedBlock> take_live(Address address);
  std::optional<ManagedBlock> take_oldest_for(int32_t device, uint64_t size);
  std::shared_lock<std::shared_timed_mutex> keep_captures_out(const EventLog& log);
  bool is_idle(const PoolMembership& block) const { return !block.event || gpu_.has_happened(*block.event); }
  void record_return_to_pool(const EventLog& log, Address address, bool backed) const;
  const void* really_free(const EventLog& log, Address address, std::optional<Handle> stream);
  bool make_room(const EventLog& log, int32_t device, uint64_t size, std::optional<Handle> stream);
  bool try_to_hold(const EventLog& log, ManagedBlock block, std::optional<Handle> stream);
  std::set<const void*> release_all(const EventLog& log, int32_t device, std::optional<Deadline> wait_until);

  const Options& options_;
  const GpuRuntime& gpu_;
  ManagedBlocks& blocks_;
  DevicePlans& plans_;
  PoolAccounts accounts_;
  std::atomic<bool> in_use_ = false;

  /// Guards the queues, and keeps them in step with the table and the accounts.
  std::mutex mutex_;
  std::map<int32_t, HoldQueue> queues_;  ///< By device.
  /// Shared while the hold hands the runtime a stream, a pool or an event. A capture or a destruction takes it alone.
  std::shared_timed_mutex handles_;
};

}  // namespace hipsentry
