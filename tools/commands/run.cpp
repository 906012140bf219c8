#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/launch/preload.h"
#include "tools/launch/supervise.h"
#include "tools/render/report_json.h"
#include "tools/render/report_text.h"
#include "tracer/options.h"
#include "tracer/report/suppressions.h"
#include "tracer/system/settings.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

int64_t microseconds_now() {
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

void complain(std::string_view problem) { fmt::print(stderr, "hipsentry: warning: {}\n", printable(problem)); }

/// Turns the flags into the shim's variables. A mistake stops the run here, before the program has done any work.
Options export_options(const RunArguments& arguments) {
  for (const OptionSpec& spec : option_specs()) {
    const std::optional<std::string>& value = arguments.options.at(std::string(spec.flag));
    if (!value) continue;
    try {
      Options scratch;
      spec.set(scratch, *value);
    } catch (const BadInput& problem) {
      throw BadInput(fmt::format("--{}: {}", spec.flag, problem.what()));
    }
    setenv(spec.variable().c_str(), value->c_str(), 1);
  }
  std::vector<std::string> complaints;
  Options options = read_options(environ, complaints);
  if (!complaints.empty()) throw BadInput(complaints.front());
  if (!options.suppress.empty()) {
    read_suppressions(options.suppress);
    setenv("HIPSENTRY_SUPPRESS", fs::absolute(options.suppress).c_str(), 1);
  }
  const char* output = std::getenv("HIPSENTRY_OUTPUT");
  if (output == nullptr || *output == '\0')
    options.output = fmt::format("hipsentry-{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
  return options;
}

void start_folder(const fs::path& folder, const RunRecord& record) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) throw BadInput(fmt::format("cannot make {}: {}", folder.native(), error.message()));
  record.store(folder);
}

/// The folder that was asked for or, if that cannot be written, a temporary one.
fs::path usable_folder(const fs::path& wanted, const RunRecord& record) {
  try {
    start_folder(wanted, record);
    return wanted;
  } catch (const BadInput& problem) {
    try {
      fs::path fallback = temporary_folder();
      start_folder(fallback, record);
      complain(fmt::format("{}; writing to {} instead", problem.what(), fallback.native()));
      return fallback;
    } catch (const BadInput&) {
      return wanted;  // The shim will say that it cannot write.
    }
  }
}

/// The binaries are here now, and may not be where the trace is read.
void store_symbols(Inputs& inputs, Report& report, const fs::path& folder) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  for (ProcessReport& process : report.processes) {
    Dictionary& dictionary = process.replay->dictionary;
    for (const auto& [id, stack] : dictionary.stacks) {
      if (std::chrono::steady_clock::now() < deadline) inputs.symbolizer.resolve(dictionary, id);
    }
  }
  if (!report.processes.empty()) inputs.symbolizer.store(folder);
}

/// Returns whether there was an error finding.
bool report_run(const fs::path& folder, const RunRecord& record, const OutputArguments& output) {
  Inputs inputs({folder}, {.only_run = record.id});
  inputs.runs = {record};
  Report report = make_report(inputs, {});
  try {
    record.store(folder);
    store_symbols(inputs, report, folder);
  } catch (const BadInput& problem) {
    report.problems.emplace_back(problem.what());
    if (report.judgement.verdict > Verdict::kUnknown)
      report.judgement = {Verdict::kUnknown, "the trace could not be written"};
  }
  if (output.json) {
    fmt::print("{}", json_text(report_json(report)));
  } else {
    fmt::print(stderr, "\n==== hipsentry: {} {} ====\n{}{}", printable(record.program), record.ending(),
               report_text(report, {output.full_stacks}),
               report.processes.empty() ? "" : fmt::format("trace: {}\n", printable(folder.native())));
  }
  return report.has_error();
}

}  // namespace

int run_command(const RunArguments& arguments) {
  const Options options = export_options(arguments);
  arrange_preload();
  RunRecord record{.host = host_name(),
                   .program = arguments.command.front(),
                   .start = microseconds_now(),
                   .obstacle = preload_obstacle(arguments.command.front())};
  record.id = fmt::format("{}.{}.{:08x}", record.host, getpid(), static_cast<uint32_t>(record.start));
  const fs::path folder = usable_folder(options.output, record);
  setenv("HIPSENTRY_OUTPUT", fs::absolute(folder).c_str(), 1);
  setenv(kRunVariable, record.id.c_str(), 1);

  int status = 0;
  try {
    status = supervise(arguments.command);
  } catch (const std::system_error& problem) {
    std::error_code ignored;
    fs::remove(record.path_in(folder), ignored);
    fs::remove(folder, ignored);  // Only if it is empty.
    fmt::print(stderr, "hipsentry: {}\n", printable(problem.what()));
    return problem.code() == std::errc::no_such_file_or_directory ? 127 : 126;
  }
  record.end = microseconds_now();
  if (WIFEXITED(status)) record.exit_code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) record.signal = WTERMSIG(status);

  try {
    if (report_run(folder, record, arguments.output) && arguments.error_exit_code) return *arguments.error_exit_code;
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "hipsentry: no report: %s\n", printable(problem.what()).c_str());
  }
  return end_like(status);
}

}  // namespace hipsentry
