// The live blocks, and a bounded history of the freed ones, by address.
#pragma once

#include "tracer/model/block.h"
#include "tracer/model/owner_table.h"

namespace hipsentry {

/// A live block stays where it is until it is retired or taken, and a freed one until it leaves the history.
class BlockTable {
 public:
  explicit BlockTable(size_t history_limit) : owners_(history_limit) {}

  /// The block must not be empty. Live blocks that it overlaps are taken.
  Block& add(Block&& block);
  /// These two end the life of a block that the table has given out, and the reference with it.
  void retire(const Block& block, const Site& site, const Caller& caller, HeldBy held_by);
  void take(const Block& block);

  /// Takes back the free that the call `seq` made. Null if the block has been forgotten or its range reused.
  Block* revive(Address address, uint64_t seq);

  /// The range has a new owner, so a pointer into it no longer names a freed block.
  void reuse(Range range);

  /// No block was ever outside these.
  Range bounds() const { return owners_.bounds(); }

  /// Whether a block has the address, or a freed one had it last.
  bool knows(Address address) { return live_at(address) != nullptr || freed_at(address) != nullptr; }

  Block* live_at(Address address) {
    if (address - bounds().address >= bounds().size) return nullptr;
    // In a loop over the two units, the compiler would divide by a variable.
    if (Block* large = recent_at(address, kRegionSize)) return large;
    if (Block* small = recent_at(address, kPageSize)) return small;
    return find_live(address);
  }

  /// The freed block that was the last owner of the address.
  HIPSENTRY_RARE FreedBlock* freed_at(Address address);

  /// The live block with the highest start that is not above `address`, if it ends above `floor`.
  Block* live_below(Address address, Address floor = {}) { return block_in(owners_.live_below(address, floor)); }
  Block* first_live_in(Range range) { return block_in(owners_.first_in(range, Owners::is_live)); }
  FreedBlock* first_freed_in(Range range);

  /// The visitor may retire or take the block.
  template <class Visitor>
  void each_live_in(Range range, Visitor visit) {
    while (Block* block = first_live_in(range)) {
      const Address end = range.end();
      const Address next = block->range.end();
      visit(*block);
      if (next >= end) return;
      range = {next, end - next};
    }
  }

  /// Visits the last owners of the range's freed addresses, each once for every piece that it has there.
  void each_freed_in(Range range, const std::function<void(FreedBlock&)>& visit);

  /// These two go in the order of the addresses.
  template <class Visitor>
  void each_live(Visitor visit) const {
    owners_.each_live([&](const Owners::Span& span) { visit(*span.owner.live); });
  }
  std::vector<std::reference_wrapper<const Block>> live() const;
  /// Oldest first.
  const std::deque<FreedBlock>& history() const { return owners_.history(); }

  /// For checkpoints: the history, each with the parts that have had no owner since.
  void each_freed(const FreedVisitor& visit) const { owners_.each_freed(visit); }
  void remember(FreedBlock freed, const std::vector<Range>& unowned);
  void remember(Block&& live);

  void prefetch_for(Address address, LookUpStep step) const {
    Block* const& large = recent_[index_in_recent(address, kRegionSize)];
    if (step == LookUpStep::kIndex) return prefetch(&large);
    prefetch(large != nullptr ? large : recent_[index_in_recent(address, kPageSize)], 2);
  }

 private:
  using Owners = OwnerTable<std::unique_ptr<Block>, FreedBlock>;

  static constexpr uint64_t kRegionSize = 2 << 20;
  static constexpr size_t kRecent = 8192;
  static uint64_t unit_of(const Block& block) { return block.range.size >= kRegionSize / 2 ? kRegionSize : kPageSize; }
  /// The second term spreads blocks that each have a large, aligned reservation, as guarded ones do on NVIDIA.
  static size_t index_in_recent(Address address, uint64_t unit) {
    const uint64_t number = address.value / unit;
    return (number + number / kRecent) % kRecent;
  }

  Block* recent_at(Address address, uint64_t unit) const {
    Block* recent = recent_[index_in_recent(address, unit)];
    return recent != nullptr && recent->range.contains(address) ? recent : nullptr;
  }

  static Block* block_in(const Owners::Span* live) { return live != nullptr ? live->owner.live.get() : nullptr; }
  HIPSENTRY_RARE Block* find_live(Address address);
  void remove_from_recent(const Block& block);

  Owners owners_;
  /// The large block that was last found in each region of the address space, and the small one in each page. Kernels
  /// name thousands of tensors in a few large blocks, and this way all the tensors of a region share one entry.
  std::vector<Block*> recent_ = std::vector<Block*>(kRecent);
};

}  // namespace hipsentry
