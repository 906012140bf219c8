// Disjoint spans of addresses, in order, for a user that mostly asks about the same addresses again and again.
//
// This is a linked list, so splitting and joining spans touches only those spans. A cache of hints leads from an
// address straight to its span. Any other address is reached from the nearest landmark, which searches leave behind.
// An ordered map makes a training step measurably slower: see "What the tuning is worth" in docs/performance.md.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "tracer/base/values.h"

namespace hipsentry {

/// A look-up reads an index and then the entry that it names, and each has usually left the CPU's caches. So they are
/// prefetched in two steps, with other work between. The first step is safe without the model's lock.
enum class LookUpStep : uint8_t { kIndex, kEntry };

template <class Owner, size_t kAlignment>
class SpanList {
 public:
  struct alignas(kAlignment) Span {
    Address start = kTop;
    Address end = kTop;
    uint32_t next = kLast;
    Owner owner{};

    Range range() const { return {start, end - start}; }
  };

  SpanList() { spans_[kFirst].start = spans_[kFirst].end = {}; }

  /// The last span that starts at or below the address. An empty one comes before all others, and another after them.
  Span& floor(Address address) {
    Span& span = spans_[hint(address)];
    return address - span.start < span.end - span.start ? span : search(address);
  }

  /// The last span that starts below the address.
  Span& below(Address address) { return address.is_null() ? spans_[kFirst] : floor(address - 1); }

  Span& next(const Span& span) { return spans_[span.next]; }

  /// The new span must fit in the gap after `before`. Call `reserve_two` first.
  Span& insert_after(Span& before, Address start, Address end, Owner owner) {
    const uint32_t id = first_spare_;
    Span& span = spans_[id];
    first_spare_ = span.next;
    --spares_;
    span.end = end;
    span.next = before.next;
    span.owner = std::move(owner);
    before.next = id;
    move_start(span, start);
    return span;
  }

  void erase_after(Span& before) {
    const uint32_t id = before.next;
    before.next = spans_[id].next;
    make_spare(id);
  }

  /// Stops at the first span that is still wanted.
  template <class Test>
  void erase_obsolete_after(Span& before, Test is_obsolete) {
    while (before.next != kLast && is_obsolete(next(before))) erase_after(before);
  }

  void move_start(Span& span, Address start) {
    span.start = start;
    put_hint(start, static_cast<uint32_t>(&span - spans_.data()));
  }

  /// Makes room for two insertions, by erasing obsolete spans or by growing. Spans may move.
  template <class Test>
  void reserve_two(Test is_obsolete) {
    if (spares_ < 2) find_spares(is_obsolete);
  }

  /// In the order of their addresses.
  template <class Visitor>
  void each(Visitor visit) const {
    for (uint32_t id = spans_[kFirst].next; id != kLast; id = spans_[id].next) visit(spans_[id]);
  }

  void prefetch_for(Address address, LookUpStep step) const {
    step == LookUpStep::kIndex ? prefetch(&hints_[hints_for(address)]) : prefetch(&spans_[hint(address)]);
  }

 private:
  static constexpr Address kTop{UINT64_MAX};
  static constexpr uint32_t kFirst = 0;
  static constexpr uint32_t kLast = 1;
  static constexpr unsigned kHintBits = 12;

  /// Where the latest three addresses with one hash were found, newest first. A hint may be out of date.
  struct Hints {
    std::array<uint8_t, 3> tags{};  ///< Eight more bits of each address's hash.
    std::array<uint32_t, 3> ids{};

    /// The oldest, if no other has the tag. It is written without branches, which the CPU could not predict.
    size_t index_of(uint8_t tag) const {
      return static_cast<size_t>(tags[0] != tag) << static_cast<size_t>(tags[1] != tag);
    }
  };

  static uint64_t hash(Address address) { return address.value * 0x9e3779b97f4a7c15 >> (64 - kHintBits - 8); }
  static size_t hints_for(Address address) { return hash(address) >> 8; }
  static uint8_t tag_for(Address address) { return static_cast<uint8_t>(hash(address)); }

  uint32_t hint(Address address) const {
    const Hints& hints = hints_[hints_for(address)];
    return hints.ids[hints.index_of(tag_for(address))];
  }

  void put_hint(Address address, uint32_t id) {
    Hints& hints = hints_[hints_for(address)];
    const uint8_t tag = tag_for(address);
    const size_t index = hints.index_of(tag);
    if (hints.tags[index] == tag) {
      hints.ids[index] = id;
    } else {
      hints = {{tag, hints.tags[0], hints.tags[1]}, {id, hints.ids[0], hints.ids[1]}};
    }
  }

  HIPSENTRY_RARE Span& search(Address address) {
    constexpr size_t kSpansPerLandmark = 8;
    address = std::min(address, kTop - 1);
    uint32_t id = hint(address);
    if (spans_[id].start <= address && address < next(spans_[id]).start) return spans_[id];
    id = landmark_below(address);
    for (size_t steps = 1; next(spans_[id]).start <= address; ++steps) {
      id = spans_[id].next;
      if (steps % kSpansPerLandmark == 0) landmarks_[spans_[id].start] = id;
    }
    put_hint(address, id);
    return spans_[id];
  }

  /// Erasing a span leaves its landmark behind, so each is checked before it is trusted.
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
    spans_[id] = {.next = first_spare_};
    first_spare_ = id;
    ++spares_;
  }

  template <class Test>
  HIPSENTRY_RARE void find_spares(Test is_obsolete) {
    for (uint32_t id = kFirst; id != kLast; id = spans_[id].next) erase_obsolete_after(spans_[id], is_obsolete);
    const size_t size = spans_.size();
    if (spares_ > size / 4 + 2) return;
    const size_t larger = size + size / 2 + 16;
    spans_.reserve(larger);
    spans_.resize(larger);
    for (size_t id = larger; id > size;) make_spare(static_cast<uint32_t>(--id));
  }

  std::vector<Hints> hints_ = std::vector<Hints>(size_t{1} << kHintBits);
  std::vector<Span> spans_ = std::vector<Span>(2);
  uint32_t first_spare_ = kLast;
  uint32_t spares_ = 0;
  std::map<Address, uint32_t> landmarks_;
};

}  // namespace hipsentry
