// The traces that a command line names.
#pragma once

#include "tools/analysis/run_record.h"
#include "tools/analysis/symbolizer.h"
#include "tools/diagnosis/known_bugs.h"
#include "tracer/read/trace_reader.h"

namespace hipsentry {

struct Selection {
  bool all_runs = false;
  std::string only_run;    ///< If not empty, the id of the one run to take.
  std::string known_bugs;  ///< If not empty, a file with more of them.
  std::optional<int32_t> rank;
};

class Inputs {
 public:
  /// Archives are unpacked, and files that are not part of a trace are imported as logs. Throws BadInput if the paths
  /// hold nothing to read.
  explicit Inputs(const std::vector<std::string>& given, const Selection& chosen = {});

  const Selection selection;
  bool has_whole_runs = false;  ///< The user has not picked single processes.
  std::vector<Trace> traces;
  std::vector<RunRecord> runs;
  std::vector<std::string> problems;
  std::vector<std::string> remarks;
  std::vector<KnownBug> known_bugs;
  Symbolizer symbolizer;

 private:
  std::vector<std::string> with_logs_imported(const std::vector<std::string>& paths);
  /// Sorts the archive's folders and files into the two lists. False if the file is no archive.
  bool unpack(const std::string& path, std::vector<std::string>& kept, std::vector<std::string>& logs);
  std::filesystem::path scratch_folder();
  void select();

  std::shared_ptr<std::string> scratch_;  ///< A temporary folder, removed with this object.
  size_t archives_ = 0;
};

/// "rank 0", "pid 1234", or for an imported log without either, "log".
std::string process_name(const Header& header);

}  // namespace hipsentry
