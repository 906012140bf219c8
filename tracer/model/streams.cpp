#include "tracer/model/streams.h"

#include <algorithm>

namespace hipsentry {
namespace {

// An implicit stream's id has its top bit set, which no real handle has: | 1 | runtime | device | thread |.
constexpr uint64_t kImplicit = uint64_t{1} << 63;
constexpr unsigned kRuntimeShift = 48;
constexpr unsigned kDeviceShift = 32;
constexpr size_t kLeastRecentWork = 32;
constexpr size_t kMostCallbacks = 4096;
constexpr size_t kLongestClock = 64;
constexpr size_t kFewestAccesses = 64;

StreamId implicit_id(uint32_t runtime, int32_t device, uint32_t thread) {
  return StreamId{kImplicit | uint64_t{static_cast<uint8_t>(runtime)} << kRuntimeShift |
                  uint64_t{static_cast<uint16_t>(device)} << kDeviceShift | thread};
}

bool is_implicit(StreamId id) { return (static_cast<uint64_t>(id) & kImplicit) != 0; }
StreamId null_stream_of(const Stream& stream) { return implicit_id(stream.runtime, stream.device, 0); }
bool by_stream(const Point& left, const Point& right) { return left.stream < right.stream; }

/// The latest call on the stream that the clock includes.
uint64_t reading_of(const Clock& clock, StreamId stream) {
  const uint64_t for_all = !clock.empty() && clock.front().stream == kEveryStream ? clock.front().seq : 0;
  const auto entry = std::lower_bound(clock.begin(), clock.end(), Point{stream}, by_stream);
  return entry != clock.end() && entry->stream == stream ? std::max(entry->seq, for_all) : for_all;
}

/// Drops the older half of a list that has reached its limit.
template <class T>
void make_room_in(std::vector<T>& list, size_t limit) {
  if (list.size() >= limit) list.erase(list.begin(), list.begin() + static_cast<ptrdiff_t>(list.size() / 2));
}

/// Puts one point for all streams in place of the oldest, so that no step's time grows with the number of streams.
void shorten(Clock& clock) {
  uint64_t for_all = reading_of(clock, kEveryStream);
  if (clock.size() > kLongestClock) {
    Clock by_age = clock;
    const auto newest_dropped = by_age.begin() + kLongestClock;
    std::nth_element(by_age.begin(), newest_dropped, by_age.end(),
                     [](const Point& a, const Point& b) { return a.seq > b.seq; });
    for_all = std::max(for_all, newest_dropped->seq);
  }
  if (for_all == 0) return;
  std::erase_if(clock, [&](const Point& point) { return point.seq <= for_all; });
  clock.insert(clock.begin(), {kEveryStream, for_all});
}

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

std::optional<Caller> Streams::owner_of_default(StreamId id) {
  if (!is_implicit(id)) return std::nullopt;
  const auto bits = static_cast<uint64_t>(id);
  return Caller{static_cast<uint32_t>(bits), static_cast<uint16_t>(bits >> kDeviceShift),
                static_cast<uint8_t>(bits >> kRuntimeShift)};
}

Stream* Streams::find(StreamId id) {
  const auto found = streams_.find(id);
  return found != streams_.end() ? latest_ = &found->second : nullptr;
}

Stream& Streams::get(const Caller& caller, Handle handle, uint64_t seq) {
  const StreamId id = id_of(caller, handle);
  return latest_ != nullptr && latest_->id == id ? *latest_ : find_or_add(caller, id, seq);
}

Stream& Streams::find_or_add(const Caller& caller, StreamId id, uint64_t seq) {
  if (Stream* known = find(id)) return *known;
  // Work on an earlier stream with this id counts as done. Blocks may still have the numbers of that one's accesses, so
  // this one's start elsewhere.
  return streams_[id] = {.id = id,
                         .device = caller.device,
                         .runtime = caller.runtime,
                         .last = seq - 1,
                         .done = seq - 1,
                         .first_access = static_cast<uint32_t>(seq << 8 | 1)};
}

void Streams::create(const Caller& caller, Handle handle, bool nonblocking, uint64_t seq) {
  destroy(handle);
  get(caller, handle, seq).nonblocking = nonblocking;
}

void Streams::destroy(StreamId id) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  if (stream->ahead_of_null) std::erase(ahead_of_null_[null_stream_of(*stream)], id);
  finish_stream(*stream, stream->last);
  forget_accesses(*stream, stream->accesses.size());
  streams_.erase(id);
  latest_ = nullptr;
}

void Streams::destroy_all(const Caller& caller) {
  busy_ = 0;
  std::erase_if(streams_, [&](const auto& entry) {
    return entry.second.device == caller.device && entry.second.runtime == caller.runtime;
  });
  for (const auto& [id, stream] : streams_) busy_ += stream.accesses.empty() ? 0 : 1;
  latest_ = nullptr;
  ahead_of_null_.erase(id_of(caller, kNullStream));
}

void Streams::enqueue(Stream& stream, uint64_t seq) {
  common_.latest = stream.last = seq;
  if (!stream.nonblocking && !(ahead_of_null_.empty() && stream.id == null_stream_of(stream))) order_with_null(stream);
}

void Streams::order_with_null(Stream& stream) {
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

void Streams::note_work(Stream& stream, const Site& site, KernelId kernel, uint32_t blocks) const {
  std::vector<Work>& recent = stream.recent;
  if (recent.size() >= std::max(most_accesses_ / 2, kLeastRecentWork)) {
    stream.forgotten = recent[recent.size() / 2 - 1].site.seq;
    make_room_in(recent, 0);
  }
  Work& work = recent.emplace_back();
  work.site = site;
  work.kernel = kernel;
  work.blocks = blocks;
  prefetch((Address::of(&work) + kCacheLine).pointer());
}

void Streams::drop_work(uint64_t seq) {
  if (latest_ != nullptr && !latest_->recent.empty() && latest_->recent.back().site.seq == seq)
    latest_->recent.pop_back();
}

void Streams::note_stray(Stream& stream, const Access& access) {
  constexpr size_t kMostStrays = 64;
  make_room_in(stream.strays, kMostStrays);
  stream.strays.push_back(access);
}

Access& Streams::add_access(Stream& stream) {
  if (stream.accesses.size() % kFewestAccesses == 0) make_room_for_access(stream);
  constexpr size_t kAccessesPerLaunch = 6;
  Access& access = stream.accesses.emplace_back();
  prefetch(Address{Address::of(&access).value + kAccessesPerLaunch * sizeof access}.pointer());
  return access;
}

void Streams::make_room_for_access(Stream& stream) {
  // More than this many busy streams share their memory.
  constexpr size_t kFullStreams = 8;
  if (stream.accesses.empty()) {
    ++busy_;
    stream.accesses.swap(spare_);
  } else if (stream.accesses.size() * std::max(busy_, kFullStreams) >= most_accesses_ * kFullStreams) {
    forget_accesses(stream, stream.accesses.size() / 2);
  }
}

void Streams::forget_accesses(Stream& stream, size_t count) {
  if (count == 0) return;
  stream.first_access += static_cast<uint32_t>(count);
  stream.accesses.erase(stream.accesses.begin(), stream.accesses.begin() + static_cast<ptrdiff_t>(count));
  if (!stream.accesses.empty()) return;
  --busy_;
  if (stream.accesses.capacity() > spare_.capacity()) stream.accesses.swap(spare_);
  stream.accesses = std::vector<Access>();
}

std::span<const Work> Streams::unfinished(const Stream& stream) {
  const auto is_earlier = [&](const Work& work) { return work.site.seq <= stream.done; };
  return {std::partition_point(stream.recent.begin(), stream.recent.end(), is_earlier), stream.recent.end()};
}

bool Streams::is_waiting(const Stream& stream, uint64_t seq) const {
  const auto wait =
      std::find_if(stream.waits.rbegin(), stream.waits.rend(), [&](const Wait& one) { return one.seq <= seq; });
  return wait != stream.waits.rend() && std::any_of(wait->clock.begin(), wait->clock.end(), [&](const Point& point) {
           const auto other = streams_.find(point.stream);
           if (other == streams_.end() || !other->second.exactly_done) return false;
           const std::span<const Work> left = unfinished(other->second);
           return !left.empty() && left.front().site.seq <= point.seq;
         });
}

void Streams::record_event(Handle event, const Stream& stream) {
  events_[event] = {
      .handle = event, .clock = stream.capture != 0 ? Clock{} : position(stream), .capture = stream.capture};
}

void Streams::extend_event(Handle event, const Stream& stream) {
  Marker& marker = events_[event];
  marker = {.handle = event, .clock = merged(marker.clock, position(stream), kEveryStream)};
}

const Marker* Streams::event(Handle handle) const {
  const auto found = events_.find(handle);
  return found != events_.end() ? &found->second : nullptr;
}

Clock Streams::merged(const Clock& left, const Clock& right, StreamId without) const {
  Clock both(left.size() + right.size());
  std::merge(left.begin(), left.end(), right.begin(), right.end(), both.begin(), by_stream);
  Clock clock;
  clock.reserve(both.size());
  for (const Point& point : both) {
    if (point.stream == kEveryStream ? point.seq <= common_.settled : point.stream == without || is_done(point))
      continue;
    if (!clock.empty() && clock.back().stream == point.stream) {
      clock.back().seq = std::max(clock.back().seq, point.seq);
    } else {
      clock.push_back(point);
    }
  }
  shorten(clock);
  return clock;
}

void Streams::wait_for(Stream& stream, const Clock& clock) {
  if (clock.empty()) return;
  for (const Point& point : clock) {
    const auto other = streams_.find(point.stream);
    if (other != streams_.end() && point.seq > other->second.done && other->second.has_unknown_order())
      stream.unseen_wait = stream.last;
  }
  stream.after = merged(stream.after, clock, stream.id);
  constexpr size_t kMostWaits = 128;
  constexpr size_t kLongestKept = 8;
  if (stream.after.empty() || stream.after.size() > kLongestKept) return;
  make_room_in(stream.waits, std::min(kMostWaits, most_accesses_ / 8 + 2));
  stream.waits.push_back({stream.last, stream.after});
}

void Streams::wait_for_everything(Stream& stream) {
  wait_for(stream, {{kEveryStream, stream.last}});
  stream.unseen_wait = stream.last;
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

void Streams::note_progress(const StreamProgress& progress) {
  Stream* stream = find(progress.stream);
  if (stream == nullptr) return;
  finish({{stream->id, std::min(progress.done, stream->last)}}, progress.done);
  stream->exactly_done = progress.exact;
}

void Streams::finish(const Clock& clock, uint64_t until) {
  for (const Point& point : clock) {
    const uint64_t done = std::min(point.seq, until);
    if (point.stream == kEveryStream) common_.settled = std::max(common_.settled, done);
    Stream* stream = find(point.stream);
    if (stream == nullptr) continue;
    if (stream->has_unknown_order() && done > stream->done) common_.settled = common_.latest;
    stream->done = std::max(stream->done, done);
    if (stream->done >= stream->last) {
      stream->after.clear();
      stream->recent.clear();
      stream->waits.clear();
    }
    // Moving the rest down is worth it once half of them are done.
    const auto is_over = [&](const Access& access) { return access.seq <= stream->done; };
    const std::vector<Access>& all = stream->accesses;
    if (!all.empty() && is_over(all[all.size() / 2]))
      forget_accesses(*stream,
                      static_cast<size_t>(std::partition_point(all.begin(), all.end(), is_over) - all.begin()));
  }
}

bool Streams::is_done(Point point) const {
  const auto found = streams_.find(point.stream);
  return found == streams_.end() || point.seq <= found->second.done;
}

bool Streams::is_ordered(Point point, const Stream& later) const {
  return point.stream == later.id || later.has_unknown_order() || point.seq <= reading_of(later.after, point.stream) ||
         is_settled(point);
}

uint64_t Streams::ordered_until(const Stream& earlier, const Stream& later) const {
  return std::max({earlier.done, common_.settled, reading_of(later.after, earlier.id)});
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
  // Earlier releases saved a ring.
  std::sort(stream.recent.begin(), stream.recent.end(),
            [](const Work& a, const Work& b) { return a.site.seq < b.site.seq; });
  const StreamId id = stream.id;
  streams_[id] = std::move(stream);
}

void Streams::restore(const AccessState& saved) {
  Stream* stream = find(saved.stream);
  if (stream == nullptr || (!stream->accesses.empty() && stream->accesses.back().seq > saved.access.seq)) return;
  if (stream->accesses.empty()) ++busy_;
  stream->accesses.push_back(saved.access);
}

void Streams::restore(Marker marker) {
  const Handle handle = marker.handle;
  (marker.callback ? callbacks_[handle] : events_[handle]) = std::move(marker);
}

}  // namespace hipsentry
