#include "shim/memory/slack_checks.h"

#include "shim/interpose/fork_shield.h"
#include "shim/memory/redzones.h"

namespace hipsentry {

void SlackChecks::paint(const EventLog& log, ManagedBlock& block, uint64_t size, Handle stream) const {
  size = std::min<uint64_t>(size, kLargest);
  block.redzone = 0;
  block.stream = Streams::id_of(log.caller(), stream);
  // The runtime would wait for the stream, and fill system RAM from the CPU.
  if (size == 0 || block.on_host || finished_) return;
  const SavedError error(gpu_);
  if (gpu_.fill_on_stream({block.range.end(), size}, static_cast<uint8_t>(kPaint), 1, stream) == kSuccess)
    block.redzone = size;
  error.restore();
}

void SlackChecks::collect(const EventLog& log, const ManagedBlock& block, uint64_t made, StreamId stream) {
  if (block.redzone == 0 || finished_ || gpu_.has_unread_error()) return;
  const Handle handle = Streams::handle_of(stream);
  const uint64_t now = log.ask(uint64_t{0}, [&](const Model& model) {
    const bool can_copy = model.graphs.captures.empty() && Streams::id_of(log.caller(), handle) == stream &&
                          model.destroyed.find(HandleKind::kStream, stream) == nullptr;
    return can_copy ? model.summary.last.seq : 0;
  });
  if (now == 0 || gpu_.current_device() != block.device) return;
  inspect_while(log, [&](const Pending& oldest) {
    return pending_.size() >= kMostPending / 2 ||
           log.ask(true, [&](const Model& model) { return model.streams.is_done(oldest.copy); });
  });
  const SavedError error(gpu_);
  if (const Address copies = copies_.for_gpu(); !copies.is_null()) {
    size_t index = 0;
    {
      const Lock lock(mutex_);
      index = next_index_++ % kMostPending;
      std::memset(copy_at(index), kPaint, kLargest);
      pending_.push_back({block.range, made, index, {stream, now + 1}});
    }
    gpu_.copy_on_stream({copies + index * kLargest, block.redzone}, block.range.end().pointer(), handle);
  }
  error.restore();
}

void SlackChecks::inspect_while(const EventLog& log, const std::function<bool(const Pending&)>& is_due) {
  std::vector<RedzoneWritten> written;
  {
    const Lock lock(mutex_);
    for (; !pending_.empty() && is_due(pending_.front()); pending_.pop_front()) {
      const Pending& one = pending_.front();
      const size_t changed = std::string_view(copy_at(one.index), kLargest).find_first_not_of(kPaint);
      if (changed != std::string_view::npos)
        written.push_back({one.block.address, one.block.end() + changed, one.made});
    }
  }
  for (const RedzoneWritten& one : written) log.record(RedzoneWritten(one));
}

void SlackChecks::finish(const EventLog& log) {
  finished_ = true;
  inspect_while(log, [](const Pending& /*any*/) { return true; });
}

}  // namespace hipsentry
