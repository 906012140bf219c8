// Crashes of the CPU, and calls with handles that have been destroyed.
#include <csignal>

#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("under --deep, the CPU's access to a freed block has its three stacks") {
  std::vector<Case> cases;
  for (const std::string kind : {"pinned", "managed", "device"})
    cases.push_back({"host_writes_freed_block",
                     "use-after-free",
                     kAllMarks,
                     "the CPU wrote",
                     "application",
                     kDeep,
                     {{"KIND", kind}}});
  expect_cases(runtimes(), cases, on_simulated_gpu());
}

TEST_CASE("the program's own handlers still run") {
  for (const std::string& runtime : modern_runtimes()) {
    const Checked chained(scenario(runtime, "host_writes_freed_block"),
                          on_simulated_gpu() + Environment{{"KIND", "pinned"}, {"HANDLER", "1"}}, kDeep);
    CHECK(chained.outcome.out == "own handler\n");
    CHECK(chained.outcome.signal == SIGSEGV);
    expect_marks(chained.report.only("use-after-free"), kAllMarks);
    CHECK(chained.report.only("use-after-free").at("count") == 1);

    const Checked handled(scenario(runtime, "host_handles_own_faults"), on_simulated_gpu(), kDeep);
    CHECK(handled.outcome.out == "survived\n");
    CHECK(handled.report.verdict() == "clean");
    CHECK(handled.report.process().at("signal").is_null());
  }
}

TEST_CASE("under --deep, any other fatal signal has its stack") {
  for (const std::string& runtime : modern_runtimes()) {
    for (const auto& [name, number, signal] :
         {std::tuple("host_writes_null", SIGSEGV, "SIGSEGV"), std::tuple("host_aborts", SIGABRT, "SIGABRT")}) {
      const Checked run(scenario(runtime, name), on_simulated_gpu(), kDeep);
      CHECK(run.outcome.signal == number);
      CHECK(run.report.verdict() == "unknown");
      CHECK(run.report.process().at("signal").at("name") == signal);
      CHECK_THAT(source_line(run.report.process().at("signal").at("stack")), contains("@use"));
      CHECK(Checked(scenario(runtime, name, true), on_simulated_gpu(), kDeep).report.verdict() == "clean");
    }
  }
}

TEST_CASE("a call with a destroyed stream, event or graph is an error before it is forwarded") {
  const Words marks = {"use", "free"};
  expect_cases(runtimes(),
               {{"launch_on_destroyed_stream", "use-after-free", marks, "was destroyed by hipStreamDestroy"},
                {"records_destroyed_event", "use-after-free", marks, "was destroyed by hipEventDestroy"},
                {"launches_destroyed_graph", "use-after-free", marks, "was destroyed by hipGraphExecDestroy"},
                {"destroys_stream_twice", "double-free", marks, "was destroyed by hipStreamDestroy"}});
  for (const std::string& runtime : modern_runtimes()) {
    const Checked run(scenario(runtime, "recycles_handles"), on_any_gpu());
    CHECK(run.outcome.code == 0);
    CHECK(run.report.verdict() == "clean");
  }
}

}  // namespace
}  // namespace hipsentry::test
