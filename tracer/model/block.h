// A range of memory with a lifetime, and the work that has named it.
#pragma once

#include <functional>
#include <memory>

#include "tracer/events/events.h"

namespace hipsentry {

/// A stream as the model knows it. Null and per-thread streams get an id for each device and thread.
using StreamId = Handle;

/// The latest work on one stream that named a block.
struct Use {
  StreamId stream{};
  Site site;
  KernelId kernel{};
  bool suspect = false;  ///< Only a word that may be a pointer named the block.
  bool likely = false;   ///< That word is likely to be one.
  /// The numbers of the stream's latest access to the block, and of the latest that may be a write. Zero is none.
  uint32_t latest_access = 0;
  uint32_t latest_write = 0;
  HIPSENTRY_FIELDS(("stream", stream), ("site", site), ("kernel", kernel), ("suspect", suspect), ("likely", likely),
                   ("access", latest_access), ("write", latest_write))
};

/// A block's uses, one for each stream. The usual single one needs no allocation.
class Uses {
 public:
  using value_type = Use;

  Uses() = default;
  Uses(const Uses& other) : only_(other.only_), many_(other.many_ ? new std::vector(*other.many_) : nullptr) {}
  Uses(Uses&&) = default;
  Uses& operator=(const Uses& other) { return *this = Uses(other); }
  Uses& operator=(Uses&&) = default;

  size_t size() const { return many_ ? many_->size() : only_.site.seq != 0 ? 1 : 0; }
  bool empty() const { return size() == 0; }
  Use* begin() { return many_ ? many_->data() : &only_; }
  Use* end() { return begin() + size(); }
  const Use* begin() const { return many_ ? many_->data() : &only_; }
  const Use* end() const { return begin() + size(); }

  /// The stream's use, or null if it has none.
  Use* find(StreamId stream) {
    if (many_) return find_among_many(stream);
    return only_.site.seq != 0 && only_.stream == stream ? &only_ : nullptr;
  }

  /// The place of a further use, for the caller to fill in.
  Use& add() {
    if (many_ || !empty()) resize(size() + 1);
    return many_ ? many_->back() : only_;
  }

  HIPSENTRY_RARE void resize(size_t count) {
    if (!many_) many_ = std::make_unique<std::vector<Use>>(begin(), end());
    many_->resize(count);
  }

 private:
  HIPSENTRY_RARE Use* find_among_many(StreamId stream) {
    Use* found = std::find_if(begin(), end(), [&](const Use& use) { return use.stream == stream; });
    return found != end() ? found : nullptr;
  }

  Use only_;
  std::unique_ptr<std::vector<Use>> many_;
};

/// Whether an allocation can have the range.
inline bool is_usable(Range range) { return !range.address.is_null() && range.end() > range.address; }

struct Block {
  Range range;
  int16_t device = 0;
  uint8_t runtime = 0;
  MemoryKind kind = MemoryKind::kDevice;
  bool redirected = false;
  bool backed = false;   ///< The driver allocation behind it was seen, so its release will be seen too.
  bool dropped = false;  ///< That allocation was released while the block was live.
  bool graph_pool =
      false;  ///< Part of a graph's private pool, as a segment is once a capture has cut a tensor from it.
  bool has_tensors = false;
  bool shared = false;    ///< Offered to another process.
  bool in_graph = false;  ///< A tensor that a graph's node names.
  bool guarded = false;
  bool for_tensors = false;  ///< As in Alloc.
  bool filled = false;       ///< A tensor that a fill or a copy has written.
  Uses uses;                 ///< A tensor has none: its segment has them.
  Site alloc;
  StreamId stream{};  ///< On which a stream-ordered block was allocated.

  bool in_device_memory() const { return (kind == MemoryKind::kDevice || kind == MemoryKind::kPool) && !redirected; }
  HIPSENTRY_FIELDS(("range", range), ("alloc", alloc), ("stream", stream), ("uses", uses), ("device", device),
                   ("runtime", runtime), ("kind", kind), ("redirected", redirected), ("backed", backed),
                   ("dropped", dropped), ("graph_pool", graph_pool), ("has_tensors", has_tensors), ("shared", shared),
                   ("in_graph", in_graph), ("guarded", guarded), ("for_tensors", for_tensors), ("filled", filled))
};

struct FreedBlock {
  Block block;
  Site free;
  Caller freed_by;
  HeldBy held_by = HeldBy::kNobody;
  HIPSENTRY_FIELDS(("block", block), ("free", free), ("freed_by", freed_by), ("keeper", held_by))
};

/// It is also given the parts of the block that have had no owner since.
using FreedVisitor = std::function<void(const FreedBlock& freed, const std::vector<Range>& unowned)>;

}  // namespace hipsentry
