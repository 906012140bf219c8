// Which line of the forward pass made each of the latest nodes of PyTorch's backward pass.
#pragma once

#include "shim/stacks/recent_stacks.h"

namespace hipsentry {

/// Any thread may call anything, except as `open` says. The keys are those of RecentStacks.
///
/// A node's place in the table has seldom stayed in the CPU's caches. So the newest node waits beside the table while
/// its place is fetched, and goes in when the next one comes.
class ForwardLines {
  using Table = RecentStacks<128 << 10>;

 public:
  /// A key leaves this much room for a stack's id, between the bits that the table uses.
  static constexpr uint64_t kMostStacks = (uint64_t{1} << 32) / Table::kSets;

  ForwardLines() = default;
  ForwardLines(const ForwardLines&) = delete;
  ForwardLines& operator=(const ForwardLines&) = delete;
  ~ForwardLines() { delete table_.load(); }

  /// Call before `put`, from one thread at a time.
  void open() {
    if (!is_open()) table_ = new Table;
  }
  bool is_open() const { return table_.load(std::memory_order_acquire) != nullptr; }

  void put(uint64_t key, StackId line) {
    Table& table = *table_.load(std::memory_order_acquire);
    table.prefetch_for(key);
    // Nobody waits for a thread that is moving the newest into the table.
    uint64_t before = newest_.load(std::memory_order_relaxed) | kAtRest;
    if (!newest_.compare_exchange_strong(before, before & ~kAtRest)) return table.put(key, line);
    table.put(before, line_in(before));
    newest_.store(bits_kept_of(key) | static_cast<uint64_t>(line) * Table::kSets, std::memory_order_release);
  }

  std::optional<StackId> find(uint64_t key) const {
    const Table* table = table_.load(std::memory_order_acquire);
    if (table == nullptr) return std::nullopt;
    const uint64_t newest = newest_.load(std::memory_order_acquire);
    return bits_kept_of(newest) == bits_kept_of(key) ? line_in(newest) : table->find(key);
  }

  void prefetch_for(uint64_t key) const {
    if (const Table* table = table_.load(std::memory_order_acquire)) table->prefetch_for(key);
  }

 private:
  /// A bit that every tag has. It is cleared while a thread moves the entry.
  static constexpr uint64_t kAtRest = Table::tag_of(0) << 32;

  static uint64_t bits_kept_of(uint64_t key) { return Table::tag_of(key) << 32 | key % Table::kSets; }
  static StackId line_in(uint64_t entry) { return StackId{static_cast<uint32_t>(entry / Table::kSets % kMostStacks)}; }

  std::atomic<Table*> table_ = nullptr;
  std::atomic<uint64_t> newest_ = kAtRest;  ///< Its key and its line, in one word.
};

}  // namespace hipsentry
