#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

void expect_found(const std::string& runtime, const Case& one, const Environment& gpu) {
  const Checked bug(scenario(runtime, one.scenario), gpu + one.settings, Words{"--on-error", "block"} + one.options);
  const Json finding = bug.report.only(one.kind);
  const bool error = finding.at("severity") == "error";
  expect_marks(finding, one.marks);
  if (one.verdict == "clean") CHECK(finding.at("severity") == "warning");
  if (one.kind == "stream-race" || one.kind == "use-after-free") CHECK(error == (one.verdict != "clean"));
  CHECK_THAT(text_of(finding.at("message")) + text_of(finding.at("evidence")) + text_of(finding.at("related")),
             contains(one.says));
  CHECK(bug.report.errors() == (error ? Words{one.kind} : Words{}));
  CHECK(bug.report.verdict() == (error ? one.verdict : "clean"));
  CHECK(bug.report.code == (error ? 1 : 0));
  CHECK(ask_tool(bug.folder, {"replay", "trace"}).json.at("findings") == bug.report.json.at("findings"));
}

void expect_silent_twin(const std::string& runtime, const Case& one, const Environment& gpu) {
  const Checked twin(scenario(runtime, one.scenario, true), gpu + one.settings, one.options);
  CHECK(twin.outcome.code == 0);
  CHECK(twin.report.of(one.kind).empty());
  CHECK(twin.report.verdict() == "clean");
}

}  // namespace

void expect_marks(const Json& finding, const Words& marks) {
  for (const std::string& mark : marks) {
    const Json stack =
        mark == "other" ? related(finding, "other-use").at(0).at("stack") : finding.at("stacks").at(mark);
    CHECK_THAT(source_line(stack), contains("@" + mark));
  }
}

void expect_cases(const Words& runtimes, const std::vector<Case>& cases, const Environment& gpu) {
  const std::vector<Environment> machines = gpu.empty() ? every_machine() : std::vector{gpu};
  // Each case meets another machine on each runtime.
  for (size_t runtime = 0; runtime < runtimes.size(); ++runtime) {
    // The older runtimes are slow to start. Of three, the first two share the bugs and the twins between them.
    const bool shares = runtimes.size() == 3 && runtime < 2;
    for (size_t index = 0; index < cases.size(); ++index) {
      const size_t turn = index + runtime;
      const Environment& machine = machines[turn % machines.size()];
      INFO(cases[index].scenario << " on " << runtimes[runtime] << " with " << Json(machine));
      if (!shares || turn % 2 == 0) expect_found(runtimes[runtime], cases[index], machine);
      if (!shares || turn % 2 == 1) expect_silent_twin(runtimes[runtime], cases[index], machine);
    }
  }
}

void expect_every_call_flagged(const std::string& runtime, const std::string& name) {
  INFO(name << " on " << runtime);
  const Checked bug(scenario(runtime, name), on_any_gpu(), {"--on-error", "block"});
  Words flagged;
  for (const Json& finding : bug.report.of("use-after-free")) flagged.push_back(finding.at("api"));
  CHECK(bug.outcome.code == 0);
  CHECK(flagged.size() >= 4);
  CHECK(flagged == lines_of(bug.outcome.out));
  CHECK(bug.report.errors().size() == flagged.size());

  const Checked twin(scenario(runtime, name, true), on_any_gpu());
  CHECK(twin.outcome.code == 0);
  CHECK(twin.report.verdict() == "clean");
}

}  // namespace hipsentry::test
