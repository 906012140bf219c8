// Disjoint spans of addresses, in order, for a user that nearly always names a span by its start.
//
// This is a linked list, so splitting and joining spans touches only those spans. A cache of hints leads from an
// address straight to its span. Any other address is reached from the nearest landmark, which searches leave behind.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "tracer/prefetch.h"
#include "tracer/values.h"

namespace hipsentry {

/// No span has the address zero.
template <class Owner>
class SpanList {
 public:
  struct alignas(kCacheLine) Span {
    Address start = kTop;
    Address end = kTop;
    uint32_t next = kLast;
    Owner owner{};
  };

  /// The last span that starts at or below the address. An empty one comes before all others, and another after them.
  [[gnu::always_inline]] Span& floor(Address address) {
    Span& span = spans_[hint(address)];
    if (address - span.start < span.end - span.start) [[likely]]
      return span;
    return search(address);
  }

  Span& next(const Span& span) { return spans_[span.next]; }

  /// The new span must fit in the gap after `before`. It needs one of the spares.
  Span& insert_after(Span& before, Address start, Address end, const Owner& owner) {
    const uint32_t id = spare_;
    Span& span = spans_[id];
    spare_ = span.next;
    --spares_;
    span.end = end;
    span.next = before.next;
    span.owner = owner;
    before.next = id;
    move_start(span, start);
    return span;
  }

  void erase_after(Span& before) {
    const uint32_t id = before.next;
    before.next = spans_[id].next;
    make_spare(id);
  }

  /// Up to the first span that is still wanted.
  template <class Test>
  void erase_obsolete_after(Span& before, Test is_obsolete) {
    while (before.next != kLast && is_obsolete(next(before).owner)) erase_after(before);
  }

  void move_start(Span& span, Address start) {
    span.start = start;
    put_hint(start, static_cast<uint32_t>(&span - spans_.data()));
  }

  /// Provides for two insertions, if need be by erasing the spans whose owners are obsolete. Spans may move.
  template <class Test>
  void provide(Test is_obsolete) {
    if (spares_ < 2) [[unlikely]]
      find_spares(is_obsolete);
  }

  /// In the order of their addresses.
  template <class Visitor>
  void each(Visitor visit) const {
    for (uint32_t id = spans_[kFirst].next; id != kLast; id = spans_[id].next) visit(spans_[id]);
  }

  /// A look-up reads a hint and then a span. These fetch them ahead of time. The first is thread-safe.
  [[gnu::always_inline]] void prefetch_hint(Address address) const { __builtin_prefetch(&hints_[hints_for(address)]); }
  [[gnu::always_inline]] void prefetch_span(Address address) const { __builtin_prefetch(&spans_[hint(address)], 1); }

 private:
  static constexpr Address kTop{UINT64_MAX};
  static constexpr uint32_t kFirst = 0;
  static constexpr uint32_t kLast = 1;
  static constexpr unsigned kHintBits = 12;

  /// Where the latest three addresses with one hash were found. It may no longer be so.
  struct Hints {
    std::array<uint8_t, 3> tags{};
    std::array<uint32_t, 3> ids{};
  };

  static uint64_t hash(Address address) { return address.value * 0x9e3779b97f4a7c15 >> (64 - kHintBits - 8); }
  static size_t hints_for(Address address) { return hash(address) >> 8; }
  static uint8_t tag_for(Address address) { return static_cast<uint8_t>(hash(address)); }

  /// The oldest, if no other has the tag. It does not branch.
  static size_t way_of(const Hints& hints, uint8_t tag) {
    return static_cast<size_t>(hints.tags[0] != tag) << static_cast<size_t>(hints.tags[1] != tag);
  }

  uint32_t hint(Address address) const {
    const Hints& hints = hints_[hints_for(address)];
    return hints.ids[way_of(hints, tag_for(address))];
  }

  [[gnu::hot, gnu::noinline]] void put_hint(Address address, uint32_t id) {
    Hints& hints = hints_[hints_for(address)];
    const uint8_t tag = tag_for(address);
    const size_t way = way_of(hints, tag);
    if (hints.tags[way] == tag) {
      hints.ids[way] = id;
    } else {
      hints = {{tag, hints.tags[0], hints.tags[1]}, {id, hints.ids[0], hints.ids[1]}};
    }
  }

  [[gnu::noinline]] Span& search(Address address) {
    constexpr size_t kStride = 8;
    address = std::min(address, kTop - 1);
    uint32_t id = hint(address);
    if (spans_[id].start <= address && address < next(spans_[id]).start) return spans_[id];
    id = landmark_below(address);
    for (size_t steps = 1; next(spans_[id]).start <= address; ++steps) {
      id = spans_[id].next;
      if (steps % kStride == 0) landmarks_[spans_[id].start] = id;
    }
    put_hint(address, id);
    return spans_[id];
  }

  /// A landmark is not told when its span goes.
  uint32_t landmark_below(Address address) {
    if (landmarks_.size() > spans_.size() / 2) landmarks_.clear();
    for (auto above = landmarks_.upper_bound(address); above != landmarks_.begin();) {
      const auto below = std::prev(above);
      if (spans_[below->second].start == below->first) return below->second;
      landmarks_.erase(below);
    }
    return kFirst;
  }

  void make_spare(uint32_t id) {
    spans_[id].start = spans_[id].end = kTop;
    spans_[id].next = spare_;
    spare_ = id;
    ++spares_;
  }

  template <class Test>
  [[gnu::cold, gnu::noinline]] void find_spares(Test is_obsolete) {
    for (uint32_t id = kFirst; id != kLast; id = spans_[id].next) erase_obsolete_after(spans_[id], is_obsolete);
    const size_t size = spans_.size();
    if (spares_ > size / 4 + 2) return;
    const size_t larger = size + size / 2 + 16;
    spans_.reserve(larger);
    spans_.resize(larger);
    for (size_t id = larger; id > size;) make_spare(static_cast<uint32_t>(--id));
  }

  std::vector<Hints> hints_ = std::vector<Hints>(size_t{1} << kHintBits);
  std::vector<Span> spans_ = {Span{.start = {}, .end = {}}, Span{}};
  uint32_t spare_ = kLast;
  uint32_t spares_ = 0;
  std::map<Address, uint32_t> landmarks_;
};

}  // namespace hipsentry
