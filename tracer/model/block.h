// A range of memory with a lifetime, and the work that has named it.
#pragma once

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

/// A block's uses, one for each stream. The usual single one needs no allocation.
class Uses {
 public:
  using value_type = Use;

  size_t size() const { return only_ ? 1 : many_.size(); }
  bool empty() const { return size() == 0; }
  Use* begin() { return only_ ? &*only_ : many_.data(); }
  Use* end() { return begin() + size(); }
  const Use* begin() const { return only_ ? &*only_ : many_.data(); }
  const Use* end() const { return begin() + size(); }

  void push_back(const Use& use) {
    if (empty()) {
      only_ = use;
    } else {
      resize(size() + 1);
      many_.back() = use;
    }
  }

  [[gnu::cold]] void resize(size_t count) {
    if (only_) many_.push_back(*only_);
    only_.reset();
    many_.resize(count);
  }

 private:
  std::optional<Use> only_;
  std::vector<Use> many_;
};

struct Block {
  Range range;
  Site alloc;
  StreamId stream{};  ///< On which a stream-ordered block was allocated.
  Uses uses;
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
  uint32_t parts = 0;  ///< How many stretches of it have had no owner since. Its table keeps the count.
  HIPSENTRY_FIELDS(block, free, freed_by, keeper)
};

}  // namespace hipsentry
