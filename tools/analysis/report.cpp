#include "tools/analysis/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>

#include "tools/analysis/completeness.h"
#include "tools/analysis/replaying.h"
#include "tools/analysis/verdict.h"
#include "tools/diagnosis/matching.h"
#include "tools/diagnosis/targets.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/report/suppressions.h"

namespace hipsentry {
namespace {

/// The findings file is the authority, but may lack what came after the disk filled up.
std::vector<Finding> merged(std::vector<Finding> stored, const std::deque<Finding>& replayed) {
  for (const Finding& finding : replayed) {
    const auto same = [&](const Finding& one) { return one.kind == finding.kind && one.key == finding.key; };
    if (std::none_of(stored.begin(), stored.end(), same)) stored.push_back(finding);
  }
  return stored;
}

/// These calls came after the finding was stored.
void relate_failed_calls(std::vector<Finding>& findings, const GpuFailure& failure) {
  for (Finding& finding : findings) {
    if (finding.kind != Kind::kGpuFault || finding.key != failure.key) continue;
    const bool is_first_call = finding.site.seq == failure.first_call.seq;
    const uint64_t later = failure.failed_calls - (is_first_call ? 1 : 0);
    if (later == 0) continue;
    const std::string text = fmt::format("{} failed with {}", count_text(later, "later call"), failure.error.text());
    if (is_first_call) {
      finding.relate("then", text);
    } else {
      finding.relate("then", fmt::format("{}, from this {} on", text, failure.first_call.api.text()),
                     failure.first_call.stack);
    }
  }
}

/// These findings come from the whole of a process's run, and from what is known today.
void diagnose_setup(ProcessReport& process, const Inputs& inputs) {
  const Summary& summary = process.model().summary;
  const auto is_error = [](const Finding& one) { return one.severity() == Severity::kError; };
  const bool has_error = std::any_of(process.findings.begin(), process.findings.end(), is_error);
  const bool ended_well = has_succeeded(process, inputs.runs);
  // Old runtimes abort at their start, and some crash in the first launch.
  const auto was_killed = [&](const RunRecord& run) {
    return run.id == process.header().run && (run.signal == SIGABRT || run.signal == SIGSEGV);
  };
  const bool died_at_start = !summary.exit_status && !has_error && summary.launches <= 1 &&
                             std::any_of(inputs.runs.begin(), inputs.runs.end(), was_killed);
  Setup setup = process.setup();
  diagnose_target(setup, process.findings, died_at_start);
  for (const Match& match : match_run(inputs.known_bugs, setup, process.findings, ended_well && !has_error))
    process.findings.push_back(finding_of(match));
}

std::vector<StackId> stacks_shown_of(const ProcessReport& process) {
  std::vector<StackId> all;
  for (const Finding& finding : process.findings) {
    for (const StackId stack : finding.stacks()) all.push_back(stack);
  }
  for (const OpenCall& call : process.open_calls()) all.push_back(call.site.stack);
  if (const Crash* crash = process.crash()) all.push_back(crash->site.stack);
  for (const SlowAllocation& slow : process.model().summary.slow_allocations) all.push_back(slow.site.stack);
  return all;
}

ProcessReport analyse(Replayed replayed, Inputs& inputs, const ReportOptions& options) {
  Symbolizer& symbolizer = inputs.symbolizer;
  ProcessReport process{.replay = std::move(replayed.replay)};
  Replay& replay = *process.replay;
  const Trace& trace = replay.trace;
  const bool can_replay = options.replay && !trace.segments.empty();
  if (options.replay && !can_replay)
    replay.problems.push_back(fmt::format("{} has no events; these are its stored findings", trace.findings_path));
  process.findings = merged(can_replay ? std::vector<Finding>{} : std::move(replayed.stored_findings),
                            replay.checker.findings().all());
  if (options.until && replay.events == 0 && can_replay) {
    replay.problems.push_back(
        fmt::format("nothing of {} was replayed: the events that are kept start after {}; --max-trace keeps more",
                    process.name(), *options.until));
    std::erase_if(process.findings, [&](const Finding& finding) { return finding.site.seq > *options.until; });
  }
  if (const auto& failure = process.model().summary.gpu_failure) relate_failed_calls(process.findings, *failure);
  process.is_running = !process.model().summary.exit_status && is_running(trace.header);
  diagnose_setup(process, inputs);

  for (const StackId stack : stacks_shown_of(process)) symbolizer.resolve(replay.dictionary, stack);
  if (options.with_memory) process.memory = memory_report_of(replay, symbolizer);
  if (options.visit_stacks) options.visit_stacks(replay.dictionary);
  for (const RunRecord& run : inputs.runs) {
    if (const auto seen = run.processes.find(trace.header.process); seen != run.processes.end())
      process.end = seen->second.end;
  }

  process.suppressed = std::erase_if(process.findings, [&](const Finding& finding) {
    return is_suppressed(finding, replay.dictionary, trace.header.suppressions) ||
           is_suppressed(finding, replay.dictionary, options.suppressions);
  });
  std::stable_sort(process.findings.begin(), process.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity() < b.severity(); });
  return process;
}

constexpr const char* kTryDeep = "to find the kernel and its argument, run: hipsentry run --deep -- YOUR COMMAND";

std::string next_step_after_log(const ProcessReport& process) {
  if (process.has(Kind::kGpuFault)) return kTryDeep;
  if (process.has(Kind::kOutOfMemory)) return "to see what holds the memory, run: hipsentry run -- YOUR COMMAND";
  if (process.has(Kind::kHang))
    return "to see where it hangs, run: hipsentry run --hang-timeout 60s -- YOUR COMMAND; for the machine's side: "
           "hipsentry doctor";
  return "to check the machine, run: hipsentry doctor";
}

/// Errors come before other failures, and the first to end has usually ended the others. Where `run` has not seen the
/// ends, one that has exited by itself comes first, and then one that fell silent outside any call.
auto failure_order(const ProcessReport& process) {
  const Summary& summary = process.model().summary;
  const Finding* error = process.first_error();
  const int stage = error != nullptr                               ? 0
                    : process.judgement.verdict == Verdict::kClean ? 5
                    : process.is_running                           ? 4
                    : process.end || summary.exit_status           ? 1
                    : process.open_calls().empty()                 ? 2
                                                                   : 3;
  const int64_t when = stage > 2          ? 0
                       : error != nullptr ? process.time_of(error->site)
                                          : process.end.value_or(process.time_of(summary.last));
  return std::tuple(stage, when, process.header().restart, process.header().rank, process.header().pid);
}

/// Puts a replay with only what a report shows in the whole one's place.
void forget_details(ProcessReport& process) {
  Replay& whole = *process.replay;
  auto kept = std::make_unique<Replay>(whole.trace);
  for (const StackId stack : stacks_shown_of(process)) {
    for (const FrameId frame : whole.dictionary.stacks[stack].frames) {
      kept->dictionary.frames.put(whole.dictionary.frames[frame]);
      kept->dictionary.modules.put(whole.dictionary.modules[whole.dictionary.frames[frame].module]);
    }
    kept->dictionary.stacks.put(whole.dictionary.stacks[stack]);
  }
  kept->checker.model().summary = std::move(whole.checker.model().summary);
  kept->checker.model().open_calls = std::move(whole.checker.model().open_calls);
  kept->problems = std::move(whole.problems);
  kept->damaged = whole.damaged;
  kept->events = whole.events;
  kept->first_seq = whole.first_seq;
  process.replay = std::move(kept);
}

}  // namespace

const Finding* ProcessReport::first_error() const {
  return !findings.empty() && findings.front().severity() == Severity::kError ? &findings.front() : nullptr;
}

bool ProcessReport::has(Kind kind) const {
  return std::any_of(findings.begin(), findings.end(), [&](const Finding& finding) { return finding.kind == kind; });
}

std::vector<OpenCall> ProcessReport::open_calls() const {
  std::vector<OpenCall> calls;
  for (const auto& [tid, call] : model().open_calls) calls.push_back(call);
  std::sort(calls.begin(), calls.end(), [](const OpenCall& a, const OpenCall& b) { return a.site.seq < b.site.seq; });
  return calls;
}

const Crash* ProcessReport::crash() const {
  const Summary& summary = model().summary;
  return summary.crash && summary.exit_status != 0 ? &*summary.crash : nullptr;
}

std::string ProcessReport::ending() const {
  const Summary& summary = model().summary;
  if (summary.exit_status) return fmt::format("exited with {}", *summary.exit_status);
  if (is_running) {
    const std::vector<OpenCall> calls = open_calls();
    return calls.empty() ? "it is still running"
                         : fmt::format("it is still running, inside {}", calls.front().site.api.text());
  }
  if (const Crash* last = crash(); last != nullptr && last->site.seq == summary.last.seq)
    return fmt::format("the trace ends with {}", last->signal.name.text());
  const char* source = header().logs.empty() ? "trace" : "log";
  if (const auto calls = open_calls(); !calls.empty())
    return fmt::format("the {} ends inside {}", source, calls.front().site.api.text());
  const std::string_view last = summary.last.api.text();
  return fmt::format("the {} ends without an exit{}{}", source, last.empty() ? "" : ", after ", last);
}

void Report::each_finding(const std::function<void(const ProcessReport&, const Finding&)>& visit) const {
  for (const Severity severity : {Severity::kError, Severity::kWarning, Severity::kNote}) {
    for (const ProcessReport& process : processes) {
      for (const Finding& finding : process.findings) {
        if (finding.severity() == severity) visit(process, finding);
      }
    }
  }
}

bool Report::has_error() const {
  return std::any_of(processes.begin(), processes.end(),
                     [](const ProcessReport& process) { return process.first_error() != nullptr; });
}

bool Report::fails(const std::vector<std::string>& fail_on) const {
  bool is_named = std::count(fail_on.begin(), fail_on.end(), name_of(judgement.verdict)) != 0;
  each_finding(
      [&](const ProcessReport& /*process*/, const Finding& finding) { is_named |= finding.is_named_in(fail_on); });
  return is_named;
}

void check_fail_on(const std::vector<std::string>& list) {
  std::vector<std::string_view> words = {"error", "warning", "note", "not-attached", "unknown"};
  for (const std::string_view kind : enum_names(Kind{})) words.push_back(kind);
  for (const std::string& word : list) {
    if (!is_one_of(word, words))
      throw BadInput(fmt::format("--fail-on: '{}' is not one of {}", word, fmt::join(words, ", ")));
  }
}

std::string Report::next_step() const {
  for (const ProcessReport& process : processes) {
    if (process.model().summary.from_log && judgement.verdict != Verdict::kRuntime) return next_step_after_log(process);
    const Finding* first = process.first_error();
    const Summary& summary = process.model().summary;
    if (first == nullptr || first->kind != Kind::kGpuFault || summary.mode.deep ||
        judgement.verdict == Verdict::kRuntime)
      continue;
    if (first->blame == Verdict::kUnknown || (first->blame == Verdict::kApplication && first->use == StackId{}))
      return kTryDeep;
  }
  return "";
}

Report make_report(Inputs& inputs, const ReportOptions& options) {
  Report report{.runs = inputs.runs,
                .problems = inputs.problems,
                .remarks = inputs.remarks,
                .replayed = options.replay,
                .until = options.until};
  constexpr size_t kMostWhole = 4;
  size_t whole = 0;
  const ReplayOptions reading{.until = options.until.value_or(UINT64_MAX), .newest_checkpoint = !options.replay};
  replay_each(inputs.traces, reading, [&](Replayed replayed) {
    ProcessReport& process = report.processes.emplace_back(analyse(std::move(replayed), inputs, options));
    process.judgement = judge_process(process, report.runs, options.until);
    // The HTML export draws the blocks near an error, so the first few processes with one keep their model.
    if (process.first_error() == nullptr || ++whole > kMostWhole) forget_details(process);
  });
  if (!inputs.selection.all_runs) leave_out_earlier_launches(report);
  note_what_is_missing(report, inputs);
  std::stable_sort(report.processes.begin(), report.processes.end(),
                   [](const ProcessReport& a, const ProcessReport& b) { return failure_order(a) < failure_order(b); });
  const auto has_failed = [](const ProcessReport& process) {
    return process.end && process.judgement.verdict != Verdict::kClean;
  };
  if (!report.has_error() && std::count_if(report.processes.begin(), report.processes.end(), has_failed) > 1)
    report.processes.front().ended_first = has_failed(report.processes.front());
  for (const std::string& path : inputs.symbolizer.rebuilt()) {
    report.remarks.push_back(fmt::format("{} has changed since the run, so its frames have no lines", path));
  }
  const auto from_log = [](const ProcessReport& process) { return !process.header().logs.empty(); };
  if (std::any_of(report.processes.begin(), report.processes.end(), from_log)) {
    report.remarks.emplace_back(
        "a log shows only part of what happened. For stacks and kernel arguments, run: hipsentry run -- YOUR COMMAND");
  }
  const auto reached_until = [&](const ProcessReport& process) {
    return options.until && process.model().summary.last.seq >= *options.until;
  };
  report.judgement = judge_run(report, std::any_of(report.processes.begin(), report.processes.end(), reached_until));
  return report;
}

}  // namespace hipsentry
