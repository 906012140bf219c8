// Writes one process's trace: rotating segments of events, and a findings file that never rotates.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "tracer/checks/checker.h"
#include "tracer/format/journal.h"

namespace hipsentry {

/// How many freed blocks a checkpoint can afford under this size limit.
size_t history_for(uint64_t max_trace);

/// Work that spares the writer a wait if another thread does it soon, and does no harm if it is done late or never.
using Chore = std::function<void()>;

/// When a file cannot be written, `complain` is told once and that part of the trace stops. Not thread-safe.
class TraceWriter {
 public:
  using Complaint = std::function<void(const std::string& problem)>;

  TraceWriter(const std::string& folder, Header header, uint64_t max_trace, const Dictionary& dictionary,
              Checker& checker, Complaint complain, std::function<void(Chore)> delegate = {});

  /// Call before the checker sees the record: a new segment's checkpoint must show the state before it.
  void write(const Site& site, const Caller& caller, const Event& event);
  template <Frequent E>
  void write(const Site& site, const Caller& caller, const E& event) {
    if (!segment_) [[unlikely]]
      return;
    const size_t length = segment_->write_at_once(site, caller, event);
    event_bytes_ += length;
    if (length == 0) [[unlikely]]
      write_slowly(site, caller, event);
  }
  void write(const Record& record) { write(record.site, record.caller, record.event); }

  /// Stores what the checker has just raised.
  void write_findings();
  void write_symbols(FrameId id);

  /// Cuts the blanks off the files' ends. Writing may go on.
  void trim();

  /// A task for any thread, which waits until all that has been written so far is on the disk.
  std::function<void()> sync_task();

 private:
  template <class Action>
  void guarded(std::optional<Journal>& journal, Action action);
  void open_segment(bool checkpoint);
  void rotate();
  template <class... Parts>
  size_t write_line(const Parts&... parts);
  template <class E>
  [[gnu::cold, gnu::noinline]] void write_slowly(const Site& site, const Caller& caller, const E& event) {
    write(site, caller, Event(event));
  }
  void complain_once(const std::string& problem);

  std::string stem_;
  Header header_;
  size_t file_capacity_;
  size_t most_segments_;
  const Dictionary& dictionary_;
  Checker& checker_;
  Complaint complain_;
  std::function<void(Chore)> delegate_;
  bool complained_ = false;

  std::optional<Journal> segment_;
  size_t event_bytes_ = 0;             ///< Since the last checkpoint.
  std::shared_ptr<FileSpace> closed_;  ///< The segment before, until a chore takes it along to be unmapped.
  std::deque<std::string> segment_paths_;
  uint64_t next_segment_ = 0;
  uint64_t synced_segments_ = 0;
  size_t checkpoint_bytes_ = 0;

  std::optional<Journal> findings_;
  std::vector<size_t> count_offsets_;  ///< Where each finding's count stands in the findings file.
};

}  // namespace hipsentry
