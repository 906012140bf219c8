// What a run comes to: each process's findings and verdict, and one verdict for them all.
#pragma once

#include "tools/analysis/inputs.h"

namespace hipsentry {

struct Judgement {
  Verdict verdict = Verdict::kClean;
  std::string evidence;
};

struct ProcessReport {
  std::unique_ptr<Replay> replay;
  std::vector<Finding> findings;  ///< Errors first, each group in the order of their first occurrence.
  size_t suppressed = 0;
  Judgement judgement;

  const Header& header() const { return replay->trace.header; }
  const Model& model() const { return replay->checker.model(); }
  const Dictionary& dictionary() const { return replay->dictionary; }
  std::string name() const { return process_name(header()); }
  const Finding* first_error() const;
  /// "exited with 0", "the trace ends inside hipDeviceSynchronize".
  std::string ending() const;
  /// The calls that had begun and not returned, oldest first.
  std::vector<OpenCall> open_calls() const;
};

struct Report {
  std::vector<ProcessReport> processes;  ///< The one that failed first comes first.
  std::vector<RunRecord> runs;
  Judgement judgement;
  std::vector<std::string> problems;  ///< Damage to the input.
  std::vector<std::string> remarks;
  bool replayed = false;

  /// Errors, then warnings, then notes; within each, in the order of the processes.
  void each_finding(const std::function<void(const ProcessReport&, const Finding&)>& visit) const;
  bool has_error() const;
  /// What was checked and what was not, a sentence each.
  std::vector<std::string> coverage() const;
};

struct ReportOptions {
  bool replay = false;  ///< Take the findings from the checker now, not from the live run.
  std::optional<uint64_t> until;
  std::vector<Suppression> suppressions;
};

Report make_report(Inputs& inputs, const ReportOptions& options);

}  // namespace hipsentry
