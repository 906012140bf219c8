// Where the program has ever had memory for a GPU, roughly. A word that points anywhere else needs no closer look.
//
// A kernel's structs are full of old pointers to the host's stacks and libraries, and those lie between the GPU's
// blocks.
#pragma once

#include <atomic>
#include <vector>

#include "tracer/base/values.h"

namespace hipsentry {

/// One thread at a time may add. Any may ask, with no lock.
class KnownAddresses {
 public:
  void add(Range range) {
    if (range.size == 0 || range.address.is_null()) return;
    const uint64_t first = range.address.value / kRegionSize;
    const uint64_t last = std::min((range.end().value - 1) / kRegionSize, first + kRegions);
    for (uint64_t region = first; region <= last; ++region) {
      std::atomic<uint64_t>& word = marks_[word_of(region)];
      word.store(word.load(std::memory_order_relaxed) | bit_of(region), std::memory_order_relaxed);
    }
    lowest_ = std::min(lowest_.load(), range.address);
    highest_ = std::max(highest_.load(), range.end());
  }

  /// Nothing that has been added is outside these.
  Range bounds() const {
    const Address lowest = lowest_.load(std::memory_order_relaxed);
    return {lowest, std::max(highest_.load(std::memory_order_relaxed), lowest) - lowest};
  }

  /// True for every address that has been added, and for some others.
  bool may_have(Address address) const {
    const uint64_t region = address.value / kRegionSize;
    return (marks_[word_of(region)].load(std::memory_order_relaxed) & bit_of(region)) != 0;
  }

 private:
  static constexpr uint64_t kRegionSize = 2 << 20;
  static constexpr uint64_t kRegions = 1 << 19;  ///< Regions that are a terabyte apart share a mark.

  static size_t word_of(uint64_t region) { return region % kRegions / 64; }
  static uint64_t bit_of(uint64_t region) { return uint64_t{1} << region % 64; }

  std::atomic<Address> lowest_ = Address{UINT64_MAX};
  std::atomic<Address> highest_ = Address{};
  std::vector<std::atomic<uint64_t>> marks_ = std::vector<std::atomic<uint64_t>>(kRegions / 64);
};

}  // namespace hipsentry
