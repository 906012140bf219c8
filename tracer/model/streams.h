// Which work is ordered before which, and which the host knows to be done.
//
// A position on a stream is the sequence number of a call. Each stream carries a sparse vector clock of the other
// streams' work that it is ordered after. What the host has waited for is ordered before every later call, from any
// thread, because synchronisation between host threads cannot be seen. Such work leaves the clocks, so their
// size follows the streams that are busy, not the streams that ever existed.
//
// Where it cannot be exact, the model assumes more order than it knows of. That can hide a race, and never invents one.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "tracer/model/access.h"
#include "tracer/model/block.h"

namespace hipsentry {

struct Point {
  StreamId stream{};
  uint64_t seq = 0;
  HIPSENTRY_FIELDS(("stream", stream), ("seq", seq))
};

/// In a point, it stands for all streams: every call up to that one counts.
constexpr StreamId kEveryStream{0};

/// Sorted by stream.
using Clock = std::vector<Point>;

struct Work {
  Site site;
  KernelId kernel{};
  uint32_t blocks = 0;  ///< In a kernel's grid.
  HIPSENTRY_FIELDS(("site", site), ("kernel", kernel), ("blocks", blocks))
};

/// From the call `seq` on, a stream's work cannot begin before that of the clock has finished.
struct Wait {
  uint64_t seq = 0;
  Clock clock;
  HIPSENTRY_FIELDS(("seq", seq), ("clock", clock))
};

struct Stream {
  StreamId id{};
  int32_t device = 0;
  uint32_t runtime = 0;
  bool nonblocking = false;
  uint64_t last = 0;  ///< The latest call on it.
  uint64_t done = 0;  ///< Calls up to this one are known to have finished.
  Clock after;
  uint64_t null_seen = 0;        ///< The latest call on the null stream that `after` includes.
  bool ahead_of_null = false;    ///< It has work that the null stream is not yet ordered after.
  uint64_t capture = 0;          ///< The call that began the capture that it is part of.
  std::vector<Work> recent;      ///< The latest work, oldest first.
  uint64_t forgotten = 0;        ///< The latest work that has had to leave `recent` unfinished.
  bool exactly_done = false;     ///< Nothing after `done` had finished when the GPU failed.
  std::vector<Wait> waits;       ///< The latest few.
  std::vector<Access> strays;    ///< The latest few pointers and operands that are in no known memory.
  uint64_t unseen_wait = 0;      ///< Its latest call that waits for something that cannot be followed.
  std::vector<Access> accesses;  ///< Those of its latest work, oldest first. Saved a line each.
  uint32_t first_access = 1;     ///< The number of the oldest.

  /// Until that wait is over, its work may be ordered after anything, even work that has not been submitted yet.
  bool has_unknown_order() const { return unseen_wait > done; }
  uint32_t newest_access() const { return first_access + static_cast<uint32_t>(accesses.size()) - 1; }
  /// Null if it has been forgotten.
  const Access* access(uint32_t number) const {
    return number - first_access < accesses.size() ? &accesses[number - first_access] : nullptr;
  }
  HIPSENTRY_LINE("state.stream", ("id", id), ("device", device), ("runtime", runtime), ("nonblocking", nonblocking),
                 ("last", last), ("done", done), ("after", after), ("null_seen", null_seen),
                 ("ahead_of_null", ahead_of_null), ("capture", capture), ("recent", recent), ("forgotten", forgotten),
                 ("exactly_done", exactly_done), ("waits", waits), ("strays", strays), ("unseen_wait", unseen_wait),
                 ("first_access", first_access))
};

struct AccessState {
  StreamId stream{};
  Access access;
  HIPSENTRY_LINE("state.access", ("stream", stream), ("access", access))
};

/// What holds for all streams.
struct CommonOrder {
  uint64_t latest = 0;   ///< The latest call on any stream.
  uint64_t settled = 0;  ///< Calls up to this one count as ordered before all later ones.
  HIPSENTRY_LINE("state.order", ("latest", latest), ("settled", settled))
};

/// A recorded event, or a callback that has not run yet, named by its call.
struct Marker {
  Handle handle{};
  bool callback = false;
  Clock clock;
  uint64_t capture = 0;
  HIPSENTRY_LINE("state.marker", ("handle", handle), ("callback", callback), ("clock", clock), ("capture", capture))
};

class Streams {
 public:
  /// A stream keeps up to about `most_accesses`. Past eight busy streams, they share eight times that.
  explicit Streams(size_t most_accesses) : most_accesses_(most_accesses) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  static StreamId id_of(const Caller& caller, Handle handle);
  /// Whose default stream this is, with thread 0 for the null stream. Nothing for a stream that the program made.
  static std::optional<Caller> owner_of_default(StreamId id);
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
  void note_work(Stream& stream, const Site& site, KernelId kernel = {}, uint32_t blocks = 0) const;
  /// Takes back the work of a call that has just failed.
  void drop_work(uint64_t seq);
  static void note_stray(Stream& stream, const Access& access);
  /// For the caller to fill in.
  Access& add_access(Stream& stream);
  bool has_accesses() const { return busy_ != 0; }

  void record_event(Handle event, const Stream& stream);
  /// The same, but the event also keeps the order that it had.
  void extend_event(Handle event, const Stream& stream);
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
  void note_progress(const StreamProgress& progress);

  bool is_done(Point point) const;
  /// Whether it is done, or taken to be.
  bool is_settled(Point point) const { return point.seq <= common_.settled || is_done(point); }
  bool is_ordered(Point point, const Stream& later) const;
  /// The latest call on `earlier` that new work on `later` is ordered after.
  uint64_t ordered_until(const Stream& earlier, const Stream& later) const;

  /// The stream's latest work that is not known to have finished, oldest first.
  static std::span<const Work> unfinished(const Stream& stream);
  /// Whether the stream's call `seq` is known to wait for another stream's unfinished work.
  bool is_waiting(const Stream& stream, uint64_t seq) const;

  void end_capture(uint64_t capture);

  const std::unordered_map<StreamId, Stream>& all() const { return streams_; }

  template <class Sink>
  void save(Sink& sink) const {
    sink(common_);
    for (const auto& [id, stream] : streams_) {
      sink(stream);
      for (const Access& access : stream.accesses) sink(AccessState{id, access});
    }
    for (const auto& [handle, marker] : events_) sink(marker);
    for (const auto& [handle, marker] : callbacks_) sink(marker);
  }
  void restore(Stream stream);
  void restore(Marker marker);
  void restore(const AccessState& saved);
  void restore(const CommonOrder& saved) { common_ = saved; }

 private:
  HIPSENTRY_RARE Stream& find_or_add(const Caller& caller, StreamId id, uint64_t seq);
  HIPSENTRY_RARE void order_with_null(Stream& stream);
  Clock position(const Stream& stream) const;
  Clock merged(const Clock& left, const Clock& right, StreamId without) const;
  void finish(const Clock& clock, uint64_t until);
  HIPSENTRY_FREQUENT void make_room_for_access(Stream& stream);
  HIPSENTRY_RARE void forget_accesses(Stream& stream, size_t count);

  Stream* latest_ = nullptr;  ///< The one that was found last.
  CommonOrder common_;
  size_t most_accesses_;
  size_t busy_ = 0;            ///< How many streams have accesses.
  std::vector<Access> spare_;  ///< Empty. It keeps its memory for the next stream that becomes busy.
  std::unordered_map<StreamId, Stream> streams_;
  std::unordered_map<Handle, Marker> events_;
  std::map<Handle, Marker> callbacks_;
  std::unordered_map<StreamId, std::vector<StreamId>> ahead_of_null_;  ///< By null stream.
};

}  // namespace hipsentry
