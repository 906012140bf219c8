#include "tools/analysis/report.h"

#include <fmt/format.h>

#include <cmath>

#include "tools/analysis/verdict.h"
#include "tracer/report/suppressions.h"
#include "tracer/text.h"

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

ProcessReport analyse(const Trace& trace, Symbolizer& symbolizer, const ReportOptions& options) {
  ProcessReport process{.replay = std::make_unique<Replay>(trace)};
  Replay& replay = *process.replay;
  std::vector<Finding> stored = replay.read_stored_findings();
  Inputs::run(replay, {.until = options.until.value_or(UINT64_MAX), .newest_checkpoint = !options.replay});
  const bool can_replay = options.replay && !trace.segments.empty();
  if (options.replay && !can_replay)
    replay.problems.push_back(fmt::format("{} has no events; these are its stored findings", trace.findings_path));
  process.findings = merged(can_replay ? std::vector<Finding>{} : std::move(stored), replay.checker.findings().all());
  if (const auto& failure = process.model().summary.gpu_failure) relate_failed_calls(process.findings, *failure);

  for (const Finding& finding : process.findings) {
    for (const StackId stack : finding.stacks()) symbolizer.resolve(replay.dictionary, stack);
  }
  for (const OpenCall& call : process.open_calls()) symbolizer.resolve(replay.dictionary, call.site.stack);
  for (const SlowAllocation& slow : process.model().summary.slow_allocations)
    symbolizer.resolve(replay.dictionary, slow.site.stack);

  process.suppressed = std::erase_if(process.findings, [&](const Finding& finding) {
    return is_suppressed(finding, replay.dictionary, trace.header.suppressions) ||
           is_suppressed(finding, replay.dictionary, options.suppressions);
  });
  std::stable_sort(process.findings.begin(), process.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity() < b.severity(); });
  return process;
}

/// Errors come before other failures, and a process that was killed was usually killed because of another.
auto failure_order(const ProcessReport& process) {
  const Summary& summary = process.model().summary;
  const Finding* error = process.first_error();
  const int stage = error != nullptr                               ? 0
                    : process.judgement.verdict == Verdict::kClean ? 3
                    : summary.exit_status                          ? 1
                                                                   : 2;
  const int64_t when =
      stage > 1 ? 0 : process.header().start + (error != nullptr ? error->site.time : summary.last.time) / 1000;
  return std::tuple(stage, when, process.header().restart, process.header().rank, process.header().pid);
}

}  // namespace

const Finding* ProcessReport::first_error() const {
  return !findings.empty() && findings.front().severity() == Severity::kError ? &findings.front() : nullptr;
}

std::vector<OpenCall> ProcessReport::open_calls() const {
  std::vector<OpenCall> calls;
  for (const auto& [tid, call] : model().open_calls) calls.push_back(call);
  std::sort(calls.begin(), calls.end(), [](const OpenCall& a, const OpenCall& b) { return a.site.seq < b.site.seq; });
  return calls;
}

std::string ProcessReport::ending() const {
  const Summary& summary = model().summary;
  if (summary.exit_status) return fmt::format("exited with {}", *summary.exit_status);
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

std::vector<std::string> Report::coverage() const {
  if (processes.empty()) return {};
  Summary all;
  for (const ProcessReport& process : processes) {
    const Summary& one = process.model().summary;
    all.api_calls += one.api_calls;
    all.driver_allocations += one.driver_allocations;
    all.launches += one.launches;
    all.opaque_launches += one.opaque_launches;
    all.tensors += one.tensors;
    all.reuses += one.reuses;
    all.doubtful_ends += one.doubtful_ends;
  }
  std::vector<std::string> lines;
  if (all.api_calls == 0) {
    lines.push_back(fmt::format("No HIP call was seen, so no call was checked; {} at the HSA level were recorded.",
                                count_text(all.driver_allocations, "allocation")));
  } else if (all.launches == 0) {
    lines.push_back(fmt::format("Checked {}, none of them a kernel launch.", count_text(all.api_calls, "call")));
  } else {
    const uint64_t decoded = all.launches - std::min(all.launches, all.opaque_launches);
    // Rounded down, so that 100% means all.
    lines.push_back(
        fmt::format("Checked {}. Kernel arguments were decoded for {} of {} ({:g}%).",
                    count_text(all.api_calls, "call"), decoded, count_text(all.launches, "launch"),
                    std::floor(1000.0 * static_cast<double>(decoded) / static_cast<double>(all.launches)) / 10));
  }
  lines.push_back(all.tensors > 0
                      ? fmt::format("Tensors were visible: {} inside their segments.", all.tensors)
                      : "Tensors were not visible, so misuse inside a caching allocator's segments was not checked.");
  if (all.reuses > 0) {
    lines.push_back(
        fmt::format("Freed addresses were handed out again by {}, so a stale pointer to those looked valid. "
                    "--hold-memory and --hold-addresses say how much is kept from reuse on ROCm.",
                    count_text(all.reuses, "allocation")));
  }
  if (all.doubtful_ends > 0) {
    lines.push_back(
        fmt::format("Not judged: {} that may be the end of one block, or a wrong use of the next. "
                    "--redzone 64 keeps blocks apart, except in pools.",
                    count_text(all.doubtful_ends, "kernel argument")));
  }
  lines.emplace_back("Accesses inside a kernel are not seen unless they fault.");
  return lines;
}

Report make_report(Inputs& inputs, const ReportOptions& options) {
  Report report{
      .runs = inputs.runs, .problems = inputs.problems, .remarks = inputs.remarks, .replayed = options.replay};
  for (const Trace& trace : inputs.traces) {
    ProcessReport& process = report.processes.emplace_back(analyse(trace, inputs.symbolizer, options));
    process.judgement = judge_process(process, report.runs, options.until);
    report.problems.insert(report.problems.end(), process.replay->problems.begin(), process.replay->problems.end());
  }
  std::stable_sort(report.processes.begin(), report.processes.end(),
                   [](const ProcessReport& a, const ProcessReport& b) { return failure_order(a) < failure_order(b); });
  for (const std::string& path : inputs.symbolizer.rebuilt()) {
    report.remarks.push_back(fmt::format("{} has changed since the run, so its frames have no lines", path));
  }
  const auto from_log = [](const ProcessReport& process) { return !process.header().logs.empty(); };
  if (std::any_of(report.processes.begin(), report.processes.end(), from_log)) {
    report.remarks.emplace_back(
        "a log shows only part of what happened. For stacks and kernel arguments, run: hipsentry run -- YOUR COMMAND");
  }
  report.judgement = judge_run(report, options.until.has_value());
  return report;
}

}  // namespace hipsentry
