// The live tensors, and a bounded history of the freed ones, by address.
//
// It answers as a BlockTable does. But tensors come and go between any two launches and have no uses of their own, so
// it keeps little for each and gives out copies.
#pragma once

#include <functional>

#include "tracer/likely.h"
#include "tracer/model/block.h"
#include "tracer/model/span_list.h"

namespace hipsentry {

class TensorTable {
 public:
  explicit TensorTable(size_t history_limit) : history_limit_(std::max<size_t>(history_limit, 1)) {}

  /// The range must be usable. Live tensors that it overlaps are forgotten.
  void add(Range range, const Site& site, const Caller& caller);
  /// Does nothing unless a live tensor starts there.
  void retire(Address address, const Site& site, const Caller& caller);
  /// The range's segment is gone, so a pointer into it no longer names a tensor.
  void forget(Range range);

  /// Whether a tensor has the address, or a freed one had it last.
  bool knows(Address address) { return owner_of(address) != nullptr; }
  bool is_freed(Address address) {
    const Span* span = owner_of(address);
    return span != nullptr && !is_live(*span);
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
  std::vector<FreedBlock> history() const;
  std::vector<FreedBlock> latest_freed_in(Range range, size_t most) const;

  /// For checkpoints: the history, each with the parts that have had no owner since.
  void each_freed(const FreedVisitor& visit) const;
  void remember(const FreedBlock& freed, const std::vector<Range>& unowned);
  void remember(const Block& live);

  /// The first is thread-safe.
  [[gnu::always_inline]] void prefetch_shortcut(Address address) const { spans_.prefetch_hint(address); }
  [[gnu::always_inline]] void prefetch_block(Address address) const { spans_.prefetch_span(address); }

 private:
  static constexpr uint64_t kLive = UINT64_MAX;

  struct Birth {
    Site site;
    int16_t device = 0;
    uint8_t runtime = 0;
  };

  /// A live tensor has one span, which is all of its range.
  struct Owner {
    uint64_t free = kLive;  ///< How many frees came before its own.
    Birth birth;
  };
  using Span = SpanList<Owner>::Span;
  static_assert(sizeof(Span) == kCacheLine);

  struct Past {
    Range range;
    Site alloc;
    Site free;
    Caller freed_by;
    int16_t device = 0;
    uint8_t runtime = 0;
  };

  static bool is_live(const Span& span) { return span.owner.free == kLive; }
  bool is_forgotten(const Owner& owner) const { return owner.free < frees_ - ring_size_; }

  [[gnu::always_inline]] const Span* owner_of(Address address) {
    if (address - bounds_.address >= bounds_.size) return nullptr;
    const Span& span = spans_.floor(address);
    return likely(address < span.end) && likely(!is_forgotten(span.owner)) ? &span : nullptr;
  }

  static Block block_of(Range range, const Birth& birth);
  static Block block_of(const Span& span) { return block_of({span.start, span.end - span.start}, span.owner.birth); }
  FreedBlock freed_block(uint64_t free) const;

  template <class Test>
  const Span* first_in(Range range, Test is_wanted);
  void provide_spans();
  [[gnu::noinline]] Span& open_span(Range range);
  Span& vacate(Range range);
  void vacate_after(Span& before, Address end);
  Past& next_past();
  [[gnu::cold, gnu::noinline]] void lengthen_ring();

  Range bounds_;  ///< No tensor was ever outside these.
  uint64_t frees_ = 0;
  size_t ring_size_ = 0;  ///< Every look-up reads it, and the vector would have to divide.
  size_t next_past_ = 0;
  std::vector<Past> ring_;
  SpanList<Owner> spans_;
  size_t history_limit_;
};

}  // namespace hipsentry
