// The few bytes that alignment leaves between a guarded tensor or pool block and its guard. They are painted when it
// is made and copied to the host when it is freed, both in stream order, so that neither waits.
#pragma once

#include <deque>

#include "shim/memory/managed_blocks.h"
#include "shim/memory/pinned_pages.h"
#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class SlackChecks {
 public:
  SlackChecks(bool is_on, const GpuRuntime& gpu) : gpu_(gpu), copies_(gpu, is_on ? kMostPending * kLargest : 0) {}

  /// Notes in the block how many bytes it has painted.
  void paint(const EventLog& log, ManagedBlock& block, uint64_t size, Handle stream) const;
  /// Call when the block, which the call `made` made, is freed on the stream.
  void collect(const EventLog& log, const ManagedBlock& block, uint64_t made, StreamId stream);
  /// Looks at all the copies that have arrived. After this, it makes no more calls of the runtime.
  void finish(const EventLog& log);

  void pin_again() { copies_.pin_again(); }

 private:
  static constexpr size_t kLargest = 16;
  static constexpr size_t kMostPending = 4096;

  struct Pending {
    Range block;
    uint64_t made;
    size_t index;
    Point copy;
  };

  char* copy_at(size_t index) const { return static_cast<char*>(copies_.bytes()) + index * kLargest; }
  /// Takes the oldest for as long as the test holds. A copy that has not arrived looks untouched.
  void inspect_while(const EventLog& log, const std::function<bool(const Pending&)>& is_due);

  const GpuRuntime& gpu_;
  PinnedPages copies_;
  std::atomic<bool> finished_ = false;
  std::mutex mutex_;
  std::deque<Pending> pending_;
  size_t next_index_ = 0;
};

}  // namespace hipsentry
