// Freed blocks that the shim has left allocated, oldest first, and how many more there is room for.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "shim/policy/chunk_census.h"
#include "tracer/options.h"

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

/// Not thread-safe. `Block` has a `range`.
template <class Block>
class HeldBlocks {
 public:
  HeldBlocks(HoldBudget budget, uint64_t chunk_size) : budget_(budget), chunks_(chunk_size) {}

  const HoldBudget& budget() const { return budget_; }
  ChunkCensus& chunks() { return chunks_; }
  bool empty() const { return oldest_first_.empty(); }
  uint64_t bytes() const { return bytes_; }

  /// Whether a further block of this size fits, or for 0, whether those that are held do. A pool's chunks can be larger
  /// than the whole budget, so one chunk is always allowed.
  bool has_room_for(uint64_t size) const {
    return oldest_first_.size() + (size > 0 ? 1 : 0) <= budget_.blocks && bytes_ + size <= budget_.bytes &&
           chunks_.pinned() <= std::max(budget_.bytes, chunks_.chunk_size()) + chunks_.chunk_size();
  }

  /// The block must be live in `chunks()`.
  void hold(const Block& block) {
    chunks_.hold(block.range);
    bytes_ += block.range.size;
    oldest_first_.push_back(block);
  }

  Block take_oldest() {
    const Block block = oldest_first_.front();
    oldest_first_.pop_front();
    chunks_.remove_held(block.range);
    bytes_ -= block.range.size;
    return block;
  }

  template <class Predicate>
  std::vector<Block> take_if(Predicate matches) {
    std::vector<Block> taken;
    std::copy_if(oldest_first_.begin(), oldest_first_.end(), std::back_inserter(taken), matches);
    std::erase_if(oldest_first_, matches);
    for (const Block& block : taken) {
      chunks_.remove_held(block.range);
      bytes_ -= block.range.size;
    }
    return taken;
  }

  /// Forgets the live blocks as well.
  void clear() { *this = HeldBlocks(budget_, chunks_.chunk_size()); }

  /// Undoes `take_oldest`.
  void put_back(const Block& block) {
    chunks_.add_live(block.range);
    hold(block);
    oldest_first_.pop_back();
    oldest_first_.push_front(block);
  }

 private:
  HoldBudget budget_;
  ChunkCensus chunks_;
  std::deque<Block> oldest_first_;
  uint64_t bytes_ = 0;
};

}  // namespace hipsentry
