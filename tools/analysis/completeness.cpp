#include "tools/analysis/completeness.h"

#include <fmt/format.h>

#include <cstring>

#include "tools/render/folding.h"
#include "tracer/base/text.h"
#include "tracer/system/launchers.h"
#include "tracer/system/settings.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// All that one preloaded command has started.
struct Launched {
  int64_t start = INT64_MAX;
  int64_t end = 0;
  bool has_error = false;
  std::set<std::tuple<std::string, std::string, std::string, std::optional<int32_t>>>
      programs;  ///< With their folders.

  bool is_repeated_by(const Launched& other) const {
    return other.start > end &&
           std::any_of(programs.begin(), programs.end(), [&](const auto& one) { return other.programs.contains(one); });
  }
};

/// A count or a rank from a process's environment. Nothing if it is not set.
std::optional<int32_t> rank_number(const Setup& setup, const char* variable) {
  constexpr uint64_t kMostRanks = 1 << 20;
  const std::vector<std::string> values = setup.values_of(variable);
  const std::optional<uint64_t> number = leading_number(values.empty() ? "" : values.front());
  return number ? std::optional(static_cast<int32_t>(std::min(*number, kMostRanks))) : std::nullopt;
}

/// The processes that have a rank and were recorded, not read from a log.
struct Job {
  explicit Job(const Report& report) {
    for (const ProcessReport& process : report.processes) {
      if (!process.header().rank || !process.header().logs.empty()) continue;
      members.emplace_back(*process.header().rank, process.setup());
      ranks.insert(*process.header().rank);
    }
  }

  std::vector<int32_t> missing_among(int32_t first, int32_t count) const {
    std::vector<int32_t> missing;
    for (int32_t rank = std::max(first, 0); rank < first + count; ++rank) {
      if (!ranks.contains(rank)) missing.push_back(rank);
    }
    return missing;
  }

  std::vector<std::pair<int32_t, Setup>> members;
  std::set<int32_t> ranks;
};

/// `run` sees only its own machine's ranks.
std::vector<int32_t> missing_torch_ranks(const Job& job, bool only_local) {
  // Under `srun hipsentry run`, each run has one of the machine's ranks.
  if (only_local && job.ranks.size() == 1 && std::getenv("RANK") != nullptr) return {};
  int32_t first = 0;
  int32_t count = 0;
  for (const auto& [rank, setup] : job.members) {
    const auto number = [&setup = setup](const char* variable) { return rank_number(setup, variable).value_or(0); };
    count = std::max(count, number(only_local ? "LOCAL_WORLD_SIZE" : "WORLD_SIZE"));
    if (only_local) first = std::min(number("RANK"), rank) - number("LOCAL_RANK");
  }
  return job.missing_among(first, count);
}

/// The ranks of an MPI or Slurm job that have no trace.
std::vector<int32_t> missing_mpi_ranks(const Job& job, bool is_for_run) {
  int32_t count = 0;
  for (const auto& [rank, setup] : job.members) {
    const auto gave_rank = [&setup = setup](const Launcher& one) { return rank_number(setup, one.rank).has_value(); };
    const auto* launcher = std::find_if(kLaunchers.begin(), kLaunchers.end(), gave_rank);
    if (launcher == kLaunchers.end() || launcher->rank == std::string_view("RANK")) continue;
    // Under `mpirun hipsentry run`, each run has one rank.
    if (is_for_run && std::getenv(launcher->rank_count) != nullptr) continue;
    count = std::max(count, rank_number(setup, launcher->rank_count).value_or(0));
  }
  return job.missing_among(0, count);
}

/// Every rank of a PyTorch job uses a GPU. One of an MPI job need not, so its absence leaves the verdict alone.
void note_missing_ranks(Report& report, const Inputs& inputs) {
  const Job job(report);
  const bool is_for_run = !inputs.selection.only_run.empty();
  if (const auto missing = missing_torch_ranks(job, is_for_run); !missing.empty()) {
    (inputs.has_whole_runs ? report.problems : report.remarks)
        .push_back(fmt::format("there is no trace of {}", ranks_text(missing)));
  } else if (const auto others = missing_mpi_ranks(job, is_for_run); !others.empty()) {
    report.remarks.push_back(
        fmt::format("there is no trace of {}, which made no GPU call or ran without hipsentry", ranks_text(others)));
  }
}

void note_deleted_files(Report& report, const RunRecord& run, bool expects_all) {
  for (const auto& [name, recorded] : run.processes) {
    const auto is_it = [&name = name](const ProcessReport& process) { return process.header().process == name; };
    const auto process = std::find_if(report.processes.begin(), report.processes.end(), is_it);
    if (process == report.processes.end()) {
      if (expects_all) report.problems.push_back(fmt::format("the run wrote the trace {}, whose files are gone", name));
    } else if (process->model().summary.last.seq < std::min(recorded.events, report.until.value_or(UINT64_MAX)) &&
               !process->replay->damaged) {
      report.problems.push_back(fmt::format("{} had {}, and the files of the last are gone", process->name(),
                                            count_text(recorded.events, "event")));
    }
  }
}

/// One that has other runs beside it would otherwise pass for clean.
void note_unseen_runs(Report& report) {
  for (const RunRecord& run : report.runs) {
    const auto is_of_run = [&](const ProcessReport& process) { return process.header().run == run.id; };
    if (run.processes.empty() && std::none_of(report.processes.begin(), report.processes.end(), is_of_run))
      report.problems.push_back(fmt::format("no GPU call was seen in the run of {} on {}", run.program, run.host));
  }
}

}  // namespace

bool is_running(const Header& header) {
  return header.pid != 0 && header.host == host_name() &&
         has_in_file(fmt::format("/proc/{}/maps", header.pid), "/" + header.process + ".");
}

void leave_out_earlier_launches(Report& report) {
  const auto id_of = [](const ProcessReport& process) {
    return process.header().launch.empty() ? "" : process.header().host + process.header().launch;
  };
  std::map<std::string, Launched> launches;
  for (const ProcessReport& process : report.processes) {
    const Header& header = process.header();
    Launched& launch = launches[id_of(process)];
    launch.start = std::min(launch.start, header.start);
    launch.end = std::max(launch.end, process.is_running ? INT64_MAX : process.time_of(process.model().summary.last));
    launch.has_error |= process.first_error() != nullptr;
    launch.programs.emplace(std::filesystem::path(process.replay->trace.findings_path).parent_path(),
                            base_name(header.program), header.script, header.rank);
  }
  launches.erase("");
  std::set<std::string> earlier;
  size_t with_errors = 0;
  for (const auto& [id, launch] : launches) {
    const auto repeats = [&launch = launch](const auto& other) { return launch.is_repeated_by(other.second); };
    if (std::none_of(launches.begin(), launches.end(), repeats)) continue;
    earlier.insert(id);
    with_errors += launch.has_error ? 1 : 0;
  }
  if (earlier.empty()) return;
  std::erase_if(report.processes, [&](const ProcessReport& process) { return earlier.contains(id_of(process)); });
  report.remarks.push_back(fmt::format("{} of the same program left out{}; --all-runs includes them",
                                       count_text(earlier.size(), "earlier run"),
                                       with_errors > 0 ? fmt::format(", {} with errors", with_errors) : ""));
}

void note_what_is_missing(Report& report, const Inputs& inputs) {
  size_t unfinished = 0;
  for (const ProcessReport& process : report.processes) {
    const Header& header = process.header();
    report.problems.insert(report.problems.end(), process.replay->problems.begin(), process.replay->problems.end());
    if (process.judgement.verdict == Verdict::kClean && process.model().summary.exit_status != 0 && !report.until)
      ++unfinished;
    if (header.stopped)
      report.problems.push_back(
          fmt::format("checking stopped in {}, which had no memory left for hipsentry", process.name()));
    if (header.write_error)
      report.problems.push_back(
          fmt::format("the trace of {} stopped early: {}", process.name(), std::strerror(*header.write_error)));
  }
  if (unfinished > 0)
    report.remarks.push_back(
        fmt::format("the command succeeded, but {} did not exit with 0", count_text(unfinished, "process")));
  if (inputs.has_whole_runs && !inputs.selection.all_runs && !report.processes.empty()) note_unseen_runs(report);
  for (const RunRecord& run : report.runs) note_deleted_files(report, run, inputs.has_whole_runs);
  if (!inputs.selection.rank) note_missing_ranks(report, inputs);
}

}  // namespace hipsentry
