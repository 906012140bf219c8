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
  /// Throws BadInput if the paths hold neither a trace nor the record of a run.
  explicit Inputs(const std::vector<std::string>& paths, const Selection& selection = {});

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
  void select(const Selection& selection);
};

/// "rank 0", "pid 1234", or for an imported log without either, "log".
std::string process_name(const Header& header);

}  // namespace hipsentry
