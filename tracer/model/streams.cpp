#include "tracer/model/streams.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/likely.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

// An implicit stream's id has its top bit set, which no real handle has: | 1 | runtime | device | thread |.
constexpr uint64_t kImplicit = uint64_t{1} << 63;
constexpr unsigned kRuntimeShift = 48;
constexpr unsigned kDeviceShift = 32;
constexpr size_t kRecentWork = 16;
constexpr size_t kMostCallbacks = 4096;

StreamId implicit_id(uint32_t runtime, int32_t device, uint32_t thread) {
  return StreamId{kImplicit | uint64_t{static_cast<uint8_t>(runtime)} << kRuntimeShift |
                  uint64_t{static_cast<uint16_t>(device)} << kDeviceShift | thread};
}

bool is_implicit(StreamId id) { return (static_cast<uint64_t>(id) & kImplicit) != 0; }
StreamId null_stream_of(const Stream& stream) { return implicit_id(stream.runtime, stream.device, 0); }
bool by_stream(const Point& left, const Point& right) { return left.stream < right.stream; }

[[gnu::cold, gnu::noinline]] Work& lengthened(std::vector<Work>& works) { return works.emplace_back(); }

}  // namespace

StreamId Streams::id_of(const Caller& caller, Handle handle) {
  if (handle == kNullStream) return implicit_id(caller.runtime, caller.device, 0);
  if (handle == kPerThreadStream) return implicit_id(caller.runtime, caller.device, caller.tid);
  return handle;
}

Handle Streams::handle_of(StreamId id) {
  if (!is_implicit(id)) return id;
  return static_cast<uint32_t>(id) == 0 ? kNullStream : kPerThreadStream;
}

std::string Streams::describe(StreamId id) {
  if (!is_implicit(id)) return "stream " + hex(id);
  const auto device = static_cast<uint16_t>(static_cast<uint64_t>(id) >> kDeviceShift);
  const std::string where = device == 0 ? "" : fmt::format(" of device {}", device);
  if (handle_of(id) == kNullStream) return "the null stream" + where;
  return fmt::format("thread {}'s default stream{}", static_cast<uint32_t>(id), where);
}

Stream* Streams::find(StreamId id) {
  const auto found = streams_.find(id);
  return found != streams_.end() ? latest_ = &found->second : nullptr;
}

Stream& Streams::get(const Caller& caller, Handle handle, uint64_t seq) {
  const StreamId id = id_of(caller, handle);
  return likely(latest_ != nullptr) && likely(latest_->id == id) ? *latest_ : find_or_add(caller, id, seq);
}

[[gnu::noinline]] Stream& Streams::find_or_add(const Caller& caller, StreamId id, uint64_t seq) {
  if (Stream* known = find(id)) return *known;
  // Work on an earlier stream with this id counts as done.
  return streams_[id] = {
             .id = id, .device = caller.device, .runtime = caller.runtime, .last = seq - 1, .done = seq - 1};
}

void Streams::create(const Caller& caller, Handle handle, bool nonblocking, uint64_t seq) {
  destroy(handle);
  get(caller, handle, seq).nonblocking = nonblocking;
}

void Streams::destroy(StreamId id) {
  const Stream* stream = find(id);
  if (stream == nullptr) return;
  if (stream->ahead_of_null) std::erase(ahead_of_null_[null_stream_of(*stream)], id);
  finish_stream(*stream, stream->last);
  streams_.erase(id);
  latest_ = nullptr;
}

void Streams::destroy_all(const Caller& caller) {
  std::erase_if(streams_, [&](const auto& entry) {
    return entry.second.device == caller.device && entry.second.runtime == caller.runtime;
  });
  latest_ = nullptr;
  ahead_of_null_.erase(id_of(caller, kNullStream));
}

void Streams::enqueue(Stream& stream, uint64_t seq) {
  stream.last = seq;
  if (!stream.nonblocking && !(ahead_of_null_.empty() && stream.id == null_stream_of(stream))) order_with_null(stream);
}

[[gnu::noinline]] void Streams::order_with_null(Stream& stream) {
  const StreamId null_id = null_stream_of(stream);
  if (stream.id == null_id) {
    const auto waiting = ahead_of_null_.find(null_id);
    if (waiting == ahead_of_null_.end()) return;
    for (const StreamId id : waiting->second) {
      if (Stream* other = find(id)) {
        other->ahead_of_null = false;
        wait_for(stream, position(*other));
      }
    }
    waiting->second.clear();
    return;
  }
  if (const Stream* null = find(null_id); null != nullptr && null->last > stream.null_seen) {
    stream.null_seen = null->last;
    wait_for(stream, position(*null));
  }
  if (!stream.ahead_of_null) {
    stream.ahead_of_null = true;
    ahead_of_null_[null_id].push_back(stream.id);
  }
}

void Streams::note_work(Stream& stream, const Site& site, KernelId kernel) {
  Work& work =
      stream.recent.size() < kRecentWork ? lengthened(stream.recent) : stream.recent[stream.submitted % kRecentWork];
  work.site = site;
  work.kernel = kernel;
  ++stream.submitted;
}

std::vector<Work> Streams::unfinished(const Stream& stream) {
  std::vector<Work> works = stream.recent;
  std::erase_if(works, [&](const Work& work) { return work.site.seq <= stream.done; });
  std::sort(works.begin(), works.end(), [](const Work& a, const Work& b) { return a.site.seq < b.site.seq; });
  return works;
}

void Streams::record_event(Handle event, const Stream& stream) {
  events_[event] = {
      .handle = event, .clock = stream.capture != 0 ? Clock{} : position(stream), .capture = stream.capture};
}

const Marker* Streams::event(Handle handle) const {
  const auto found = events_.find(handle);
  return found != events_.end() ? &found->second : nullptr;
}

void Streams::wait_for(Stream& stream, const Clock& clock) {
  if (clock.empty()) return;
  Clock both(stream.after.size() + clock.size());
  std::merge(stream.after.begin(), stream.after.end(), clock.begin(), clock.end(), both.begin(), by_stream);
  stream.after.clear();
  for (const Point& point : both) {
    if (point.stream == stream.id || is_done(point)) continue;
    if (!stream.after.empty() && stream.after.back().stream == point.stream) {
      stream.after.back().seq = std::max(stream.after.back().seq, point.seq);
    } else {
      stream.after.push_back(point);
    }
  }
}

void Streams::wait_for_everything(Stream& stream) {
  Clock everything;
  for (const auto& [id, other] : streams_) everything.push_back({id, other.last});
  std::sort(everything.begin(), everything.end(), by_stream);
  wait_for(stream, everything);
}

void Streams::add_callback(const Stream& stream) {
  // The newer callbacks stand in for a forgotten one: they run later, and vouch for at least as much.
  if (callbacks_.size() >= kMostCallbacks) finish_callback(static_cast<uint64_t>(callbacks_.begin()->first));
  const Handle call{stream.last};
  callbacks_[call] = {.handle = call, .callback = true, .clock = position(stream)};
}

void Streams::finish_stream(const Stream& stream, uint64_t until) { finish(position(stream), until); }

void Streams::finish_device(int32_t device, uint32_t runtime, uint64_t until) {
  std::vector<StreamId> idle_defaults;
  for (auto& [id, stream] : streams_) {
    if (stream.device != device || stream.runtime != runtime) continue;
    if (stream.done < stream.last) finish_stream(stream, until);
    if (handle_of(id) == kPerThreadStream && stream.done == stream.last && stream.capture == 0) {
      idle_defaults.push_back(id);
    }
  }
  // Nothing announces the end of a thread, so its default stream is forgotten whenever it is idle.
  for (const StreamId id : idle_defaults) destroy(id);
}

void Streams::finish_event(Handle event, uint64_t until) {
  if (const Marker* marker = this->event(event)) finish(marker->clock, until);
}

void Streams::finish_callback(uint64_t call) {
  if (const auto marker = callbacks_.extract(Handle{call})) finish(marker.mapped().clock, call);
}

void Streams::finish(const Clock& clock, uint64_t until) {
  for (const Point& point : clock) {
    Stream* stream = find(point.stream);
    if (stream == nullptr) continue;
    stream->done = std::max(stream->done, std::min(point.seq, until));
    if (stream->done >= stream->last) stream->after.clear();
  }
}

bool Streams::is_done(Point point) const {
  const auto found = streams_.find(point.stream);
  return found == streams_.end() || point.seq <= found->second.done;
}

bool Streams::is_ordered(Point point, const Stream& later) const {
  if (point.stream == later.id || is_done(point)) return true;
  const auto entry = std::lower_bound(later.after.begin(), later.after.end(), point, by_stream);
  return entry != later.after.end() && entry->stream == point.stream && entry->seq >= point.seq;
}

void Streams::end_capture(uint64_t capture) {
  for (auto& [id, stream] : streams_) {
    if (stream.capture == capture) stream.capture = 0;
  }
}

Clock Streams::position(const Stream& stream) const {
  Clock clock = stream.after;
  const Point own{stream.id, stream.last};
  if (!is_done(own)) clock.insert(std::lower_bound(clock.begin(), clock.end(), own, by_stream), own);
  return clock;
}

void Streams::restore(Stream stream) {
  if (stream.ahead_of_null) ahead_of_null_[null_stream_of(stream)].push_back(stream.id);
  const StreamId id = stream.id;
  streams_[id] = std::move(stream);
}

void Streams::restore(Marker marker) {
  const Handle handle = marker.handle;
  (marker.callback ? callbacks_[handle] : events_[handle]) = std::move(marker);
}

}  // namespace hipsentry
