// The shim and the tool when the host is in trouble: no memory, a slow file system, a child that dies.
#include <random>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

Environment troubled(const Environment& environment) {
  return with_preload(kPrograms + "libtroubled_libc.so", environment);
}

TEST_CASE("the program goes on wherever the shim's own memory runs out") {
  const std::string runtime = runtimes().back();
  std::mt19937 random(1);
  for (const std::string name : {"every_copy", "pool_destroyed_under_work", "calls_from_callbacks"}) {
    const auto run_failing_from = [&](long first) {
      return execute(
          Folder(), scenario(runtime, name, true),
          preloaded(troubled(on_simulated_gpu() + Environment{{"FAIL_SHIMS_MALLOC_FROM", std::to_string(first)}})));
    };
    const Outcome whole = run_failing_from(LONG_MAX);
    const std::string label = "the shim's allocations: ";
    REQUIRE_THAT(whole.err, contains(label));
    const long allocations = std::stol(whole.err.substr(whole.err.find(label) + label.size()));
    REQUIRE(allocations > 100);
    // The count varies a little from run to run, so the last twentieth is left out. So is allocation 0, which is made
    // as the library loads: it is the C++ library's reserve for throwing exceptions.
    constexpr long kParts = 10;
    const long part = allocations * 19 / 20 / kParts;
    for (long i = 0; i <= kParts; ++i) {
      const long first = i == 0 ? 1 : i * part - static_cast<long>(random()) % part;
      INFO(name << ", from allocation " << first << " of " << allocations);
      const Outcome outcome = run_failing_from(first);
      CHECK(outcome.code == 0);
      CHECK(outcome.out == whole.out);
      CHECK(occurrences(outcome.err, "out of host memory; checking has stopped") == 1);
    }
  }
}

TEST_CASE("a free succeeds when the whole heap is used up, and the verdict is then not clean") {
  const Checked run(scenario("system", "frees_without_heap"), on_simulated_gpu());
  CHECK(run.outcome.code == 0);
  CHECK_THAT(run.outcome.err, contains("checking has stopped"));
  CHECK(run.report.verdict() == "unknown");
  CHECK_THAT(text_of(run.report.json.at("evidence")), contains("checking stopped after event"));
}

TEST_CASE("other threads' calls go on while one waits for the file system") {
  const Checked run(scenario("system", "calls_during_realpath"), troubled(on_simulated_gpu()));
  CHECK(run.outcome.out == "the other thread went on\n");
  CHECK(run.report.verdict() == "clean");
}

TEST_CASE("a replay that dies after its last call names that call") {
  const Checked run(scenario("system", "leak", true), on_simulated_gpu());
  const Outcome outcome =
      execute(run.folder, {kTool, "replay", "trace", "--execute", "--runtime", runtime_library("system"), "--json"},
              troubled(for_late_loading("system") + Environment{{"DIE_AT_EXIT", "1"}}));
  const Json difference = Json::parse(outcome.out).at("executions").at(0).at("first_difference");
  CHECK(difference.at("api") == "hipDeviceSynchronize");
  CHECK(difference.at("recorded") == "hipSuccess");
  CHECK(difference.at("now") == "death by signal 9");
}

}  // namespace
}  // namespace hipsentry::test
