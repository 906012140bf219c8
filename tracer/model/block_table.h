// The live blocks, and a bounded history of the freed ones, by address.
#pragma once

#include <deque>

#include "tracer/likely.h"
#include "tracer/model/block.h"
#include "tracer/model/span_index.h"
#include "tracer/prefetch.h"

namespace hipsentry {

/// A block stays where it is, live and then freed, until it is taken or forgotten or all of its range is reused.
class BlockTable {
 public:
  explicit BlockTable(size_t history_limit) : history_limit_(std::clamp<size_t>(history_limit, 1, kLongestHistory)) {}
  BlockTable(const BlockTable&) = delete;
  BlockTable& operator=(const BlockTable&) = delete;

  /// The block must not be empty. Live blocks that it overlaps are taken.
  Block& add(Block&& block);
  void retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper);
  void take(const Block& block);

  /// Takes back the free that the call `seq` made. Null if the block has been forgotten or its range reused.
  Block* revive(Address address, uint64_t seq);

  /// The range has a new owner, so a pointer into it no longer names a freed block.
  void reuse(Range range);

  /// No block was ever outside these.
  Range bounds() const { return bounds_; }

  /// Whether a block has the address, or a freed one had it last.
  bool knows(Address address) { return owner_of(address) != nullptr; }

  Block* live_at(Address address) {
    Life* life = owner_of(address);
    return likely(life != nullptr) && likely(life->live) ? &life->record.block : nullptr;
  }

  /// The freed block that was the last owner of the address.
  FreedBlock* freed_at(Address address) {
    Life* life = owner_of(address);
    return life != nullptr && !life->live ? &life->record : nullptr;
  }

  /// A look-up reads a shortcut and then a block, and each has usually left the caches. These fetch them ahead of time.
  /// The first is thread-safe.
  [[gnu::always_inline]] void prefetch_shortcut(Address address) const {
    __builtin_prefetch(&shortcuts_[wide_shortcut_for(address)]);
  }
  [[gnu::always_inline]] void prefetch_block(Address address) const {
    const Life* life = shortcuts_[wide_shortcut_for(address)];
    if (life == &several_) [[unlikely]]
      life = shortcuts_[narrow_shortcut_for(address)];
    prefetch_lines<Intent::kWrite>(life, 2);
  }

  /// The live block with the highest start that is not above `address`, if it ends above `floor`.
  Block* live_below(Address address, Address floor = {});
  Block* first_live_in(Range range);
  FreedBlock* first_freed_in(Range range);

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
  template <class Visitor>
  void each_freed_in(Range range, Visitor visit) {
    for (Index::Place place = index_.seek(range.address); reaches(place, range); place = index_.next(place)) {
      if (!index_[place].owner->live) visit(index_[place].owner->record);
    }
  }

  /// In the order of their addresses.
  std::vector<std::reference_wrapper<const Block>> live() const;
  /// Oldest first.
  const std::deque<std::reference_wrapper<const FreedBlock>>& history() const { return history_; }

  /// For checkpoints: the history, each with the parts that have had no owner since.
  void each_freed(const FreedVisitor& visit) const;
  void remember(FreedBlock freed, const std::vector<Range>& unowned);
  void remember(Block&& live);

 private:
  static constexpr size_t kLongestHistory = 1 << 16;
  static constexpr uint32_t kNumberMask = (1 << 24) - 1;

  /// A block that some address still leads to.
  struct Life {
    uint32_t spans = 0;        ///< How many the index has for it.
    uint32_t number : 24 = 0;  ///< Of its free. It wraps around.
    bool live : 1 = false;
    bool whole : 1 = false;  ///< It has one span, which is all of its range, and that does not wrap around.
    FreedBlock record;

    bool has(Address address) const {
      return likely(whole) && likely(address - record.block.range.address < record.block.range.size);
    }
  };
  using Index = SpanIndex<Life*>;

  /// A wide shortcut serves a whole granule that lies in one block, so that the tensors of a segment share a few. A
  /// narrow one serves one address.
  static constexpr uint64_t kGranule = 2 << 20;
  static constexpr unsigned kShortcutBits = 13;
  static constexpr size_t kShortcuts = size_t{1} << kShortcutBits;
  static size_t wide_shortcut_for(Address address) { return address.value / kGranule % kShortcuts; }
  static size_t narrow_shortcut_for(Address address) {
    return kShortcuts + (address.value * 0x9e3779b97f4a7c15 >> (64 - kShortcutBits));
  }

  [[gnu::always_inline]] Life* owner_of(Address address) {
    Life* life = shortcuts_[wide_shortcut_for(address)];
    if (life->has(address)) [[likely]]
      return life;
    return life == &nobody_ ? nullptr : owner_by_address(address);
  }

  [[gnu::noinline]] Life* owner_by_address(Address address);
  Life& life_of(const Block& block) const;
  [[gnu::noinline]] Life* search(Address address);
  std::vector<Range> unowned_parts(const FreedBlock& freed) const;
  bool reaches(Index::Place place, Range range) const;
  Index::Place cut(Index::Place place, Range range);
  Index::Place next_span_of(const Life& life, Address from) const;
  void occupy(Range range);
  void erase(Life& life);
  void append_to_history(Life& life);
  void archive(Life& life);
  bool is_archived(const FreedBlock& freed) const;

  Range bounds_;
  Life nobody_;   ///< As a wide shortcut: no block was ever in its granules.
  Life several_;  ///< As a wide shortcut: ask the narrow one.
  /// The blocks that addresses were last found in. None is ever cleared, since the pool's blocks are not whole.
  std::vector<Life*> shortcuts_ = std::vector<Life*>(2 * kShortcuts, &nobody_);
  Index index_;
  Pool<Life> pool_;
  size_t history_limit_;
  std::deque<std::reference_wrapper<const FreedBlock>> history_;
  uint32_t frees_ = 0;

  /// A ring for the freed blocks that no address leads to any more. That keeps the rest close together. While a block
  /// is in the history, fewer than twice as many as the history holds can come after it.
  std::vector<FreedBlock> archive_;
  size_t next_archived_ = 0;
};

}  // namespace hipsentry
