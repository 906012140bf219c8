// The live tensors, and a bounded history of the freed ones, by address.
//
// It answers as a BlockTable does. But tensors come and go between any two launches and have no uses of their own, so
// it keeps little for each and gives out copies.
#pragma once

#include "tracer/model/block.h"
#include "tracer/model/owner_table.h"

namespace hipsentry {

class TensorTable {
 public:
  explicit TensorTable(size_t history_limit) : owners_(history_limit) {}

  /// The range must be usable. Live tensors that it overlaps are forgotten.
  void add(Range range, const Site& site, const Caller& caller, bool during_capture = false);
  struct Retired {
    uint64_t size = 0;
    uint64_t made = 0;
    bool in_graph = false;
  };
  /// Does nothing unless a live tensor starts there.
  Retired retire(Address address, const Site& site, const Caller& caller);
  /// Notes that a graph names the live tensor at the address.
  void mark_in_graph(Address address) { owners_.span_at(address)->owner.live.in_graph = true; }
  /// Notes that a fill or a copy writes the live tensors in the range.
  void mark_filled(Range range);
  /// The range's segment is gone, so a pointer into it no longer names a tensor.
  void forget(Range range) { owners_.clear(range); }

  /// Whether a tensor has the address, or a freed one had it last.
  bool knows(Address address) { return owners_.span_at(address) != nullptr; }

  /// What each of a launch's pointers asks.
  struct Owner {
    Range range;  ///< Empty unless a live tensor has the address.
    uint64_t made = 0;
    bool freed = false;
    bool filled = false;
  };
  Owner owner_of(Address address) {
    const Owners::Span* span = owners_.span_at(address);
    if (span == nullptr || Owners::is_freed(*span)) return {.freed = span != nullptr};
    return {span->range(), span->owner.live.site.seq, false, span->owner.live.filled};
  }

  std::optional<Block> live_at(Address address) { return first_live_in({address, 1}); }
  /// The freed tensor that was the last owner of the address.
  std::optional<FreedBlock> freed_at(Address address) { return first_freed_in({address, 1}); }
  std::optional<Block> first_live_in(Range range);
  std::optional<FreedBlock> first_freed_in(Range range);
  void each_live_in(Range range, const std::function<void(const Block&)>& visit);

  /// In the order of their addresses.
  std::vector<Block> live() const;
  /// Oldest first.
  std::vector<FreedBlock> history() const { return latest_freed_in({{}, UINT64_MAX}, SIZE_MAX); }
  std::vector<FreedBlock> latest_freed_in(Range range, size_t most) const;
  /// The freed tensor that had the address during the call `seq`.
  std::optional<FreedBlock> freed_that_lived_at(Address address, uint64_t seq) const;

  /// For checkpoints: the history, each with the parts that have had no owner since.
  void each_freed(const FreedVisitor& visit) const;
  void remember(const FreedBlock& freed, const std::vector<Range>& unowned);
  void remember(const Block& live);

  void prefetch_for(Address address, LookUpStep step) const { owners_.prefetch_for(address, step); }

 private:
  struct Allocation {
    Site site;
    int16_t device = 0;
    uint8_t runtime = 0;
    bool during_capture = false;
    bool in_graph = false;
    bool filled = false;
  };

  struct FreedTensor {
    Range range;
    Allocation allocation;
    Site free;
    Caller freed_by;
  };

  using Owners = OwnerTable<Allocation, FreedTensor, kCacheLine>;
  static_assert(sizeof(Owners::Span) == kCacheLine);

  static Allocation allocation_of(const Block& block);
  static Block block_of(Range range, const Allocation& allocation);
  static Block block_of(const Owners::Span& span) { return block_of(span.range(), span.owner.live); }
  static FreedBlock block_of(const FreedTensor& tensor);

  Owners owners_;
};

}  // namespace hipsentry
