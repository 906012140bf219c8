// Who holds the memory: the memory and events commands, and the findings that speak of tensors.
#include <csignal>

#include "tests/support/job.h"

namespace hipsentry::test {
namespace {

constexpr uint64_t kTensor = 64 << 10;

Json memory_of(const Folder& folder, const Words& more = {}) {
  return ask_tool(folder, Words{"memory", "trace"} + more).process();
}

TEST_CASE("running out of memory names the line that keeps each step's loss first") {
  for (const auto& [ending, says] : {std::pair("capped", "the process is capped"), std::pair("full", "failed with")}) {
    const Json finding = Checked(job({"keeps", ending}), for_late_loading("system")).report.only("out-of-memory");
    CHECK_THAT(text_of(finding.at("message")), contains(says));
    const std::vector<Json> live = related(finding, "live");
    CHECK_THAT(source_line(live.at(0).at("stack")), contains("@loss"));
    CHECK(live.at(0).at("bytes") == 100 * kTensor);
    CHECK_THAT(source_line(live.at(1).at("stack")), contains("@weights"));
    CHECK(related(finding, "cache").at(0).at("bytes") == 20 * kTensor);
  }
  const Json twin = Checked(job({"drops", "capped"}), for_late_loading("system")).report.only("out-of-memory");
  CHECK_THAT(source_line(related(twin, "live").at(0).at("stack")), contains("@weights"));
}

TEST_CASE("memory shows the holders at the peak and what grows, though the trace has rotated") {
  const Environment gpu = for_late_loading("system") + Environment{{"STEPS", "2000"}};
  const Checked leaking(job({"keeps"}), gpu, {"--max-trace", "4M"});
  REQUIRE(leaking.folder.files("trace", ".000000.").empty());
  const Json memory = memory_of(leaking.folder);
  REQUIRE(memory.at("growing").size() == 1);
  CHECK_THAT(line_of_holder(memory.at("growing").at(0)), contains("@loss"));
  CHECK_THAT(line_of_holder(memory.at("peak").at("holders").at(1)), contains("@weights"));
  CHECK(memory.at("peak").at("holders").at(1).at("count") == 200);
  CHECK(memory.at("peak").at("bytes").get<double>() == Approx(2220 * kTensor).epsilon(1.0 / 16));
  CHECK_THAT(execute(leaking.folder, {kTool, "export", "trace", "--format", "html", "-o", "-"}).out,
             contains("Grown over the run") && contains("Flame graph of the peak") && contains("job.py:"));

  const Checked mended(job({"drops"}), gpu);
  CHECK(memory_of(mended.folder).at("growing").empty());
  const Json changes = memory_of(leaking.folder, {"--against", mended.folder / "trace"}).at("changes");
  CHECK_THAT(line_of_holder(changes.at(0)), contains("@loss"));
}

TEST_CASE("a running process is called running, and its memory can be watched until it is killed") {
  const Folder folder;
  Child program(folder, job({"keeps", "waits"}), preloaded(for_late_loading("system")));
  REQUIRE(eventually([&] { return program.out() == "ready\n"; }));
  const Findings report = ask_tool(folder, {"report", "trace"});
  CHECK(report.verdict() == "unknown");
  CHECK_THAT(text_of(report.json.at("evidence")), contains("still running"));
  Child watcher(folder, {kTool, "memory", "trace", "--watch"});
  REQUIRE(eventually([&] { return !watcher.out().empty(); }));
  program.kill(SIGKILL);
  CHECK(has_in_order(watcher.wait().out, "Now, after", "At the end, after"));
  CHECK(memory_of(folder).at("now").at("bytes") == 300 * kTensor);
}

TEST_CASE("a leak is the tensors' and not their segments', and a clean run ends in under ten lines") {
  const Checked run(job({"keeps"}), for_late_loading("system"));
  CHECK(lines_of(run.outcome.err).size() < 10);
  CHECK_THAT(run.outcome.err, contains("--notes shows them") && !contains("note: leak"));
  CHECK_THAT(execute(run.folder, {kTool, "report", "trace", "--notes"}).out,
             contains("note: leak") && contains("Races not seen"));
  for (const Json& leak : run.report.of("leak"))
    CHECK_THAT(text_of(leak.at("message")), contains("tensor") || contains("cache"));
}

TEST_CASE("events shows the last calls with their lines, and Perfetto their stacks and durations") {
  const Checked run(scenario("system", "double_free"), on_simulated_gpu());
  const Words lines = lines_of(execute(run.folder, {kTool, "events", "trace", "--last", "3"}).out);
  REQUIRE(lines.size() == 4);
  CHECK_THAT(lines[1], contains("hipFree: 0x") && contains("took") && contains("(double_free, lifetimes.hip:"));
  CHECK_THAT(lines[2], contains("failed with hipErrorInvalidValue"));
  CHECK_THAT(source_line(ask_tool(run.folder, {"events", "trace"}).process().at("events").at(0).at("stack")),
             contains("@alloc"));

  const Json timeline =
      Json::parse(execute(run.folder, {kTool, "export", "trace", "--format", "perfetto", "-o", "-"}).out)
          .at("traceEvents");
  const auto malloc =
      std::find_if(timeline.begin(), timeline.end(), [](const Json& event) { return event.at("name") == "hipMalloc"; });
  REQUIRE(malloc != timeline.end());
  CHECK(malloc->at("dur") > 0);
  CHECK_THAT(text_of(malloc->at("args").at("stack")), contains("lifetimes.hip:"));
}

}  // namespace
}  // namespace hipsentry::test
