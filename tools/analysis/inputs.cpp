#include "tools/analysis/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/analysis/archives.h"
#include "tools/files.h"
#include "tools/import/importer.h"
#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/report/finding_text.h"

namespace hipsentry {

namespace fs = std::filesystem;

namespace {

/// The files that `run` and `symbolize` leave beside the traces.
bool is_beside_traces(std::string_view path) {
  return path.ends_with(".json") && starts_with_any(base_name(path), names("run.", "symbols."));
}

}  // namespace

fs::path Inputs::scratch_folder() {
  if (!scratch_) {
    scratch_.reset(new std::string(temporary_folder()), [](const std::string* folder) {
      std::error_code ignored;
      fs::remove_all(*folder, ignored);
      delete folder;
    });
  }
  return *scratch_;
}

bool Inputs::unpack(const std::string& path, std::vector<std::string>& kept, std::vector<std::string>& logs) {
  const std::vector<fs::path> folders = unpack_archive(path, scratch_folder() / fmt::format("archive{}", archives_++));
  const size_t kept_before = kept.size();
  std::vector<std::string> others;
  for (const fs::path& folder : folders) {
    const std::vector<fs::path> files = files_named(folder, "", "");
    const auto is_of_run = [](const fs::path& file) { return is_beside_traces(file.native()) || is_trace_file(file); };
    if (std::any_of(files.begin(), files.end(), is_of_run)) kept.push_back(folder);
    others.insert(others.end(), files.begin(), files.end());
  }
  if (kept.size() == kept_before) logs.insert(logs.end(), others.begin(), others.end());
  return !folders.empty();
}

std::vector<std::string> Inputs::with_logs_imported(const std::vector<std::string>& paths) {
  std::vector<std::string> kept;
  std::vector<std::string> logs;
  std::set<std::string> folders_of_runs;
  for (const std::string& path : paths) {
    std::error_code ignored;
    // A pipe can be read only once, so it is not looked into first.
    const bool is_file = path != "-" && fs::is_regular_file(path, ignored);
    if (is_file && is_macos_companion(path) && paths.size() > 1) continue;
    if (is_file && is_beside_traces(path)) {
      folders_of_runs.insert(folder_of(path));
    } else if (is_file ? is_trace_file(path) : path != "-" && fs::is_directory(path, ignored)) {
      kept.push_back(path);
    } else if (!is_file || !unpack(path, kept, logs)) {
      logs.push_back(path);
    }
  }
  std::erase_if(kept, [&](const std::string& path) { return folders_of_runs.contains(folder_of(path)); });
  kept.insert(kept.end(), folders_of_runs.begin(), folders_of_runs.end());
  if (!logs.empty()) import_logs(logs, kept.emplace_back(scratch_folder() / "logs"), signatures_of(known_bugs));
  return kept;
}

Inputs::Inputs(const std::vector<std::string>& given, const Selection& chosen) : selection(chosen) {
  known_bugs = read_known_bugs(selection.known_bugs, remarks);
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
  const auto is_folder = [](const std::string& path) { return folder_of(path) == path; };
  has_whole_runs = !selection.rank && std::any_of(paths.begin(), paths.end(), is_folder);
  select();
}

/// Runs on several hosts, or at the same time, are one job. One that ended before another began in its folder is
/// history.
void Inputs::select() {
  std::set<std::string> left_out;
  for (const RunRecord& run : runs) {
    const auto supersedes = [&](const RunRecord& other) {
      return other.folder == run.folder && other.host == run.host && run.end && other.start > *run.end;
    };
    if (!selection.all_runs && std::any_of(runs.begin(), runs.end(), supersedes)) left_out.insert(run.id);
  }
  const auto unwanted = [&](const std::string& id) {
    return selection.only_run.empty() ? left_out.contains(id) : id != selection.only_run;
  };
  std::erase_if(traces, [&](const Trace& trace) { return unwanted(trace.header.run); });
  std::erase_if(runs, [&](const RunRecord& run) { return unwanted(run.id); });
  if (selection.rank) {
    std::erase_if(traces, [&](const Trace& trace) { return trace.header.rank != selection.rank; });
    if (traces.empty()) throw BadInput(fmt::format("the input holds no trace of rank {}", *selection.rank));
  }
  if (!left_out.empty() && selection.only_run.empty()) {
    remarks.push_back(fmt::format("{} in this folder left out; --all-runs includes them",
                                  count_text(left_out.size(), "earlier run")));
  }
}

std::string process_name(const Header& header) {
  return header.pid == 0 && !header.rank ? "log" : process_text(header.rank, header.restart, header.pid);
}

}  // namespace hipsentry
