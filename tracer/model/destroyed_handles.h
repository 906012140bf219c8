// The latest streams, events and graphs to have been destroyed, until the runtime gives their handles out again.
#pragma once

#include <map>

#include "tracer/events/events.h"

namespace hipsentry {

struct DestroyedHandle {
  HandleKind kind = HandleKind::kStream;
  Handle handle{};
  Site site;
  HIPSENTRY_LINE("state.destroyed", ("kind", kind), ("handle", handle), ("site", site))
};

class DestroyedHandles {
 public:
  explicit DestroyedHandles(size_t most) : most_(most) {}

  /// A second destruction changes nothing.
  void add(const DestroyedHandle& one) {
    if (by_call_.contains(one.site.seq) || !calls_.try_emplace({one.kind, one.handle}, one.site.seq).second) return;
    by_call_[one.site.seq] = one;
    if (by_call_.size() > most_) take_back(by_call_.begin()->first);
  }

  const DestroyedHandle* find(HandleKind kind, Handle handle) const {
    const auto call = calls_.find({kind, handle});
    return call != calls_.end() ? &by_call_.at(call->second) : nullptr;
  }

  void reuse(HandleKind kind, Handle handle) {
    if (const auto call = calls_.extract({kind, handle})) by_call_.erase(call.mapped());
  }

  /// Forgets what the call `seq` has destroyed, if anything.
  void take_back(uint64_t seq) {
    if (const auto one = by_call_.extract(seq)) calls_.erase({one.mapped().kind, one.mapped().handle});
  }

  template <class Sink>
  void save(Sink& sink) const {
    for (const auto& [seq, one] : by_call_) sink(one);
  }

 private:
  size_t most_;
  std::map<std::pair<HandleKind, Handle>, uint64_t> calls_;
  std::map<uint64_t, DestroyedHandle> by_call_;
};

}  // namespace hipsentry
