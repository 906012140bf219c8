// Who owns each address: something live, or else the freed thing that had it last. The tables of blocks and of tensors
// are both one of these, and differ in what they keep about an owner.
#pragma once

#include <deque>

#include "tracer/model/span_list.h"

namespace hipsentry {

/// A live owner has one span, which is all of its range. A freed one keeps the parts that have had no owner since,
/// until `history_limit` later frees have pushed it out of the history.
template <class Live, class Freed, size_t kSpanAlignment = alignof(Live)>
class OwnerTable {
  static constexpr uint64_t kNotFreed = UINT64_MAX;

  struct Owner {
    uint64_t free_number = kNotFreed;  ///< How many frees came before its own.
    Live live{};
  };

 public:
  using Span = typename SpanList<Owner, kSpanAlignment>::Span;

  explicit OwnerTable(size_t history_limit) : history_limit_(std::max<size_t>(history_limit, 1)) {}

  static bool is_live(const Span& span) { return span.owner.free_number == kNotFreed; }
  static bool is_freed(const Span& span) { return !is_live(span); }
  Freed& freed_owner(const Span& span) { return history_[span.owner.free_number - forgotten_]; }

  /// No owner was ever outside these.
  Range bounds() const { return bounds_; }
  /// Oldest first.
  const std::deque<Freed>& history() const { return history_; }

  /// Gives the range, which must not be empty, to a new owner for the caller to fill in. Live owners that it overlaps
  /// are dropped whole.
  Live& add(Range range) {
    reserve_spans();
    const Address end = range.end();
    Span* span = &spans_.floor(range.address);
    // An allocator starts nearly every block where a freed one starts, or what is left of one. That span is taken over.
    if (span->start != range.address || is_live(*span)) {
      span = &open_span(range);
    } else if (span->end > end) {
      spans_.insert_after(*span, end, span->end, {span->owner.free_number});
    } else if (span->end < end) {
      vacate_after(*span, end);
      bounds_ = bounds_.joined(range);
    }
    span->end = end;
    span->owner.free_number = kNotFreed;
    return span->owner.live;
  }

  /// The span must be live.
  void retire(Span& span, Freed&& freed) { span.owner.free_number = append_to_history(std::move(freed)); }

  /// Leaves the range with no owner. Live owners that it overlaps are dropped whole.
  void clear(Range range) {
    if (range.size == 0 || !range.overlaps(bounds_)) return;
    reserve_spans();
    vacate(range);
  }

  /// Null if the address has no owner. Any change to the table may move its spans.
  Span* span_at(Address address) {
    if (address - bounds_.address >= bounds_.size) return nullptr;
    Span& span = spans_.floor(address);
    return address < span.end && !is_forgotten(span) ? &span : nullptr;
  }

  /// The lowest span that overlaps the range and passes the test. It erases the forgotten spans that it meets, so that
  /// no later search has to pass them too.
  template <class Test>
  Span* first_in(Range range, Test is_wanted) {
    for (Span* span = &spans_.floor(range.address); span->start < range.end(); span = &spans_.next(*span)) {
      if (span->end > range.address && !is_forgotten(*span) && is_wanted(*span)) return span;
      spans_.erase_obsolete_after(*span, [this](const Span& one) { return is_forgotten(one); });
    }
    return nullptr;
  }

  /// The live span with the highest start that is not above `address`, if it ends above `floor`.
  Span* live_below(Address address, Address floor) {
    for (Span* span = &spans_.floor(address); span->end > floor; span = &spans_.below(span->start)) {
      if (is_live(*span)) return span;
    }
    return nullptr;
  }

  /// In the order of their addresses.
  template <class Visitor>
  void each_live(Visitor visit) const {
    spans_.each([&](const Span& span) {
      if (is_live(span)) visit(span);
    });
  }

  /// For checkpoints: the history, each with the parts that have had no owner since.
  template <class Visitor>
  void each_freed(const Visitor& visit) const {
    std::vector<std::vector<Range>> parts(history_.size());
    spans_.each([&](const Span& span) {
      if (is_freed(span) && !is_forgotten(span)) parts[span.owner.free_number - forgotten_].push_back(span.range());
    });
    for (size_t i = 0; i < history_.size(); ++i) visit(history_[i], parts[i]);
  }

  /// Takes back what `each_freed` gave. A damaged checkpoint's parts, outside `whole` or already owned, are left out.
  void restore_freed(Freed freed, Range whole, const std::vector<Range>& parts) {
    const uint64_t number = append_to_history(std::move(freed));
    for (const Range& part : parts) {
      if (part.size == 0 || !whole.covers(part) || first_in(part, [](const Span& /*any*/) { return true; })) continue;
      reserve_spans();
      open_span(part).owner.free_number = number;
    }
  }

  void prefetch_for(Address address, LookUpStep step) const { spans_.prefetch_for(address, step); }

 private:
  /// Leaving the history does not erase an owner's spans, which would mean searching for them at every free.
  bool is_forgotten(const Span& span) const { return span.owner.free_number < forgotten_; }

  uint64_t append_to_history(Freed&& freed) {
    history_.push_back(std::move(freed));
    if (frees_ - forgotten_ == history_limit_) {
      history_.pop_front();
      ++forgotten_;
      prefetch(&history_.front(), 2);  // The allocator is about to give this memory back for the newest.
    }
    return frees_++;
  }

  void reserve_spans() {
    spans_.reserve_two([this](const Span& span) { return is_forgotten(span); });
  }

  HIPSENTRY_RARE Span& open_span(Range range) {
    bounds_ = bounds_.joined(range);
    return spans_.insert_after(vacate(range), range.address, range.end(), {});
  }

  /// Returns the span before the gap that it leaves.
  Span& vacate(Range range) {
    Span* before = &spans_.below(range.address);
    if (before->end > range.address && is_live(*before)) {
      before = &spans_.below(before->start);
    } else if (before->end > range.address) {
      if (before->end > range.end())
        spans_.insert_after(*before, range.end(), before->end, {before->owner.free_number});
      before->end = range.address;
    }
    vacate_after(*before, range.end());
    return *before;
  }

  void vacate_after(Span& before, Address end) {
    for (Span* span = &spans_.next(before); span->start < end; span = &spans_.next(before)) {
      if (span->end > end && is_freed(*span)) return spans_.move_start(*span, end);
      spans_.erase_after(before);
    }
  }

  Range bounds_;
  uint64_t frees_ = 0;
  uint64_t forgotten_ = 0;  ///< How many of those have left the history.
  size_t history_limit_;
  SpanList<Owner, kSpanAlignment> spans_;
  std::deque<Freed> history_;
};

}  // namespace hipsentry
