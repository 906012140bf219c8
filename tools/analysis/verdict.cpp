#include "tools/analysis/verdict.h"

#include <fmt/format.h>

#include "tracer/text.h"

namespace hipsentry {
namespace {

const char* const kNothingFound = "no error was found in what was checked";

/// A broken rule explains any fault after it, so the application's errors outweigh the rest.
std::optional<Judgement> judge_errors(const ProcessReport& process) {
  const Finding* worst = nullptr;
  for (const Finding& finding : process.findings) {
    if (finding.severity() == Severity::kError && (worst == nullptr || finding.blame < worst->blame)) worst = &finding;
  }
  if (worst == nullptr) return std::nullopt;
  const Verdict verdict = std::min(worst->blame, Verdict::kUnknown);
  if (!worst->evidence.empty()) return Judgement{verdict, fmt::format("{}: {}", name_of(worst->kind), worst->evidence)};
  return Judgement{verdict,
                   fmt::format("{} in {} broke the API's rules", name_of(worst->kind), worst->site.api.text())};
}

bool has(const ProcessReport& process, Kind kind) {
  return std::any_of(process.findings.begin(), process.findings.end(),
                     [&](const Finding& finding) { return finding.kind == kind; });
}

}  // namespace

Judgement judge_process(const ProcessReport& process, const std::vector<RunRecord>& runs,
                        std::optional<uint64_t> until) {
  if (auto by_errors = judge_errors(process)) return *by_errors;
  const Summary& summary = process.model().summary;
  const auto& starved = summary.starved;
  if (starved && starved->runtime_held && has(process, Kind::kDeferredRelease)) {
    return {Verdict::kRuntime,
            fmt::format("the calls were valid, but a {} of {} failed while the runtime held memory that had been freed",
                        starved->site.api.text(), size_text(starved->size))};
  }
  if (process.replay->damaged || process.replay->trace.segments.empty())
    return {Verdict::kUnknown, "part of the trace could not be read"};
  if (until && summary.last.seq >= *until)
    return {Verdict::kClean, fmt::format("{}, up to event {}", kNothingFound, *until)};

  // A command that succeeds may have ended its own workers.
  const auto succeeded = [&](const RunRecord& run) { return run.id == process.header().run && run.exit_code == 0; };
  if (summary.exit_status == 0 || std::any_of(runs.begin(), runs.end(), succeeded))
    return {Verdict::kClean, kNothingFound};
  if (starved) {
    return {Verdict::kUnknown,
            fmt::format("every call was valid, but a {} of {} ran out of memory, and then {}", starved->site.api.text(),
                        size_text(starved->size), summary.exit_status ? "it " + process.ending() : process.ending())};
  }
  if (has(process, Kind::kMixedRuntimes)) {
    return {Verdict::kRuntime,
            fmt::format("every call was valid, but more than one HIP runtime was loaded; {}", process.ending())};
  }
  return {Verdict::kUnknown,
          fmt::format("{}, but {}{}", kNothingFound, summary.exit_status ? "it " : "", process.ending())};
}

Judgement judge_run(const Report& report, bool stopped_early) {
  const ProcessReport* worst = nullptr;
  for (const ProcessReport& process : report.processes) {
    // Once a rank has an error, how the others ended is its doing.
    const bool counts = process.first_error() != nullptr || !report.has_error();
    if (counts && (worst == nullptr || process.judgement.verdict < worst->judgement.verdict)) worst = &process;
  }
  if (worst != nullptr && worst->judgement.verdict != Verdict::kClean) {
    return {worst->judgement.verdict, fmt::format("in {}, {}", worst->name(), worst->judgement.evidence)};
  }
  if (!report.problems.empty()) return {Verdict::kUnknown, "part of the input could not be read"};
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

}  // namespace hipsentry
