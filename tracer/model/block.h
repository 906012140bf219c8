// A range of memory with a lifetime, and the work that has named it.
#pragma once

#include <functional>
#include <memory>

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
    if (many_) [[unlikely]]
      return find_among_many(stream);
    return only_.site.seq != 0 && only_.stream == stream ? &only_ : nullptr;
  }

  /// The place of a further use, for the caller to fill in.
  Use& add() {
    if (many_ || !empty()) resize(size() + 1);
    return many_ ? many_->back() : only_;
  }

  [[gnu::cold, gnu::noinline]] void resize(size_t count) {
    if (!many_) many_ = std::make_unique<std::vector<Use>>(begin(), end());
    many_->resize(count);
  }

 private:
  [[gnu::noinline]] Use* find_among_many(StreamId stream) {
    Use* found = std::find_if(begin(), end(), [&](const Use& use) { return use.stream == stream; });
    return found != end() ? found : nullptr;
  }

  Use only_;
  std::unique_ptr<std::vector<Use>> many_;
};

/// Whether an allocation can have the range.
inline bool is_usable(Range range) { return !range.address.is_null() && range.end() > range.address; }

/// What every use of a block reads comes first, to share a cache line.
struct Block {
  Range range;
  int16_t device = 0;
  uint8_t runtime = 0;
  MemoryKind kind = MemoryKind::kDevice;
  bool redirected = false;
  bool backed = false;      ///< The driver allocation behind it was seen, so its release will be seen too.
  bool dropped = false;     ///< That allocation was released while the block was live.
  bool graph_pool = false;  ///< A tensor was cut from it during a capture.
  Uses uses;                ///< A tensor has none: its segment has them.
  Site alloc;
  StreamId stream{};  ///< On which a stream-ordered block was allocated.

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

/// It is also given the parts of the block that have had no owner since.
using FreedVisitor = std::function<void(const FreedBlock& freed, const std::vector<Range>& unowned)>;

}  // namespace hipsentry
