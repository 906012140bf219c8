// The traces that a command line names.
#pragma once

#include "tools/analysis/run_record.h"
#include "tools/analysis/symbolizer.h"
#include "tracer/format/trace_reader.h"

namespace hipsentry {

struct Selection {
  bool all_runs = false;
  std::string only_run;  ///< If not empty, the id of the one run to take.
};

class Inputs {
 public:
  /// Files that are not part of a trace are imported as logs. Throws BadInput if the paths hold nothing to read.
  explicit Inputs(const std::vector<std::string>& given, const Selection& selection = {});

  /// A replay that has the symbols which the live run stored, and has not started.
  static std::unique_ptr<Replay> open(const Trace& trace);

  /// Runs the replay, showing progress.
  static void run(Replay& replay, ReplayOptions options);

  std::vector<Trace> traces;
  std::vector<RunRecord> runs;
  std::vector<std::string> problems;
  std::vector<std::string> remarks;
  Symbolizer symbolizer;

 private:
  std::vector<std::string> with_logs_imported(const std::vector<std::string>& paths);
  void select(const Selection& selection);

  std::shared_ptr<std::string> imported_;  ///< A temporary folder, removed with this object.
};

/// "rank 0", "pid 1234", or for an imported log without either, "log".
std::string process_name(const Header& header);

}  // namespace hipsentry
