// Writes one process's trace: rotating segments of events, and a findings file that never rotates.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <system_error>

#include "tracer/checks/checker.h"
#include "tracer/write/trace_file.h"

namespace hipsentry {

/// How many freed blocks a checkpoint can afford under this size limit.
size_t history_for(uint64_t max_trace);

/// Work for another thread. Done soon, it spares the writer a wait; done late or never, it does no harm.
using BackgroundTask = std::function<void()>;

/// When a file cannot be written, `complain` is told once and that part of the trace stops. Not thread-safe.
class TraceWriter {
 public:
  using Complaint = std::function<void(const std::string& problem)>;

  TraceWriter(const std::string& folder, Header header, uint64_t max_trace, const Dictionary& dictionary,
              Checker& checker, Complaint complain, std::function<void(BackgroundTask)> delegate = {});

  /// Call before the checker sees the record: a new segment's checkpoint must show the state before it.
  void write(const Site& site, const Caller& caller, const Event& event);
  template <Frequent E>
  void write(const Site& site, const Caller& caller, const E& event) {
    if (!segment_) return;
    const size_t length = may_end_early_ ? 0 : segment_->write_at_once(site, caller, event);
    event_bytes_ += length;
    if (length == 0) write_slowly(site, caller, event);
  }
  void write(const Record& record) { write(record.site, record.caller, record.event); }

  /// Stores what the checker has just raised.
  void write_findings();
  void write_symbols(FrameId id);
  /// Notes that the checks end here, though the program goes on. It allocates nothing.
  void mark_stopped();

  /// Cuts the blanks off the files' ends. Writing may go on.
  void trim();

  /// A task for any thread, which waits until all that has been written so far is on the disk.
  std::function<void()> sync_task();

 private:
  template <class Action>
  void guarded(std::optional<TraceFile>& file, Action action);
  void open_segment(bool checkpoint);
  void rotate();
  bool is_good_moment_for_checkpoint(const Site& site, const Event& event);
  template <class... Parts>
  size_t write_line(const Parts&... parts);
  template <class E>
  HIPSENTRY_RARE void write_slowly(const Site& site, const Caller& caller, const E& event) {
    write(site, caller, Event(event));
  }
  void note_failure(const std::system_error& problem);
  void rewrite_header_end();

  std::string stem_;
  Header header_;
  size_t file_capacity_;
  size_t most_segments_;
  const Dictionary& dictionary_;
  Checker& checker_;
  Complaint complain_;
  std::function<void(BackgroundTask)> delegate_;
  bool is_stopped_ = false;
  int write_error_ = 0;

  std::optional<TraceFile> segment_;
  bool may_end_early_ = false;         ///< Before the next event, if the last one has left no work unfinished.
  size_t event_bytes_ = 0;             ///< Since the last checkpoint.
  std::shared_ptr<FileSpace> closed_;  ///< The segment before, until a task takes it along to be unmapped.
  std::deque<std::string> segment_paths_;
  uint64_t next_segment_ = 0;
  uint64_t synced_segments_ = 0;
  size_t checkpoint_bytes_ = 0;

  std::optional<TraceFile> findings_;
  size_t header_end_offset_ = 0;       ///< Where its header has room for the last two fields.
  std::vector<size_t> count_offsets_;  ///< Where each finding's count stands in the findings file.
};

}  // namespace hipsentry
