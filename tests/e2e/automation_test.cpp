// For CI, pytest and the debugger; and --record off.
#include <csignal>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

TEST_CASE("the option --fail-on takes kinds, severities and verdicts") {
  const Words warns = scenario("system", "copies_unwritten_block");
  const Checked run(warns, on_simulated_gpu());
  CHECK_THAT(text_of(run.report.json.at("evidence")), contains("1 warning: uninitialised-read"));
  for (const auto& [list, code] : std::map<std::string, int>{
           {"error", 0}, {"hang", 0}, {"warning", 1}, {"note", 1}, {"hang, uninitialised-read", 1}, {"eror", 2}}) {
    INFO(list);
    CHECK(execute(run.folder, {kTool, "report", "trace", "--fail-on", list}).code == code);
    CHECK(execute(Folder(), Words{kTool, "run", "--fail-on", list, "--"} + warns, on_simulated_gpu()).code == code);
  }
  CHECK(execute(Folder(), {kTool, "run", "--fail-on", "error,not-attached", "--error-exitcode", "9", "--", "true"})
            .code == 9);
}

TEST_CASE("a job's gate is refused where nothing would be checked") {
  const Outcome outcome =
      execute(Folder(), {kTool, "run", "--fail-on", "error", "--", "true"}, {{"HIPSENTRY_RECORD", "off"}});
  CHECK(outcome.code == 2);
  CHECK_THAT(outcome.err, contains("need checks"));
}

TEST_CASE("what a rule suppresses by its function does not fail a process that was preloaded by hand") {
  const Folder folder;
  std::filesystem::copy(kShim, folder / "libhipsentry.so");
  const auto code_with_rule = [&](const std::string& name, const std::string& function, const Environment& settings) {
    put_file(folder / "rules.json", Json::array({{{"function", function}}}).dump());
    const Environment gate = {{"HIPSENTRY_SUPPRESS", "rules.json"}, {"HIPSENTRY_ERROR_EXITCODE", "42"}};
    return execute(folder, scenario("system", name), settings + gate).code;
  };
  // A note is never printed, and so had no need of its functions.
  const Environment notes = preloaded(on_simulated_gpu() + Environment{{"HIPSENTRY_FAIL_ON", "api-error"}});
  CHECK(code_with_rule("failed_call", "failed_call", notes) == 0);
  CHECK(code_with_rule("failed_call", "another", notes) == 42);
  // Without the tool beside it, the library knows only exported functions.
  const Environment alone = with_preload(folder / "libhipsentry.so", on_simulated_gpu());
  CHECK(code_with_rule("double_free", "__libc_start_main", alone) == 0);
  CHECK(code_with_rule("double_free", "another", alone) == 42);
}

TEST_CASE("HIPSENTRY_ERROR_EXITCODE works under run and by hand") {
  const Environment gpu = on_simulated_gpu() + Environment{{"HIPSENTRY_ERROR_EXITCODE", "42"}};
  for (const bool fixed : {false, true}) {
    const Words program = scenario("system", "double_free", fixed);
    CHECK(execute(Folder(), Words{kTool, "run", "--"} + program, gpu).code == (fixed ? 0 : 42));
    CHECK(execute(Folder(), program, preloaded(gpu)).code == (fixed ? 0 : 42));
  }
}

TEST_CASE("generated rules suppress their own findings, and only on their lines") {
  const Folder folder;
  const Words rules = {"--suppress", folder / "rules.json"};
  CHECK(Checked(scenario("system", "double_free"), on_simulated_gpu(), {"--gen-suppressions", rules[1]})
            .report.verdict() == "application");
  const Checked hidden(scenario("system", "double_free"), on_simulated_gpu(), rules + Words{"--on-error", "abort"});
  CHECK(hidden.report.verdict() == "clean");

  const Checked shown(scenario("system", "double_free"), on_simulated_gpu());
  Json changed = Json::parse(read_file(rules[1]));
  changed.at(0).at("line") = 1;
  put_file(rules[1], changed.dump());
  CHECK(ask_tool(shown.folder, Words{"report", "trace"} + rules).verdict() == "application");
}

TEST_CASE("SARIF has each finding at its line") {
  const Checked run(scenario("system", "double_free"), on_simulated_gpu());
  const Json log = Json::parse(execute(run.folder, {"sh", "-c",
                                                    "cd " SOURCE_DIR " && " + kTool + " export " +
                                                        run.folder / "trace" + " --format sarif -o -"})
                                   .out);
  const Json result = log.at("runs").at(0).at("results").at(0);
  CHECK(result.at("ruleId") == "double-free");
  CHECK(result.at("level") == "error");
  const Json place = result.at("locations").at(0).at("physicalLocation");
  CHECK(place.at("artifactLocation").at("uri") == "tests/programs/lifetimes.hip");
  CHECK_THAT(lines_of(read_file(SOURCE_DIR "/tests/programs/lifetimes.hip"))
                 .at(place.at("region").at("startLine").get<size_t>() - 1),
             contains("@use"));
  CHECK(result.at("relatedLocations").size() == 2);
}

TEST_CASE("a trap stops gdb at the call, which can go on, and does nothing without gdb") {
  const Words program = scenario("system", "double_free");
  const Checked debugged(
      Words{"gdb", "-q", "-batch", "-ex", "run", "-ex", "backtrace", "-ex", "continue", "--args"} + program,
      on_simulated_gpu(), {"--on-error", "trap"});
  CHECK(has_in_order(debugged.outcome.out, "SIGTRAP", "double_free"));
  CHECK(has_in_order(debugged.outcome.out, "double_free", "exited normally"));
  CHECK(Checked(program, on_simulated_gpu(), {"--on-error", "trap"}).outcome.code == 0);
}

TEST_CASE("an abort says why though standard error is captured") {
  const Outcome outcome = execute(Folder(), scenario("system", "double_free_while_captured"),
                                  preloaded(on_simulated_gpu() + Environment{{"HIPSENTRY_ON_ERROR", "abort"}}));
  CHECK(outcome.signal == SIGABRT);
  CHECK(occurrences(outcome.err, "error: double-free") == 1);
}

TEST_CASE("run's JSON starts on a line of its own") {
  CHECK(Json::parse(lines_of(execute(Folder(), {kTool, "run", "--json", "--", "printf", "no end"}).out).back())
            .contains("verdict"));
}

TEST_CASE("with recording off an APU gets its memory, and nothing is written or checked") {
  for (const std::string& runtime : modern_runtimes()) {
    const Folder folder;
    const auto run = [&](const std::string& name, const Words& options) {
      return execute(folder, Words{kTool, "run", "--record", "off"} + options + Words{"--"} + scenario(runtime, name),
                     on_simulated_gpu("apu:512"));
    };
    CHECK(run("needs_more_than_it_has", {"--host-limit", "1G"}).code == 0);
    CHECK(run("needs_more_than_it_has", {"--redirect", "never"}).code != 0);
    CHECK_THAT(run("double_free", {}).err, !contains("hipsentry"));
    CHECK(folder.files(".", "hipsentry").empty());
  }
}

}  // namespace
}  // namespace hipsentry::test
