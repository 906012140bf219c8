#include "tools/analysis/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/files.h"
#include "tools/import/importer.h"
#include "tools/progress.h"
#include "tracer/bad_input.h"
#include "tracer/report/finding_text.h"
#include "tracer/text.h"

namespace hipsentry {

namespace fs = std::filesystem;

std::vector<std::string> Inputs::with_logs_imported(const std::vector<std::string>& paths) {
  std::vector<std::string> kept;
  std::vector<std::string> logs;
  for (const std::string& path : paths) {
    std::error_code ignored;
    // A pipe can be read only once, so it is not looked into first.
    const bool is_trace =
        path != "-" && (fs::is_directory(path, ignored) || (fs::is_regular_file(path, ignored) && is_trace_file(path)));
    (is_trace ? kept : logs).push_back(path);
  }
  if (logs.empty()) return kept;
  imported_.reset(new std::string(temporary_folder()), [](const std::string* folder) {
    std::error_code ignored;
    fs::remove_all(*folder, ignored);
    delete folder;
  });
  import_logs(logs, *imported_);
  kept.push_back(*imported_);
  return kept;
}

Inputs::Inputs(const std::vector<std::string>& given, const Selection& selection) {
  const std::vector<std::string> paths = with_logs_imported(given);
  traces = find_traces(paths, problems);
  std::set<fs::path> folders;
  for (const std::string& path : paths) {
    if (!folders.insert(folder_of(path)).second) continue;
    symbolizer.load(folder_of(path));
    for (RunRecord& record : read_run_records(folder_of(path), problems)) {
      const auto of_run = [&](const Trace& trace) { return trace.header.run == record.id; };
      if (folder_of(path) == path || std::any_of(traces.begin(), traces.end(), of_run))
        runs.push_back(std::move(record));
    }
  }
  if (traces.empty() && runs.empty() && selection.only_run.empty()) {
    if (!problems.empty()) throw BadInput(fmt::format("{}", fmt::join(problems, "; ")));
    if (!std::all_of(folders.begin(), folders.end(), [](const fs::path& folder) { return fs::is_empty(folder); })) {
      throw BadInput(fmt::format("{} holds no trace (no *.jsonl file)", paths.front()));
    }
  }
  select(selection);
}

/// Runs on several hosts, or at the same time, are one job. One that ended before another began on its host is history.
void Inputs::select(const Selection& selection) {
  std::set<std::string> left_out;
  for (const RunRecord& run : runs) {
    const auto supersedes = [&](const RunRecord& other) {
      return other.host == run.host && run.end && other.start > *run.end;
    };
    if (!selection.all_runs && std::any_of(runs.begin(), runs.end(), supersedes)) left_out.insert(run.id);
  }
  const auto unwanted = [&](const std::string& id) {
    return selection.only_run.empty() ? left_out.contains(id) : id != selection.only_run;
  };
  std::erase_if(traces, [&](const Trace& trace) { return unwanted(trace.header.run); });
  std::erase_if(runs, [&](const RunRecord& run) { return unwanted(run.id); });
  if (!left_out.empty() && selection.only_run.empty()) {
    remarks.push_back(fmt::format("{} in this folder left out; --all-runs includes them",
                                  count_text(left_out.size(), "earlier run")));
  }
}

std::unique_ptr<Replay> Inputs::open(const Trace& trace) {
  auto replay = std::make_unique<Replay>(trace);
  replay->read_stored_findings();
  return replay;
}

void Inputs::run(Replay& replay, ReplayOptions options) {
  uint64_t bytes = 0;
  for (const Trace::Segment& segment : replay.segments_to_read(options.newest_checkpoint)) {
    std::error_code missing;
    const uint64_t size = fs::file_size(segment.path, missing);
    bytes += missing ? 0 : size;
  }
  Progress progress("reading " + printable(process_name(replay.trace.header)), bytes);
  options.progress = [&](uint64_t more) { progress.advance(more); };
  replay.run(options);
}

std::string process_name(const Header& header) {
  return header.pid == 0 && !header.rank ? "log" : process_text(header.rank, header.restart, header.pid);
}

}  // namespace hipsentry
