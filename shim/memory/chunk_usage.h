// Which chunks of an allocator are kept in use by nothing but held blocks.
//
// An allocator gives a chunk back only when all of it is free. So holding a small block can cost a whole chunk, and a
// hold must count that against its budget and hide it from the program.
#pragma once

#include <unordered_map>

#include "tracer/base/values.h"

namespace hipsentry {

/// Not thread-safe. A block counts in the chunks of its first and last byte; any between those are all its own.
class ChunkUsage {
 public:
  explicit ChunkUsage(uint64_t chunk_size) : chunk_size_(chunk_size) {}

  void add_live(Range block) { change(block, 1, 0); }
  void remove_live(Range block) { change(block, -1, 0); }
  void add_held(Range block) { change(block, 0, 1); }
  void remove_held(Range block) { change(block, 0, -1); }

  bool has_chunk_at(Address address) const { return chunks_.contains(address.value / chunk_size_); }
  uint64_t chunk_size() const { return chunk_size_; }

  /// The memory that the allocator could give back if no block were held.
  uint64_t pinned() const { return static_cast<uint64_t>(pinned_chunks_) * chunk_size_; }

 private:
  struct Blocks {
    int64_t live = 0;
    int64_t held = 0;

    int64_t pinned_chunks() const { return live == 0 && held > 0 ? 1 : 0; }
  };

  void change(Range block, int64_t live, int64_t held) {
    const uint64_t first = block.address.value / chunk_size_;
    const uint64_t last = (block.end() - 1).value / chunk_size_;
    change_chunk(first, live, held);
    if (last == first) return;
    change_chunk(last, live, held);
    pinned_chunks_ += held * static_cast<int64_t>(last - first - 1);
  }

  void change_chunk(uint64_t number, int64_t live, int64_t held) {
    Blocks& blocks = chunks_[number];
    pinned_chunks_ -= blocks.pinned_chunks();
    blocks = {blocks.live + live, blocks.held + held};
    pinned_chunks_ += blocks.pinned_chunks();
    if (blocks.live == 0 && blocks.held == 0) chunks_.erase(number);
  }

  uint64_t chunk_size_;
  std::unordered_map<uint64_t, Blocks> chunks_;
  int64_t pinned_chunks_ = 0;
};

}  // namespace hipsentry
