#include "tools/analysis/verdict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>

#include "tracer/base/text.h"

namespace hipsentry {
namespace {

const char* const kNothingFound = "no error was found in what was checked";

Judgement blame_refusal(const RefusedCall& refused) {
  return {Verdict::kRuntime,
          fmt::format("a valid {} was refused with {}", refused.site.api.text(), refused.error.text())};
}

/// A broken rule explains any fault after it, so the application's errors outweigh the rest.
std::optional<Judgement> judge_errors(const ProcessReport& process) {
  const Finding* worst = nullptr;
  for (const Finding& finding : process.findings) {
    if (finding.severity() == Severity::kError && (worst == nullptr || finding.blame < worst->blame)) worst = &finding;
  }
  if (worst == nullptr) return std::nullopt;
  // What follows from memory that is not as the program asked is not the program's doing.
  const std::optional<RefusedCall>& refused = process.model().summary.refused_call;
  if (refused && refused->site.seq < process.first_error()->site.seq && worst->kind == Kind::kVmmNoAccess)
    return blame_refusal(*refused);
  const Verdict verdict = std::min(worst->blame, Verdict::kUnknown);
  if (!worst->evidence.empty()) return Judgement{verdict, fmt::format("{}: {}", name_of(worst->kind), worst->evidence)};
  return Judgement{verdict,
                   fmt::format("{} in {} broke the API's rules", name_of(worst->kind), worst->site.api.text())};
}

/// A wrong target or a known bug explains a fault, but no broken rule.
std::optional<Judgement> judge_setup(const ProcessReport& process) {
  const Finding* cause = nullptr;
  for (const Finding& finding : process.findings) {
    const bool is_setup = finding.kind == Kind::kWrongTarget || finding.kind == Kind::kKnownBug;
    if (!is_setup && finding.severity() == Severity::kError && finding.kind != Kind::kGpuFault) return std::nullopt;
    if (is_setup && finding.blame == Verdict::kRuntime && cause == nullptr) cause = &finding;
  }
  if (cause == nullptr) return std::nullopt;
  return Judgement{Verdict::kRuntime, fmt::format("{}: {}", name_of(cause->kind), cause->message)};
}

/// A log has no exit, so its gravest finding is all there is to go on.
Judgement judge_log(const ProcessReport& process) {
  for (const Kind kind : {Kind::kHang, Kind::kOutOfMemory, Kind::kApiError}) {
    for (const Finding& finding : process.findings) {
      if (finding.kind == kind) return {Verdict::kUnknown, fmt::format("{}: {}", name_of(kind), finding.message)};
    }
  }
  return {Verdict::kUnknown, fmt::format("{}, but {}", kNothingFound, process.ending())};
}

}  // namespace

bool has_succeeded(const ProcessReport& process, const std::vector<RunRecord>& runs) {
  const auto succeeded = [&](const RunRecord& run) { return run.id == process.header().run && run.exit_code == 0; };
  // A program that ends well may have killed its workers, or expected them to fail. A crash has no such excuse.
  const bool is_excused = !process.is_running && process.crash() == nullptr;
  return process.model().summary.exit_status == 0 || (is_excused && std::any_of(runs.begin(), runs.end(), succeeded));
}

Judgement judge_process(const ProcessReport& process, const std::vector<RunRecord>& runs,
                        std::optional<uint64_t> until) {
  const bool has_failed = process.first_error() != nullptr || !has_succeeded(process, runs);
  if (auto by_setup = has_failed ? judge_setup(process) : std::nullopt) return *by_setup;
  if (auto by_errors = judge_errors(process)) return *by_errors;
  const Summary& summary = process.model().summary;
  const auto& unmet_request = summary.unmet_request;
  if (unmet_request && unmet_request->runtime_held && process.has(Kind::kDeferredRelease)) {
    return {Verdict::kRuntime,
            fmt::format("the calls were valid, but a {} of {} failed while the runtime held memory that had been freed",
                        unmet_request->site.api.text(), size_text(unmet_request->size))};
  }
  if (process.replay->damaged || process.replay->trace.segments.empty())
    return {Verdict::kUnknown, "part of the trace could not be read"};
  if (until && process.replay->events == 0)
    return {Verdict::kUnknown, fmt::format("no event up to {} is kept", *until)};
  if (until && summary.last.seq >= *until)
    return {Verdict::kClean, fmt::format("{}, up to event {}", kNothingFound, *until)};

  if (process.header().stopped) {
    return {Verdict::kUnknown,
            fmt::format("checking stopped after event {}, because the process had no memory left for hipsentry",
                        summary.last.seq)};
  }

  if (const std::optional<int32_t> error = process.header().write_error)
    return {Verdict::kUnknown,
            fmt::format("the trace stopped after event {}: {}", summary.last.seq, std::strerror(*error))};
  if (!has_failed) return {Verdict::kClean, kNothingFound};
  if (unmet_request) {
    return {Verdict::kUnknown, fmt::format("every call was valid, but a {} of {} ran out of memory, and then {}",
                                           unmet_request->site.api.text(), size_text(unmet_request->size),
                                           summary.exit_status ? "it " + process.ending() : process.ending())};
  }
  if (const auto& refused = summary.refused_call) return blame_refusal(*refused);
  if (summary.from_log) return judge_log(process);
  if (process.has(Kind::kMixedRuntimes)) {
    return {Verdict::kRuntime,
            fmt::format("every call was valid, but more than one HIP runtime was loaded; {}", process.ending())};
  }
  return {Verdict::kUnknown,
          fmt::format("{}, but {}{}", kNothingFound, summary.exit_status ? "it " : "", process.ending())};
}

namespace {

Judgement judge_processes(const Report& report, bool stopped_early) {
  const ProcessReport* worst = nullptr;
  for (const ProcessReport& process : report.processes) {
    // Once a rank has an error, how the others ended is its doing.
    const bool counts = process.first_error() != nullptr || !report.has_error();
    if (counts && (worst == nullptr || process.judgement.verdict < worst->judgement.verdict)) worst = &process;
  }
  if (worst != nullptr && worst->judgement.verdict != Verdict::kClean) {
    return {worst->judgement.verdict,
            fmt::format("in {}, {}{}", worst->name(), worst->ended_first ? "which was the first to end, " : "",
                        worst->judgement.evidence)};
  }
  if (!report.problems.empty()) return {Verdict::kUnknown, "not all of the run was seen: " + report.problems.front()};
  if (worst == nullptr) {
    for (const RunRecord& run : report.runs) {
      if (!run.obstacle.empty()) return {Verdict::kNotAttached, run.obstacle};
    }
    return {Verdict::kNotAttached,
            "no process called a HIP or HSA runtime. If one was meant to, check that it found a GPU and a GPU build of "
            "its framework, and that no launcher, container or sudo on the way drops LD_PRELOAD"};
  }
  for (const RunRecord& run : report.runs) {
    if (run.exit_code != 0 && !stopped_early)
      return {Verdict::kUnknown, fmt::format("{}, but {} {}", kNothingFound, run.program, run.ending())};
  }
  return worst->judgement;
}

}  // namespace

Judgement judge_run(const Report& report, bool stopped_early) {
  Judgement judgement = judge_processes(report, stopped_early);
  size_t warnings = 0;
  std::set<std::string_view> kinds;
  report.each_finding([&](const ProcessReport& process, const Finding& finding) {
    if (finding.severity() != Severity::kWarning || !process.header().logs.empty()) return;
    ++warnings;
    kinds.insert(name_of(finding.kind));
  });
  if (warnings > 0)
    judgement.evidence += fmt::format("; {}: {}", count_text(warnings, "warning"), fmt::join(kinds, ", "));
  return judgement;
}

}  // namespace hipsentry
