// A GPU that stops for something else than a page fault, and a program that goes on after its GPU has stopped.
#include <csignal>

#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("a queue's error is a finding, with the work in flight") {
  expect_cases(runtimes(),
               {{"kernel_traps", "gpu-fault", {}, "insist_on_zero(char const*) on the null stream"},
                {"address_beyond_48_bits", "gpu-fault", {}, "aperture violation"},
                {"illegal_instruction", "gpu-fault", {}, "ran an illegal instruction", "unknown"}},
               on_simulated_gpu());
}

TEST_CASE("a reset or an ECC error is a finding, with the work in flight") {
  expect_cases(runtimes(), {{"ecc_error", "gpu-fault", {}, "ECC could not correct", "runtime"}}, on_simulated_gpu());
  // ROCr 5.2 does not hear of resets.
  expect_cases(modern_runtimes(),
               {{"gpu_reset", "gpu-fault", {}, "touch(char const*) on the null stream", "unknown"},
                {"gpu_reset_for_ecc", "gpu-fault", {}, "ECC could not correct", "runtime"}},
               on_simulated_gpu());
}

TEST_CASE("the failures that follow a fault are folded into it") {
  for (const std::string& runtime : rocm_7()) {
    for (const auto& [trap, error] :
         {std::pair{"0", "hipErrorIllegalAddress"}, std::pair{"1", "hipErrorLaunchFailure"}}) {
      const Environment gpu = on_simulated_gpu() + Environment{{"TRAP", trap}};
      const Checked run(scenario(runtime, "goes_on_after_fault"), gpu);
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "application");
      REQUIRE(run.report.json.at("findings").size() == 1 + run.report.of("known-bug").size());
      const Json then = related(run.report.only("gpu-fault"), "then").at(0);
      CHECK(then.at("text") ==
            std::string("6 later calls failed with ") + error + ", from this hipStreamSynchronize on");
      CHECK_THAT(source_line(then.at("stack")), contains("@first"));
      CHECK(ask_tool(run.folder, {"replay", "trace"}).json.at("findings") == run.report.json.at("findings"));
      const Findings twin = Checked(scenario(runtime, "goes_on_after_fault", true), gpu).report;
      CHECK(twin.json.at("findings").size() == twin.of("known-bug").size());
    }
  }
}

TEST_CASE("a launch that is turned down is no failure of the GPU") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "launch_beyond_its_bounds"), on_simulated_gpu());
    CHECK(run.outcome.code == 0);
    CHECK_THAT(text_of(run.report.only("api-error").at("message")), contains("hipErrorLaunchFailure"));
    CHECK(run.report.verdict() == "clean");
  }
}

TEST_CASE("a write to an unmapped page is not called a write to a read-only one") {
  for (const std::string& runtime : runtimes()) {
    const Json fault = Checked(scenario(runtime, "fault_past_end"), on_simulated_gpu()).report.only("gpu-fault");
    CHECK(related(fault, "reason").at(0).at("text") == "page not present; the access was a write");
  }
}

}  // namespace
}  // namespace hipsentry::test
