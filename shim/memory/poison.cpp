#include "shim/memory/poison.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

void Poison::fill_now(const EventLog& log, Range range, bool on_host) const {
  if (on_host) {
    std::memset(range.address.pointer(), kValue, range.size);
  } else if (!gpu_.fill_directly(range, kValue)) {
    log.record(Notice{"some blocks could not be poisoned"});
  }
}

void Poison::fill_on_stream(const EventLog& log, Range range, bool redirected, Handle stream, uint64_t made) {
  constexpr size_t kMostRemembered = 8192;
  constexpr size_t kMostStreams = 256;
  if (log.any_capture()) return;
  const SavedError error(gpu_);
  const Fill fill{{range.address, range.size}, repeated(kValue, 1), stream, true};
  if (!redirected || !redirected_.fill(log, fill, {range.address.pointer()}, {range.size, 1, 1}))
    gpu_.fill_on_stream(range, kValue, 1, stream);
  error.restore();
  // The checks may not have met the stream yet, and would take all that was ever on it for done.
  const bool is_known =
      log.ask(true, [&](Model& model) { return model.streams.find(Streams::id_of(log.caller(), stream)) != nullptr; });
  if (!is_known) log.record(StreamSeen{stream, made});

  const Lock lock(mutex_);
  std::deque<uint64_t>& all = streams_[Streams::id_of(log.caller(), stream)].made;
  all.insert(std::upper_bound(all.begin(), all.end(), made), made);
  if (all.size() > kMostRemembered) all.pop_front();
  const auto by_age = [](const auto& a, const auto& b) { return a.second.made.back() < b.second.made.back(); };
  if (streams_.size() > kMostStreams) streams_.erase(std::min_element(streams_.begin(), streams_.end(), by_age));
}

void Poison::before_work(const EventLog& log, Handle stream, std::span<const Address> named) {
  const StreamId own = Streams::id_of(log.caller(), stream);
  std::vector<StreamId> awaited;
  {
    const Lock lock(mutex_);
    if (streams_.size() == streams_.count(own)) return;
    log.ask(false, [&](Model& model) {
      const Stream* later = model.streams.find(own);
      for (const Address address : model.graphs.captures.empty() ? named : std::span<const Address>()) {
        const Block* block = model.blocks.live_at(address);
        const uint64_t made = std::max(model.tensors.owner_of(address).made, block != nullptr ? block->alloc.seq : 0);
        for (auto& [id, poisoned] : streams_) {
          if (id == own || !std::binary_search(poisoned.made.begin(), poisoned.made.end(), made)) continue;
          const bool is_ordered =
              later != nullptr ? model.streams.is_ordered({id, made}, *later) : model.streams.is_done({id, made});
          if (is_ordered || made <= poisoned.awaited_by[own]) continue;
          poisoned.awaited_by[own] = poisoned.made.back();
          awaited.push_back(id);
        }
      }
      return true;
    });
  }
  for (const StreamId id : awaited) fences_.order(log, id, stream);
}

}  // namespace hipsentry
