// Keeps the guarded memory of freed tensors and pool blocks mapped, for the next ones on the same stream.
//
// Nothing tells which other streams have used a block. So its memory is reused only once they have all finished the
// work that they had when it was freed, and never while there is a graph that may name it.
#pragma once

#include <deque>

#include "shim/memory/guards.h"
#include "shim/memory/stream_fences.h"

namespace hipsentry {

/// Thread-safe.
class GuardSlots {
 public:
  /// A tensor's memory is a block to the checks, and a pool block's is not. So neither is used for the other.
  enum class Use : uint8_t { kTensors, kPoolBlocks };

  GuardSlots(const Options& options, const GpuRuntime& gpu, SharedPolicies& shared, Guards& guards,
             StreamFences& fences)
      : options_(options), gpu_(gpu), shared_(shared), guards_(guards), fences_(fences) {}

  /// Idle memory of about that size. Without any, it makes room for the caller to allocate more, and may wait for the
  /// device to do so.
  std::optional<ManagedBlock> take(const EventLog& log, const DevicePlan& plan, Use use, Handle stream, uint64_t size);
  /// Call for memory that the caller has allocated instead, and for such memory that it frees by itself.
  void count_live(int64_t bytes);

  /// `made` is the call that allocated the block that has just been freed on the stream.
  void give_back(const EventLog& log, const ManagedBlock& block, Use use, StreamId stream, uint64_t made);
  /// For memory that is only waiting for a capture to end.
  void free_later(const ManagedBlock& block);

  /// Frees all idle memory, even what graphs may name: without guards, that would have been reused. False if there was
  /// none, or a capture forbids it.
  bool drain(const EventLog& log);
  /// Nothing can be freed during a capture, so this frees what it can without having to wait.
  void before_capture(const EventLog& log);

  uint64_t idle_bytes(int32_t device);

 private:
  struct Key {
    StreamId stream;
    Use use;
    uint64_t size;
    auto operator<=>(const Key&) const = default;
  };
  struct Slot {
    ManagedBlock block;
    Key key;
    uint64_t freed = 0;         ///< The latest call at that time.
    uint64_t freed_before = 0;  ///< `freed_bytes_` at that time.
  };

  /// `blocked` is set if some would do, but for other streams.
  std::optional<ManagedBlock> take_finished(Key key, uint64_t finished_before, bool& blocked);
  bool is_fresh_pool_block(const Slot& slot) const;
  /// Call under the mutex.
  void add_idle(const Slot& slot);
  void revive_from_graphs(const EventLog& log);
  uint64_t excess_with(uint64_t size);
  /// Frees the oldest, of at least that many bytes.
  bool free_oldest(const EventLog& log, uint64_t bytes);
  void free(const EventLog& log, const Slot& slot);

  const Options& options_;
  const GpuRuntime& gpu_;
  SharedPolicies& shared_;
  Guards& guards_;
  StreamFences& fences_;

  std::mutex mutex_;
  std::map<Key, std::deque<Slot>> idle_;  ///< Each has the oldest first, and none is empty.
  std::vector<Slot> named_by_graphs_;
  uint64_t idle_bytes_ = 0;  ///< Of `idle_`.
  uint64_t live_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
  uint64_t freed_bytes_ = 0;  ///< Of all pool blocks so far.
};

}  // namespace hipsentry
