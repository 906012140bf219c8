// Holds freed blocks back, first in first out, so that a late use finds its memory still there.
#pragma once

#include "shim/memory/guards.h"

namespace hipsentry {

/// Thread-safe.
class Quarantine {
 public:
  Quarantine(uint64_t limit, const GpuRuntime& gpu, SharedPolicies& shared, Guards& guards)
      : limit_(limit), gpu_(gpu), shared_(shared), guards_(guards) {}

  bool accepts(const Block& block) const { return block.kind <= MemoryKind::kManaged && block.range.size <= limit_; }

  /// Keeps the block, and really frees the oldest ones beyond the limit.
  void add(const EventLog& log, ManagedBlock block);

  /// Frees all that is held. False if that was nothing, or a capture forbids it.
  bool drain(const EventLog& log) { return limit_ > 0 && shrink_to(log, 0); }

 private:
  std::optional<Address> take_oldest_beyond(uint64_t limit);
  bool shrink_to(const EventLog& log, uint64_t limit);

  const uint64_t limit_;
  const GpuRuntime& gpu_;
  SharedPolicies& shared_;
  Guards& guards_;
  std::mutex mutex_;
  std::deque<Range> oldest_first_;
  uint64_t bytes_ = 0;  ///< In whole pages.
};

}  // namespace hipsentry
