// What a run comes to: each process's findings and verdict, and one verdict for them all.
#pragma once

#include "tools/analysis/inputs.h"
#include "tools/analysis/memory_report.h"
#include "tools/diagnosis/setup.h"

namespace hipsentry {

struct Judgement {
  Verdict verdict = Verdict::kClean;
  std::string evidence;
};

struct ProcessReport {
  /// To keep a report of many ranks small, it may have only its summary, its open calls and the stacks that are named
  /// here.
  std::unique_ptr<Replay> replay;
  std::vector<Finding> findings;  ///< Errors first, each group in the order of their first occurrence.
  size_t suppressed = 0;
  Judgement judgement;
  bool is_running = false;
  std::optional<int64_t> end;  ///< As `run` saw it, in microseconds since 1970.
  bool ended_first = false;    ///< Of several that did not end well.
  MemoryReport memory;         ///< Only if it was asked for.

  /// In microseconds since 1970.
  int64_t time_of(const Site& site) const { return header().start + site.time / 1000; }
  const Header& header() const { return replay->trace.header; }
  const Model& model() const { return replay->checker.model(); }
  const Dictionary& dictionary() const { return replay->dictionary; }
  Setup setup() const { return {header(), model().summary}; }
  std::string name() const { return process_name(header()); }
  const Finding* first_error() const;
  bool has(Kind kind) const;
  /// "exited with 0", "the trace ends inside hipDeviceSynchronize".
  std::string ending() const;
  /// The calls that had begun and not returned, oldest first.
  std::vector<OpenCall> open_calls() const;
  /// The latest fatal signal, unless the process went on to succeed.
  const Crash* crash() const;
};

struct Report {
  std::vector<ProcessReport> processes;  ///< The one that failed first comes first.
  std::vector<RunRecord> runs;
  Judgement judgement;
  std::vector<std::string> problems;  ///< Damage to the input.
  std::vector<std::string> remarks;
  bool replayed = false;
  std::optional<uint64_t> until;

  /// Errors, then warnings, then notes; within each, in the order of the processes.
  void each_finding(const std::function<void(const ProcessReport&, const Finding&)>& visit) const;
  bool has_error() const;
  /// Whether there is a finding or a verdict that --fail-on's list names.
  bool fails(const std::vector<std::string>& fail_on) const;
  /// What was checked and what was not, a sentence each.
  std::vector<std::string> coverage() const;
  /// The command that would say more about a failure that is not explained. Empty if there is no such failure.
  std::string next_step() const;
};

struct ReportOptions {
  bool replay = false;  ///< Take the findings from the checker now, not from the live run.
  std::optional<uint64_t> until;
  std::vector<Suppression> suppressions;
  bool with_memory = false;
  /// Sees each process while it still has all of its stacks.
  std::function<void(Dictionary&)> visit_stacks;
};

/// Throws BadInput for a word that is no kind, severity or verdict.
void check_fail_on(const std::vector<std::string>& list);

Report make_report(Inputs& inputs, const ReportOptions& options);

}  // namespace hipsentry
