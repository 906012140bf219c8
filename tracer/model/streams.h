// Which work is ordered before which, and which the host knows to be done.
//
// A position on a stream is the sequence number of a call. Each stream carries a sparse vector clock of the other
// streams' work that it is ordered after. What the host has waited for is ordered before every later call, from any
// thread, because synchronisation between host threads cannot be seen. Such work leaves the clocks, so their
// size follows the streams that are busy, not the streams that ever existed.
#pragma once

#include <map>
#include <unordered_map>

#include "tracer/model/block.h"

namespace hipsentry {

struct Point {
  StreamId stream{};
  uint64_t seq = 0;
  HIPSENTRY_FIELDS(stream, seq)
};

/// Sorted by stream.
using Clock = std::vector<Point>;

struct Work {
  Site site;
  KernelId kernel{};
  HIPSENTRY_FIELDS(site, kernel)
};

struct Stream {
  StreamId id{};
  int32_t device = 0;
  uint32_t runtime = 0;
  bool nonblocking = false;
  uint64_t last = 0;  ///< The latest call on it.
  uint64_t done = 0;  ///< Calls up to this one are known to have finished.
  Clock after;
  uint64_t null_seen = 0;      ///< The latest call on the null stream that `after` includes.
  bool ahead_of_null = false;  ///< It has work that the null stream is not yet ordered after.
  uint64_t capture = 0;        ///< The call that began the capture that it is part of.
  std::vector<Work> recent;    ///< A ring of the latest work.
  uint64_t submitted = 0;
  HIPSENTRY_LINE("state.stream", id, device, runtime, nonblocking, last, done, after, null_seen, ahead_of_null, capture,
                 recent, submitted)
};

/// A recorded event, or a callback that has not run yet, named by its call.
struct Marker {
  Handle handle{};
  bool callback = false;
  Clock clock;
  uint64_t capture = 0;
  HIPSENTRY_LINE("state.marker", handle, callback, clock, capture)
};

class Streams {
 public:
  Streams() = default;
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  static StreamId id_of(const Caller& caller, Handle handle);
  static std::string describe(StreamId id);
  /// The handle that the program used, or would use, for the stream.
  static Handle handle_of(StreamId id);

  /// A stream that was not seen being made is taken for a blocking one on the caller's device.
  Stream& get(const Caller& caller, Handle handle, uint64_t seq);
  Stream* find(StreamId id);
  void create(const Caller& caller, Handle handle, bool nonblocking, uint64_t seq);
  void destroy(StreamId id);
  void destroy_all(const Caller& caller);

  /// Puts the call `seq` on the stream, behind whatever the null stream's rules make it wait for.
  void enqueue(Stream& stream, uint64_t seq);
  static void note_work(Stream& stream, const Site& site, KernelId kernel);

  void record_event(Handle event, const Stream& stream);
  void destroy_event(Handle event) { events_.erase(event); }
  const Marker* event(Handle handle) const;
  void wait_for(Stream& stream, const Clock& clock);
  void wait_for_everything(Stream& stream);
  void add_callback(const Stream& stream);

  /// The host has seen the end of this work, as far as it was submitted up to the call `until`.
  void finish_stream(const Stream& stream, uint64_t until);
  void finish_device(int32_t device, uint32_t runtime, uint64_t until);
  void finish_event(Handle event, uint64_t until);
  void finish_callback(uint64_t call);

  bool is_done(Point point) const;
  bool is_ordered(Point point, const Stream& later) const;

  /// The stream's latest work that is not known to have finished, oldest first.
  static std::vector<Work> unfinished(const Stream& stream);

  void end_capture(uint64_t capture);

  const std::unordered_map<StreamId, Stream>& all() const { return streams_; }

  template <class Sink>
  void save(Sink& sink) const {
    for (const auto& [id, stream] : streams_) sink(stream);
    for (const auto& [handle, marker] : events_) sink(marker);
    for (const auto& [handle, marker] : callbacks_) sink(marker);
  }
  void restore(Stream stream);
  void restore(Marker marker);

 private:
  Stream& find_or_add(const Caller& caller, StreamId id, uint64_t seq);
  void order_with_null(Stream& stream);
  Clock position(const Stream& stream) const;
  void finish(const Clock& clock, uint64_t until);

  Stream* latest_ = nullptr;  ///< The one that was found last.
  std::unordered_map<StreamId, Stream> streams_;
  std::unordered_map<Handle, Marker> events_;
  std::map<Handle, Marker> callbacks_;
  std::unordered_map<StreamId, std::vector<StreamId>> ahead_of_null_;  ///< By null stream.
};

}  // namespace hipsentry
