// The stack that goes with each of the latest keys, in a table that needs no lock.
//
// The keys stand for things such as the nodes of PyTorch's backward pass, and nothing says when one of those dies. So
// the table has a fixed size, and a new key pushes out the oldest of the few that share its cache line.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "tracer/base/hints.h"
#include "tracer/base/values.h"

namespace hipsentry {

/// A key must be a hash, since only some of its bits are kept. Any thread may call anything. If two put keys in one
/// cache line at the same instant, an entry may be lost.
template <size_t kEntries>
class RecentStacks {
  /// Newest first. An entry has its tag in the upper half, and its stack in the lower.
  using Entries = std::array<std::atomic<uint64_t>, kCacheLine / sizeof(uint64_t)>;

 public:
  /// All that counts of a key is its remainder by this, and its tag.
  static constexpr size_t kSets = kEntries / std::tuple_size_v<Entries>;
  /// Never zero, which is the tag of an empty entry.
  static constexpr uint64_t tag_of(uint64_t key) { return key >> 32 | 1; }

  void put(uint64_t key, StackId stack) {
    Entries& entries = sets_[key % kSets].entries;
    if (!has_key(entries[0].load(std::memory_order_relaxed), key)) {
      // The oldest moves first, so that a search on another thread misses none of those that stay.
#pragma GCC unroll 8
      for (size_t i = entries.size() - 1; i > 0; --i)
        entries[i].store(entries[i - 1].load(std::memory_order_acquire), std::memory_order_release);
    }
    entries[0].store(tag_of(key) << 32 | static_cast<uint32_t>(stack), std::memory_order_release);
  }

  /// The stack that was put last for the key. Nothing if there was none, or if it has been pushed out.
  std::optional<StackId> find(uint64_t key) const {
    for (const std::atomic<uint64_t>& entry : sets_[key % kSets].entries) {
      const uint64_t found = entry.load(std::memory_order_acquire);
      if (has_key(found, key)) return StackId{static_cast<uint32_t>(found)};
    }
    return std::nullopt;
  }

  /// Only the lower half of the key counts here.
  void prefetch_for(uint64_t key) const { prefetch(&sets_[key % kSets]); }

 private:
  struct alignas(kCacheLine) Set {
    Entries entries{};
  };

  static bool has_key(uint64_t entry, uint64_t key) { return entry >> 32 == tag_of(key); }

  std::array<Set, kSets> sets_;
};

}  // namespace hipsentry
