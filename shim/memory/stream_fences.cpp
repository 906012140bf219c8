#include "shim/memory/stream_fences.h"

#include <utility>

namespace hipsentry {

std::unique_lock<std::timed_mutex> StreamFences::keep_out() {
  if (!is_on_) return {};
  if (std::unique_lock lock(mutex_, std::try_to_lock); lock) return lock;
  // ThreadSanitizer does not see a lock that is taken with a deadline on the steady clock.
  return {mutex_, std::chrono::system_clock::now() + std::chrono::seconds(1)};
}

StreamFences::Snapshot StreamFences::take_snapshot(const EventLog& log) const {
  const Caller caller = log.caller();
  return log.ask(Snapshot{}, [&](const Model& model) {
    Snapshot snapshot{model.summary.last.seq};
    for (const auto& [id, stream] : model.streams.all()) {
      if (model.destroyed.find(HandleKind::kStream, id) != nullptr) continue;
      // Another thread's default stream has no handle here, and an event would join a capture.
      const bool reachable = stream.runtime == caller.runtime && model.graphs.captures.empty() &&
                             Streams::id_of({caller.tid, stream.device, caller.runtime}, Streams::handle_of(id)) == id;
      snapshot.streams.push_back({id, stream.device, stream.last, reachable});
    }
    return snapshot;
  });
}

std::optional<Handle> StreamFences::record_behind(const EventLog& log, const Snapshot::Entry& stream) const {
  if (!stream.reachable) return std::nullopt;
  const OnDevice on_device(gpu_, log.caller().device, stream.device);
  return gpu_.current_device() == stream.device ? gpu_.record_event(Streams::handle_of(stream.id)) : std::nullopt;
}

void StreamFences::advance(const EventLog& log, const Snapshot::Entry& stream, uint64_t now, Known& known) const {
  if (!stream.reachable) return;
  bool is_idle = false;
  if (!known.event) {
    // Work that is still on its way to the stream may end up behind the event.
    known.next_finished = submitting == 0 ? stream.last : known.finished;
    known.next_clear_before = now;
    known.next_progress = stream.last;
    is_idle = stream.device == gpu_.current_device() && !gpu_.is_busy(Streams::handle_of(stream.id));
    if (!is_idle) known.event = record_behind(log, stream);
  }
  if (!is_idle && (!known.event || !gpu_.has_happened(*known.event))) return;
  if (known.event) gpu_.destroy_event(*std::exchange(known.event, std::nullopt));
  known.finished = std::max(known.finished, known.next_finished);
  known.clear_before = std::max(known.clear_before, known.next_clear_before);
  // The checks would otherwise take the reuse of memory for a race.
  log.record(StreamProgress{stream.id, known.next_progress});
}

uint64_t StreamFences::finished_before(const EventLog& log, StreamId own, bool advance) {
  if (!in_use_.load(std::memory_order_relaxed)) in_use_ = true;
  const uint64_t if_alone = log.ask(uint64_t{0}, [own](const Model& model) {
    const auto& all = model.streams.all();
    return all.size() == 1 && all.begin()->first == own ? model.summary.last.seq : 0;
  });
  if (if_alone != 0) return last_look_ = if_alone;
  const auto lock = keep_out();
  if (!lock) return 0;
  const Snapshot snapshot = take_snapshot(log);
  std::optional<SavedError> error;
  uint64_t before = snapshot.now;
  for (const Snapshot::Entry& stream : snapshot.streams) {
    // A stream that is new since the last look had no work before that.
    Known& known = known_.try_emplace(stream.id, Known{stream.device, last_look_}).first->second;
    if (advance && stream.id != own && stream.last > known.finished) {
      if (!error) error.emplace(gpu_);
      this->advance(log, stream, snapshot.now, known);
    }
    if (stream.last <= known.finished) known.clear_before = snapshot.now;
    if (stream.id != own) before = std::min(before, known.clear_before);
  }
  last_look_ = snapshot.now;
  if (known_.size() > 2 * snapshot.streams.size()) forget_ended(snapshot);
  if (error) error->restore();
  return before;
}

void StreamFences::forget_ended(const Snapshot& snapshot) {
  std::map<StreamId, Known> kept;
  for (const Snapshot::Entry& stream : snapshot.streams) kept.insert(known_.extract(stream.id));
  for (const auto& [id, known] : std::exchange(known_, std::move(kept))) {
    if (known.event) gpu_.destroy_event(*known.event);
  }
}

bool StreamFences::wait_for_device(const EventLog& log) {
  const int32_t device = log.caller().device;
  const Snapshot snapshot = take_snapshot(log);
  const bool is_complete = submitting == 0;
  if (log.any_capture() || gpu_.wait_as_a_free_would(device) != kSuccess) return false;
  const auto lock = keep_out();
  if (!lock) return false;
  for (const Snapshot::Entry& stream : snapshot.streams) {
    const auto entry = known_.find(stream.id);
    if (stream.device != device || entry == known_.end() || stream.last <= entry->second.finished) continue;
    Known& known = entry->second;
    known.clear_before = std::max(known.clear_before, snapshot.now);
    if (is_complete) known.finished = stream.last;
    log.record(StreamProgress{stream.id, stream.last});
  }
  return true;
}

void StreamFences::order(const EventLog& log, StreamId first, Handle second) {
  const auto lock = keep_out();
  for (const Snapshot::Entry& stream : lock ? take_snapshot(log).streams : std::vector<Snapshot::Entry>()) {
    if (stream.id != first) continue;
    const SavedError error(gpu_);
    if (const std::optional<Handle> event = record_behind(log, stream)) {
      gpu_.wait_on_stream(second, *event);
      gpu_.destroy_event(*event);
    }
    error.restore();
  }
}

bool StreamFences::is_idle(const EventLog& log, StreamId id) {
  const auto lock = keep_out();
  if (!lock) return false;
  for (const Snapshot::Entry& stream : take_snapshot(log).streams) {
    if (stream.id == id)
      return stream.reachable && stream.device == gpu_.current_device() && !gpu_.is_busy(Streams::handle_of(id));
  }
  return true;
}

void StreamFences::before_destroying(Handle stream) const {
  if (in_use_ && !gpu_.waits_before_destroying_stream()) gpu_.synchronize(stream);
}

void StreamFences::forget_device(int32_t device) {
  const auto lock = keep_out();
  if (lock) std::erase_if(known_, [&](const auto& entry) { return entry.second.device == device; });
}

}  // namespace hipsentry
