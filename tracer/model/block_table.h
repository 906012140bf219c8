// The live blocks, and a bounded history of the freed ones, by address.
#pragma once

#include <deque>
#include <functional>

#include "tracer/model/block.h"
#include "tracer/model/span_index.h"

namespace hipsentry {

/// A live block stays where it is until it is taken or retired, and a freed one until it is forgotten.
class BlockTable {
 public:
  explicit BlockTable(size_t history_limit) : history_limit_(history_limit) {}
  BlockTable(const BlockTable&) = delete;
  BlockTable& operator=(const BlockTable&) = delete;

  /// The block must not be empty. Live blocks that it overlaps are taken.
  Block& add(Block&& block);
  FreedBlock& retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper);
  void take(const Block& block);

  /// Takes back the free that the call `seq` made. Null if the block has been forgotten or its range reused.
  Block* revive(Address address, uint64_t seq);

  /// The range has a new owner, so a pointer into it no longer names a freed block.
  void reuse(Range range);

  /// Whether a block has the address, or a freed one had it last.
  bool knows(Address address) {
    return bounds_.contains(address) && (shortcut_to(address) != nullptr || search(address));
  }

  Block* live_at(Address address) {
    if (!bounds_.contains(address)) return nullptr;
    Block* block = shortcut_to(address);
    return block != nullptr ? block : search(address).live();
  }

  /// A look-up reads a shortcut and then a block, and each has usually left the caches. These fetch them ahead of time.
  [[gnu::always_inline]] void prefetch_shortcut(Address address) const {
    if (bounds_.contains(address)) __builtin_prefetch(&shortcuts_[shortcut_for(address)]);
  }

  [[gnu::always_inline]] void prefetch_block(Address address) const {
    const Block* block = bounds_.contains(address) ? shortcuts_[shortcut_for(address)] : nullptr;
    if (block == nullptr) return;
    __builtin_prefetch(&block->range);
    __builtin_prefetch(&block->kind);
  }

  /// The live block with the highest start that is not above `address`, if it ends above `floor`.
  Block* live_below(Address address, Address floor = {});
  Block* first_live_in(Range range);

  /// The freed block that was the last owner of the address.
  FreedBlock* freed_at(Address address) { return bounds_.contains(address) ? search(address).freed() : nullptr; }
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

  /// In the order of their addresses.
  std::vector<std::reference_wrapper<const Block>> live() const;
  const std::deque<FreedBlock>& history() const { return history_; }

  /// For checkpoints: the parts of a freed block that have had no owner since.
  std::vector<Range> unowned_parts(const FreedBlock& freed) const;
  FreedBlock& remember(FreedBlock freed, const std::vector<Range>& unowned);

 private:
  /// A live block, a freed one or neither, in one word.
  class Owner {
   public:
    Owner() = default;
    explicit Owner(Block& block) : word_(reinterpret_cast<uintptr_t>(&block)) {}
    explicit Owner(FreedBlock& freed) : word_(reinterpret_cast<uintptr_t>(&freed) | 1) {}

    explicit operator bool() const { return word_ != 0; }
    Block* live() const { return (word_ & 1) == 0 ? reinterpret_cast<Block*>(word_) : nullptr; }
    FreedBlock* freed() const { return (word_ & 1) != 0 ? reinterpret_cast<FreedBlock*>(word_ - 1) : nullptr; }

   private:
    uintptr_t word_ = 0;
  };
  using Index = SpanIndex<Owner>;

  static constexpr unsigned kShortcutBits = 13;
  static size_t shortcut_for(Address address) { return address.value * 0x9e3779b97f4a7c15 >> (64 - kShortcutBits); }

  /// The address must be within the bounds.
  Block* shortcut_to(Address address) const {
    Block* block = shortcuts_[shortcut_for(address)];
    return block != nullptr && block->range.contains(address) ? block : nullptr;
  }

  Owner search(Address address);
  bool reaches(Index::Place place, Range range) const;
  Index::Place cut(Index::Place place, Range range);
  Index::Place next_part(Index::Place place, const FreedBlock& freed) const;
  [[gnu::cold]] void widen_bounds(Range range);
  void release(Block& block);
  void trim_history();

  Range bounds_;  ///< No block was ever outside it.
  /// The blocks that addresses were last found in. None is ever cleared, since a block in the pool is left empty.
  std::vector<Block*> shortcuts_;
  Index index_;
  Pool<Block> pool_;
  size_t live_count_ = 0;
  size_t history_limit_;
  std::deque<FreedBlock> history_;
};

}  // namespace hipsentry
