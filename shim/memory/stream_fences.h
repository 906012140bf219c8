// Learns, from events of the shim's own, until when the other streams have finished all their work.
//
// The model's order will not do for this. Where it is unsure it assumes more order, which is right for a report and
// would corrupt memory here.
#pragma once

#include <atomic>
#include <mutex>

#include "shim/gpu/gpu_runtime.h"
#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class StreamFences {
 public:
  StreamFences(bool is_on, const GpuRuntime& gpu) : is_on_(is_on), gpu_(gpu) {}

  /// All work that streams other than `own` had been given before the call with this number has finished. With
  /// `advance`, it asks the runtime, and sets things up for a later answer to be better.
  uint64_t finished_before(const EventLog& log, StreamId own, bool advance);

  /// Waits for the current device, and takes note. False if that cannot be done now.
  bool wait_for_device(const EventLog& log);

  /// Makes one stream wait for all the work that another has now.
  void order(const EventLog& log, StreamId first, Handle second);
  /// Also true for a stream that has been destroyed.
  bool is_idle(const EventLog& log, StreamId stream);

  /// While the result lives, no stream is touched from here. Hold it to destroy one, or to begin a capture.
  std::unique_lock<std::timed_mutex> keep_out();
  /// Call before a stream's destruction is recorded. Its work must not outlast what is known of it.
  void before_destroying(Handle stream) const;
  /// Call before a reset, which ends the events.
  void forget_device(int32_t device);

  /// How many calls are between the record of their work and its submission.
  std::atomic<int> submitting = 0;

 private:
  /// What the model had at one moment.
  struct Snapshot {
    struct Entry {
      StreamId id;
      int32_t device;
      uint64_t last;
      bool reachable;
    };
    uint64_t now = 0;
    std::vector<Entry> streams;
  };

  struct Known {
    int32_t device = 0;
    uint64_t clear_before = 0;  ///< As `finished_before`, for this one stream.
    uint64_t finished = 0;      ///< The stream's calls up to this one.
    /// Once it has happened, those two become these.
    std::optional<Handle> event;
    uint64_t next_clear_before = 0;
    uint64_t next_finished = 0;
    uint64_t next_progress = 0;
  };

  Snapshot take_snapshot(const EventLog& log) const;
  std::optional<Handle> record_behind(const EventLog& log, const Snapshot::Entry& stream) const;
  void advance(const EventLog& log, const Snapshot::Entry& stream, uint64_t now, Known& known) const;

  void forget_ended(const Snapshot& snapshot);

  const bool is_on_;
  const GpuRuntime& gpu_;
  std::timed_mutex mutex_;  ///< It is held across calls of the runtime, so no wait for it is endless.
  std::map<StreamId, Known> known_;
  std::atomic<uint64_t> last_look_ = 0;
  std::atomic<bool> in_use_ = false;
};

}  // namespace hipsentry
