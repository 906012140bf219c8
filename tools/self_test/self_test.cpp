#include "tools/self_test/self_test.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/analysis/report.h"
#include "tools/files.h"
#include "tools/launch/process_calls.h"
#include "tools/self_test/planted_bugs.h"
#include "tracer/base/text.h"
#include "tracer/system/options.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

namespace fs = std::filesystem;

/// One program's run under `hipsentry run`.
struct Trial {
  bool exited_well = false;
  bool was_seen_whole = false;  ///< With the arguments of each launch.
  std::string output;
  std::vector<Finding> findings;  ///< Its errors and warnings.
  std::string runtime;            ///< The library that it loaded.
};

/// Returns the wait status. The user's own options must not decide the result, so the command gets none of them.
int run_into_file(const std::vector<std::string>& command, const fs::path& output) {
  const std::vector<char*> words = argv_of(command);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the self-test");
  if (child == 0) {
    for (const OptionSpec& spec : option_specs()) unsetenv(spec.variable().c_str());
    dup2(open(output.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    execv(words.front(), words.data());
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

Trial try_out(const PlantedBug& bug, bool buggy, const std::string& runtime, bool checked = true) {
  const fs::path folder = temporary_folder();
  const std::string tool = fs::read_symlink("/proc/self/exe");
  std::vector<std::string> command;
  if (checked)
    command = {tool, "run", "-o", folder / "trace", bug.faults_the_gpu() ? "--deep" : "--on-error=block", "--"};
  command.insert(command.end(),
                 {tool, "doctor", "--self-test", buggy ? "--planted" : "--planted-twin", std::string(bug.name)});
  if (!runtime.empty()) command.insert(command.end(), {"--runtime", runtime});
  Trial trial{.exited_well = run_into_file(command, folder / "output") == 0};
  trial.output = read_small_file(folder / "output");
  if (fs::exists(folder / "trace")) {
    Inputs inputs({folder / "trace"}, {});
    const Report report = make_report(inputs, {});
    trial.was_seen_whole = report.judgement.verdict == Verdict::kClean;
    for (const ProcessReport& process : report.processes) {
      std::copy_if(process.findings.begin(), process.findings.end(), std::back_inserter(trial.findings),
                   [](const Finding& one) { return one.severity() != Severity::kNote; });
      for (const std::string& loaded : process.model().summary.runtimes) trial.runtime = loaded;
      trial.was_seen_whole &= process.model().summary.opaque_launches == 0;
    }
  }
  fs::remove_all(folder);
  return trial;
}

struct Result {
  std::string_view word;
  std::string detail;
  std::string output;  ///< Of a run that went wrong.
  bool is_failure = false;
};

/// Nothing if the twin ran as it should. Otherwise the bug is not run, since it might reach the GPU unchecked.
std::optional<Result> judge_twin(const PlantedBug& bug, const Trial& twin, const std::string& runtime) {
  if (const Trial plain = twin.exited_well ? twin : try_out(bug, false, runtime, false); !plain.exited_well) {
    const std::string_view reason = after(plain.output, "hipsentry: ").value_or("it crashes without hipsentry too");
    return Result{"not run", std::string(reason.substr(0, reason.find('\n')))};
  }
  if (!twin.findings.empty()) return Result{"false alarm", twin.findings.front().message, twin.output, true};
  if (!twin.exited_well)
    return Result{"crashed", "the corrected program fails only under hipsentry", twin.output, true};
  if (!twin.was_seen_whole) return Result{"missed", "not all of the program was seen", twin.output, true};
  return std::nullopt;
}

Result judge_bug(const PlantedBug& bug, const Trial& trial) {
  for (const Finding& finding : trial.findings) {
    const bool is_whole = finding.use != StackId{} && finding.alloc != StackId{};
    if (finding.kind == bug.kind && is_whole && finding.message.find(bug.says) != std::string::npos)
      return {"caught", std::string(name_of(finding.kind))};
  }
  return {"missed", fmt::format("no {} with its stacks", name_of(bug.kind)), trial.output, true};
}

void print(const PlantedBug& bug, const Result& result) {
  fmt::print("  {:<12} {}: {}\n", result.word, bug.what, printable(result.detail));
  for (std::string_view rest = result.output; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    fmt::print("    | {}\n", printable(line));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  std::fflush(stdout);
}

}  // namespace

SelfTest run_self_test(const std::string& runtime, bool with_fault, bool quiet) {
  SelfTest test{{{"version", HIPSENTRY_VERSION}, {"runtime", nullptr}, {"bugs", Json::array()}}};
  if (!quiet) fmt::print("\nself-test of hipsentry {}\n", HIPSENTRY_VERSION);
  for (const PlantedBug& bug : planted_bugs()) {
    if (bug.faults_the_gpu() && !with_fault) continue;
    std::fflush(stdout);
    const Trial twin = try_out(bug, false, runtime);
    const std::optional<Result> of_twin = judge_twin(bug, twin, runtime);
    const Result result = of_twin ? *of_twin : judge_bug(bug, try_out(bug, true, runtime));
    if (!twin.runtime.empty()) test.json["runtime"] = twin.runtime;
    test.failed += result.is_failure ? 1 : 0;
    test.passed += !of_twin && !result.is_failure ? 1 : 0;
    test.json["bugs"].push_back({{"name", bug.name},
                                 {"what", bug.what},
                                 {"result", result.word},
                                 {"detail", result.detail},
                                 {"output", result.output}});
    // The first needs nothing but a runtime and a GPU.
    if (test.passed + test.failed == 0) {
      if (!quiet) fmt::print("nothing could run: {}\n", printable(result.detail));
      return test;
    }
    if (!quiet) print(bug, result);
  }
  const Json& loaded = test.json["runtime"];
  if (!quiet) {
    fmt::print("{} of {} bugs were caught{}\n", test.passed, test.json["bugs"].size(),
               loaded.is_null() ? "" : " on " + printable(loaded.get<std::string>()));
  }
  return test;
}

}  // namespace hipsentry
