#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/commands/commands.h"
#include "tools/commands/complain.h"
#include "tools/files.h"
#include "tools/launch/end_watcher.h"
#include "tools/launch/preload.h"
#include "tools/launch/supervise.h"
#include "tools/render/report_json.h"
#include "tools/render/report_text.h"
#include "tools/render/suppression_rules.h"
#include "tracer/base/text.h"
#include "tracer/report/suppressions.h"
#include "tracer/system/options.h"
#include "tracer/system/settings.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

/// Whether the exit code is to tell of the findings.
bool is_gate(const Options& options) { return options.error_exit_code || !options.fail_on.empty(); }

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
  check_fail_on(options.fail_on);
  if (!options.record && is_gate(options))
    throw BadInput("--fail-on and --error-exitcode need checks, which --record off or HIPSENTRY_RECORD turns off");
  read_known_bugs(options.known_bugs, complaints);
  const char* output = std::getenv("HIPSENTRY_OUTPUT");
  const std::time_t now = std::time(nullptr);
  if (output == nullptr || *output == '\0')
    options.output = fmt::format("hipsentry-{:%Y%m%d-%H%M%S}-{}", *std::localtime(&now), getpid());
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

/// Returns whether the run fails, by --fail-on.
bool report_run(const fs::path& folder, RunRecord& record, const std::map<std::string, int64_t>& ends,
                const Options& options, const OutputArguments& output) {
  Inputs inputs({folder}, {.only_run = record.id, .known_bugs = options.known_bugs});
  // Another run may share the folder, so not every end is of this one's.
  for (const Trace& trace : inputs.traces) {
    if (const auto end = ends.find(trace.header.process); end != ends.end())
      record.processes[end->first].end = end->second;
  }
  inputs.runs = {record};
  // The binaries are here now, and may not be where the trace is read.
  std::chrono::steady_clock::duration time_left = std::chrono::seconds(3);
  const auto resolve_all = [&](Dictionary& dictionary) {
    const auto deadline = std::chrono::steady_clock::now() + time_left;
    for (const auto& [id, stack] : dictionary.stacks) {
      if (std::chrono::steady_clock::now() < deadline) inputs.symbolizer.resolve(dictionary, id);
    }
    time_left = deadline - std::chrono::steady_clock::now();
  };
  Report report = make_report(inputs, {.visit_stacks = resolve_all});
  for (const ProcessReport& process : report.processes)
    record.processes[process.header().process].events = process.model().summary.last.seq;
  try {
    record.store(folder);
    if (!report.processes.empty()) inputs.symbolizer.store(folder);
  } catch (const BadInput& problem) {
    report.problems.emplace_back(problem.what());
    if (report.judgement.verdict > Verdict::kUnknown)
      report.judgement = {Verdict::kUnknown, "the trace could not be written"};
  }
  if (output.json) {
    fmt::print("\n{}", json_text(report_json(report)));  // The command's last line may have no end.
  } else {
    const ReportStyle style{{output.full_stacks, wants_colour(STDERR_FILENO)}, output.notes, options.fail_on};
    fmt::print(stderr, "\n==== hipsentry: {} {} ====\n{}", printable(record.program), record.ending(),
               report_text(report, style, report.processes.empty() ? "" : folder.native()));
  }
  try {
    if (!options.gen_suppressions.empty()) write_file(options.gen_suppressions, suppression_rules(report));
  } catch (const BadInput& problem) {
    complain(problem.what());
  }
  return report.fails(options.fail_on);
}

/// The exit code that a shell has for that.
int complain_of_start(const std::system_error& problem) {
  fmt::print(stderr, "hipsentry: {}\n", printable(problem.what()));
  return problem.code() == std::errc::no_such_file_or_directory ? 127 : 126;
}

int run_unrecorded(const std::vector<std::string>& command) {
  try {
    return end_like(supervise(command));
  } catch (const std::system_error& problem) {
    return complain_of_start(problem);
  }
}

}  // namespace

int run_command(const RunArguments& arguments) {
  const Options options = export_options(arguments);
  arrange_preload();
  if (!options.record) return run_unrecorded(arguments.command);
  RunRecord record{.host = host_name(),
                   .program = arguments.command.front(),
                   .start = microseconds_now(),
                   .obstacle = preload_obstacle(arguments.command.front())};
  record.id = fmt::format("{}.{}.{:08x}", record.host, getpid(), static_cast<uint32_t>(record.start));
  const fs::path folder = usable_folder(options.output, record);
  setenv("HIPSENTRY_OUTPUT", fs::absolute(folder).c_str(), 1);
  setenv(kRunVariable, record.id.c_str(), 1);

  int status = 0;
  EndWatcher watcher(folder);
  try {
    status = supervise(arguments.command);
  } catch (const std::system_error& problem) {
    std::error_code ignored;
    fs::remove(record.path_in(folder), ignored);
    fs::remove(folder, ignored);  // Only if it is empty.
    return complain_of_start(problem);
  }
  record.end = microseconds_now();
  const std::map<std::string, int64_t> ends = watcher.finish();
  if (WIFEXITED(status)) record.exit_code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) record.signal = WTERMSIG(status);

  try {
    const bool fails = report_run(folder, record, ends, options, arguments.output);
    return fails && is_gate(options) ? options.error_exit_code.value_or(kExitErrorFound) : end_like(status);
  } catch (const std::bad_alloc&) {
    std::fputs("hipsentry: no report: this machine has no memory left for reading the trace\n", stderr);
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "hipsentry: no report: %s\n", printable(problem.what()).c_str());
  }
  return is_gate(options) ? options.error_exit_code.value_or(kExitCouldNot) : end_like(status);
}

}  // namespace hipsentry
