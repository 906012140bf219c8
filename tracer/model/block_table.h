// Ranges of memory with a lifetime: the live ones, and a bounded history of the freed ones.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "tracer/events.h"

namespace hipsentry {

/// A stream as the model knows it. Null and per-thread streams get an id for each device and thread.
using StreamId = Handle;

/// The latest work on one stream that named a block.
struct Use {
  StreamId stream{};
  Site site;
  KernelId kernel{};
  bool suspect = false;  ///< Only a word that may be a pointer named the block.
  HIPSENTRY_FIELDS(stream, site, kernel, suspect)
};

struct Block {
  Range range;
  Site alloc;
  StreamId stream{};  ///< On which a stream-ordered block was allocated.
  std::vector<Use> uses;
  int16_t device = 0;
  uint8_t runtime = 0;
  MemoryKind kind = MemoryKind::kDevice;
  bool redirected = false;
  bool backed = false;      ///< The driver allocation behind it was seen, so its release will be seen too.
  bool dropped = false;     ///< That allocation was released while the block was live.
  bool graph_pool = false;  ///< A tensor was cut from it during a capture.

  bool in_device_memory() const { return (kind == MemoryKind::kDevice || kind == MemoryKind::kPool) && !redirected; }
  HIPSENTRY_FIELDS(range, alloc, stream, uses, device, runtime, kind, redirected, backed, dropped, graph_pool)
};

struct FreedBlock {
  Block block;
  Site free;
  Caller freed_by;
  Keeper keeper = Keeper::kNobody;
  HIPSENTRY_FIELDS(block, free, freed_by, keeper)
};

class BlockTable {
 public:
  explicit BlockTable(size_t history_limit) : history_limit_(history_limit) {}
  // The indexes point into the containers.
  BlockTable(const BlockTable&) = delete;
  BlockTable& operator=(const BlockTable&) = delete;

  /// The caller first removes any live block that overlaps the new one.
  Block& add(Block block);
  FreedBlock& retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper);
  Block take(const Block& block);

  /// Takes back the free that the call `seq` made. Null if the block has been forgotten or its range reused.
  Block* revive(Address address, uint64_t seq);

  /// The range has a new owner, so a pointer into it no longer names a freed block.
  void reuse(Range range);

  Block* live_at(Address address);
  void prefetch(Address address) const;
  /// The live block with the highest start that is not above `address`.
  Block* live_below(Address address);
  Block* first_live_in(Range range);

  /// The freed block that was the last owner of the address.
  FreedBlock* freed_at(Address address) { return first_freed_in({address, 1}); }
  FreedBlock* first_freed_in(Range range);

  template <class Visitor>
  void each_live_in(Range range, Visitor visit) {
    while (Block* block = first_live_in(range)) {
      const Address end = range.end();
      const Address next = block->range.end();
      visit(*block);
      if (next >= end) return;
      range = {next, end - next};
    }
  }

  const std::map<Address, Block>& live() const { return live_; }
  const std::deque<FreedBlock>& history() const { return history_; }
  bool empty() const { return live_.empty() && history_.empty(); }

  /// For checkpoints: the parts of a freed block that have had no owner since.
  std::vector<Range> unowned_parts(const FreedBlock& freed) const;
  FreedBlock& remember(FreedBlock freed, const std::vector<Range>& unowned);

 private:
  struct Part {
    Address end;
    FreedBlock* freed;
  };

  /// Keeps a look-up as cheap among a million blocks as among a thousand. An entry is valid while no block has
  /// left the table.
  struct Shortcut {
    Block* block = nullptr;
    uint64_t generation = 0;
  };

  void forget_oldest();

  size_t history_limit_;
  std::map<Address, Block> live_;
  std::deque<FreedBlock> history_;
  std::map<Address, Part> unowned_;
  std::vector<Shortcut> shortcuts_;
  uint64_t generation_ = 1;
};

}  // namespace hipsentry
