// The line of the forward pass that made each node of PyTorch's backward pass.
//
// Nothing says when a node dies, and each step's nodes have new addresses. So the table has a fixed size, and a new
// node pushes out the oldest of the few that share its cache line.
#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "shim/stacks/backward_node.h"

namespace hipsentry {

/// One thread at a time may note. Any may find, with no lock.
class ForwardLines {
 public:
  void note(const void* node, const std::type_info* type, StackId line) {
    const uint64_t tag = tag_of(node, type);
    uint64_t moving = tag << 32 | static_cast<uint32_t>(line);
    for (std::atomic<uint64_t>& entry : sets_[set_of(node)].entries) {
      const uint64_t older = entry.load(std::memory_order_relaxed);
      entry.store(moving, std::memory_order_relaxed);
      if (older >> 32 == tag || older == 0) return;
      moving = older;
    }
  }

  /// None if the node was not noted, or has been pushed out. Some nodes are never noted, and may have the address of
  /// one that was, so the type must match too.
  StackId find(const void* node, const std::type_info* type) const {
    const uint64_t tag = tag_of(node, type);
    for (const std::atomic<uint64_t>& entry : sets_[set_of(node)].entries) {
      const uint64_t found = entry.load(std::memory_order_relaxed);
      if (found >> 32 == tag) return StackId{static_cast<uint32_t>(found)};
    }
    return {};
  }

  void prefetch_for(const void* node) const { prefetch(&sets_[set_of(node)]); }

 private:
  static constexpr size_t kSets = 16 << 10;

  /// Newest first. An entry has its tag in the upper half, and its line in the lower.
  struct alignas(kCacheLine) Set {
    std::array<std::atomic<uint64_t>, 8> entries{};
  };

  static size_t set_of(const void* node) { return PointerHash{}(node) % kSets; }
  static uint64_t tag_of(const void* node, const std::type_info* type) {
    return mix(Address::of(node).value, Address::of(type).value) >> 32;
  }

  std::vector<Set> sets_ = std::vector<Set>(kSets);
};

}  // namespace hipsentry
