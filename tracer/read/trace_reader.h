// Runs a trace through the checker.
#pragma once

#include <functional>
#include <memory>

#include "tracer/checks/checker.h"
#include "tracer/read/trace_files.h"

namespace hipsentry {

class LineReader;

struct ReplayOptions {
  uint64_t until = UINT64_MAX;
  /// Start at the newest checkpoint, not the oldest. The findings and the final state are the same.
  bool newest_checkpoint = false;
  /// Sees each record after the checker has.
  std::function<void(const Record& record)> observe;
  /// Told how many more bytes of the files have been read.
  std::function<void(uint64_t bytes)> progress;
};

/// The files that a replay of the trace reads.
std::vector<Trace::Segment> segments_to_read(const Trace& trace, bool newest_checkpoint);

/// A trace being read. Damage ends the reading and adds a problem that names the file and the line.
class Replay {
 public:
  explicit Replay(const Trace& trace);

  void run(const ReplayOptions& options);
  /// Reads one file's lines. False if the replay should stop there.
  bool read(LineReader& lines, const std::string& path, const ReplayOptions& options);

  /// Reads the findings that the live run stored, and the symbols that it resolved.
  std::vector<Finding> read_stored_findings();

  Trace trace;
  Dictionary dictionary;
  Checker checker;
  std::vector<std::string> problems;
  bool damaged = false;
  uint64_t events = 0;
  uint64_t first_seq = 0;

 private:
  template <class Sink>
  bool read_lines(LineReader& lines, const std::string& path, Sink sink);
  template <class Read>
  bool with_file(const std::string& path, Read read);
};

}  // namespace hipsentry
