// Disjoint spans of addresses, in order, each with an owner.
//
// This is a B-tree of two levels. Between two GPU calls a program pushes the shim's data out of the nearest caches,
// so a search is judged by the lines that it reads and the branches that it mispredicts. These searches do not branch.
#pragma once

#include <algorithm>
#include <utility>

#include "tracer/model/pool.h"
#include "tracer/prefetch.h"
#include "tracer/values.h"

namespace hipsentry {

template <class Owner>
class SpanIndex {
 public:
  struct Span {
    Address start;
    Address end;
    Owner owner;
  };

  /// The place of a span, or the place after the last. An insertion or an erasure voids all but the one it returns.
  struct Place {
    size_t leaf = 0;
    size_t slot = 0;
  };

  /// The first span that ends above the address.
  [[gnu::noinline]] Place seek(Address address) const {
    if (leaves_.empty() || address >= leaves_.back().end) return {leaves_.size(), 0};
    size_t leaf = 0;
    for (size_t left = leaves_.size(); left > 1; left -= left / 2)
      leaf += leaves_[leaf + left / 2 - 1].end <= address ? left / 2 : 0;
    const auto& ends = leaves_[leaf].leaf->ends;
    prefetch_lines<Intent::kRead>(leaves_[leaf].leaf, sizeof(Leaf) / kCacheLine);
    size_t slot = 0;
#pragma GCC unroll 8
    for (size_t step = kSlots / 2; step > 0; step /= 2) slot += step * (ends[slot + step - 1] <= address ? 1 : 0);
    return {leaf, slot};
  }

  bool holds(Place place) const { return place.leaf < leaves_.size(); }
  static bool is_first(Place place) { return place.leaf == 0 && place.slot == 0; }

  Span operator[](Place place) const {
    const Leaf& leaf = *leaves_[place.leaf].leaf;
    return {leaf.rests[place.slot].start, leaf.ends[place.slot], leaf.rests[place.slot].owner};
  }

  Place next(Place place) const { return settled({place.leaf, place.slot + 1}); }

  Place previous(Place place) const {
    return place.slot > 0 ? Place{place.leaf, place.slot - 1} : Place{place.leaf - 1, count(place.leaf - 1) - 1};
  }

  /// The span must fit between the neighbours of the one that it replaces.
  void replace(Place place, const Span& span) {
    Entry& entry = leaves_[place.leaf];
    entry.leaf->ends[place.slot] = span.end;
    entry.leaf->rests[place.slot] = {span.start, span.owner};
    entry.end = entry.leaf->ends[entry.count - 1];
  }

  /// The span must fit in the gap before `place`.
  Place insert(Place place, const Span& span) {
    if (leaves_.empty()) leaves_.push_back({.leaf = &pool_.take()});
    if (!holds(place)) place = {place.leaf - 1, count(place.leaf - 1)};
    if (count(place.leaf) == kSlots) place = split(place);
    inserted_ = place;
    Entry& entry = leaves_[place.leaf];
    const auto make_room = [&](auto* items) {
      std::copy_backward(items + place.slot, items + entry.count, items + entry.count + 1);
    };
    make_room(entry.leaf->ends.data());
    make_room(entry.leaf->rests.data());
    ++entry.count;
    replace(place, span);
    return place;
  }

  /// Returns the place of the span that followed.
  Place erase(Place place) {
    Entry& entry = leaves_[place.leaf];
    const auto close_gap = [&](auto* items) {
      std::copy(items + place.slot + 1, items + entry.count, items + place.slot);
    };
    close_gap(entry.leaf->ends.data());
    close_gap(entry.leaf->rests.data());
    entry.leaf->ends[--entry.count] = kUnused;
    if (entry.count == 0) {
      drop(place.leaf);
      return {place.leaf, 0};
    }
    entry.end = entry.leaf->ends[entry.count - 1];
    if (entry.count >= kSlots / 4) return settled(place);
    if (place.leaf > 0 && count(place.leaf - 1) < kSlots / 2)
      place = {place.leaf - 1, count(place.leaf - 1) + place.slot};
    if (holds({place.leaf + 1}) && count(place.leaf) + count(place.leaf + 1) < kSlots * 3 / 4) {
      move_tail(leaves_[place.leaf + 1], 0, leaves_[place.leaf]);
      drop(place.leaf + 1);
    }
    return settled(place);
  }

 private:
  static constexpr size_t kSlots = 32;
  static constexpr Address kUnused{UINT64_MAX};

  struct Leaf {
    struct Rest {
      Address start;
      Owner owner;
    };

    Leaf() { ends.fill(kUnused); }

    std::array<Address, kSlots> ends;
    std::array<Rest, kSlots> rests{};
  };

  struct Entry {
    Address end;  ///< Of the leaf's last span.
    Leaf* leaf = nullptr;
    size_t count = 0;
  };

  size_t count(size_t leaf) const { return leaves_[leaf].count; }
  Place settled(Place place) const { return place.slot < count(place.leaf) ? place : Place{place.leaf + 1, 0}; }

  /// Addresses often come in rising or falling order. Splitting where they go in then leaves the leaves full.
  [[gnu::cold, gnu::noinline]] Place split(Place place) {
    const bool in_order = place.leaf == inserted_.leaf && place.slot - inserted_.slot <= 1;
    const size_t kept = in_order ? place.slot : kSlots / 2;
    leaves_.insert(leaves_.begin() + static_cast<ptrdiff_t>(place.leaf + 1), {.leaf = &pool_.take()});
    move_tail(leaves_[place.leaf], kept, leaves_[place.leaf + 1]);
    return place.slot > kept || kept == kSlots ? Place{place.leaf + 1, place.slot - kept} : place;
  }

  [[gnu::cold]] static void move_tail(Entry& from, size_t first, Entry& to) {
    for (size_t slot = first; slot < from.count; ++slot, ++to.count) {
      to.leaf->ends[to.count] = to.end = std::exchange(from.leaf->ends[slot], kUnused);
      to.leaf->rests[to.count] = from.leaf->rests[slot];
    }
    from.count = first;
    if (first > 0) from.end = from.leaf->ends[first - 1];
  }

  [[gnu::cold]] void drop(size_t empty_leaf) {
    pool_.give_back(*leaves_[empty_leaf].leaf);
    leaves_.erase(leaves_.begin() + static_cast<ptrdiff_t>(empty_leaf));
  }

  std::vector<Entry> leaves_;
  Pool<Leaf> pool_;
  Place inserted_;
};

}  // namespace hipsentry
