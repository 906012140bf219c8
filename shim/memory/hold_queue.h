// Freed blocks that the shim has left allocated, oldest first, and how many more there is room for.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <vector>

#include "shim/memory/chunk_usage.h"
#include "tracer/system/options.h"

namespace hipsentry {

struct HoldBudget {
  uint64_t bytes = 0;
  uint64_t blocks = 0;

  static HoldBudget on_gpu(const Options& options, uint64_t capacity) {
    const uint64_t bytes = options.hold_memory.value_or(std::min<uint64_t>(capacity / 32, 64 << 20));
    return {options.hold_addresses == 0 ? 0 : bytes, options.hold_addresses};
  }

  /// With less free memory than this, nothing is held. The driver's own allocations and other processes' must find
  /// room too, and nothing tells the shim when they do not.
  uint64_t least_free_memory() const { return 4 * std::min<uint64_t>(bytes, 64 << 20); }
};

/// Not thread-safe.
class HoldQueue {
 public:
  /// More than any budget has room for.
  static constexpr uint64_t kEverything = UINT64_MAX / 2;

  HoldQueue(HoldBudget budget, uint64_t chunk_size) : budget_(budget), chunks_(chunk_size) {}

  const HoldBudget& budget() const { return budget_; }
  /// The caller counts the live blocks in it, and the queue the held ones.
  ChunkUsage& chunks() { return chunks_; }

  /// Whether a further block of this size fits, or for 0, whether those that are held do. A pool's chunks can be larger
  /// than the whole budget, so one chunk is always allowed.
  bool has_room_for(uint64_t size) const {
    return size < kEverything && oldest_first_.size() + (size > 0 ? 1 : 0) <= budget_.blocks &&
           bytes_ + size <= budget_.bytes &&
           chunks_.pinned() <= std::max(budget_.bytes, chunks_.chunk_size()) + chunks_.chunk_size();
  }

  void add_newest(Range block) { count(oldest_first_.emplace_back(block)); }
  void add_oldest(Range block) { count(oldest_first_.emplace_front(block)); }

  /// The oldest block, unless there is room for `size` more bytes with it.
  std::optional<Range> take_oldest_for(uint64_t size) {
    if (oldest_first_.empty() || has_room_for(size)) return std::nullopt;
    const Range block = oldest_first_.front();
    oldest_first_.pop_front();
    discount(block);
    return block;
  }

  template <class Test>
  std::vector<Range> take_if(Test matches) {
    const auto first = std::stable_partition(oldest_first_.begin(), oldest_first_.end(), std::not_fn(matches));
    std::vector<Range> taken(first, oldest_first_.end());
    oldest_first_.erase(first, oldest_first_.end());
    for (const Range& block : taken) discount(block);
    return taken;
  }

  /// Forgets the live blocks as well.
  void clear() { *this = HoldQueue(budget_, chunks_.chunk_size()); }

 private:
  void count(Range block) {
    chunks_.add_held(block);
    bytes_ += block.size;
  }

  void discount(Range block) {
    chunks_.remove_held(block);
    bytes_ -= block.size;
  }

  HoldBudget budget_;
  ChunkUsage chunks_;
  std::deque<Range> oldest_first_;
  uint64_t bytes_ = 0;
};

}  // namespace hipsentry
