#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

void expect_case(const std::string& runtime, const Case& one, const Environment& gpu) {
  INFO(one.scenario << " on " << runtime << " with " << Json(gpu));
  const Checked bug(scenario(runtime, one.scenario), gpu, {"--on-error", "block"});
  const Json finding = bug.report.only(one.kind);
  const bool error = finding.at("severity") == "error";
  expect_marks(finding, one.marks);
  CHECK_THAT(text_of(finding.at("message")) + text_of(finding.at("evidence")) + text_of(finding.at("related")),
             contains(one.says));
  CHECK(bug.report.errors() == (error ? Words{one.kind} : Words{}));
  CHECK(bug.report.verdict() == (error ? one.verdict : "clean"));
  CHECK(bug.report.code == (error ? 1 : 0));
  CHECK(ask_tool(bug.folder, {"replay", "trace"}).json.at("findings") == bug.report.json.at("findings"));

  const Checked twin(scenario(runtime, one.scenario, true), gpu);
  CHECK(twin.outcome.code == 0);
  CHECK(twin.report.of(one.kind).empty());
  CHECK(twin.report.verdict() == "clean");
}

}  // namespace

void expect_marks(const Json& finding, const Words& marks) {
  for (const std::string& mark : marks) CHECK_THAT(source_line(finding.at("stacks").at(mark)), contains("@" + mark));
}

void expect_cases(const Words& runtimes, const std::vector<Case>& cases, const Environment& gpu) {
  const std::vector<Environment> machines = gpu.empty() ? every_machine() : std::vector{gpu};
  // Each case meets another machine on each runtime.
  for (size_t runtime = 0; runtime < runtimes.size(); ++runtime) {
    for (size_t index = 0; index < cases.size(); ++index)
      expect_case(runtimes[runtime], cases[index], machines[(index + runtime) % machines.size()]);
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
