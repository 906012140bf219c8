// What ROCm 7 adds or changes, and the ways of the HIP that follows 7.2.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("ROCm 7's new entry points are checked") {
  for (const std::string& runtime : rocm_7()) {
    for (const std::string name : {"every_new_fill", "every_new_copy", "every_new_launch"}) {
      expect_every_call_flagged(runtime, name);
      CHECK(Checked(scenario(runtime, name, true), on_any_gpu(), {"--redirect", "always"}).outcome.code == 0);
    }
    for (const std::string redirect : {"never", "always"}) {
      const Checked run(scenario(runtime, "rows_of_words_in_bytes"), on_any_gpu(), {"--redirect", redirect});
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
    }
  }
  expect_cases(rocm_7(), {{"rows_of_words_past_end", "out-of-bounds", {"use", "alloc"}, "end 4 bytes past the block"}});
}

TEST_CASE("hipFree of a pool block waits up to ROCm 6, and is a race from ROCm 7") {
  expect_cases(rocm_7(), {{"plain_free_of_pool_block", "stream-race", kAllMarks, "does not wait for a pool's block"}});
  for (const std::string& runtime : modern_runtimes()) {
    INFO(runtime);
    const Words command = scenario(runtime, "says_if_pool_free_waits");
    const std::string expected = runtime == "rocm7" ? "returns\n" : "waits\n";
    CHECK(execute(Folder(), command, on_simulated_gpu()).out == expected);
    CHECK(Checked(command, on_simulated_gpu()).outcome.out == expected);
  }
  for (const std::string& runtime : rocm_6())
    CHECK(Checked(scenario(runtime, "plain_free_of_pool_block"), on_any_gpu()).report.verdict() == "clean");
}

TEST_CASE("code that is loaded from a file, and queues that are made from descriptors, are seen") {
  for (const std::string& runtime : rocm_7()) {
    const Environment newer = with_preload(kPrograms + "libnewer_hip.so",
                                           preloaded(with_preload(kPrograms + "libnewer_rocr.so", on_simulated_gpu())));
    const auto report_of = [&](const std::string& name, bool fixed) {
      const Folder folder;
      CHECK_THAT(execute(folder, scenario(runtime, name, fixed), newer).out,
                 contains("a code object from a file") && contains("a queue from a descriptor"));
      return ask_tool(folder, {"report", "trace"});
    };
    CHECK(report_of("small_block_reused", false).errors() == Words{"use-after-free"});
    CHECK_THAT(text_of(report_of("kernel_traps", false).only("gpu-fault").at("message")), contains("a kernel trapped"));
    CHECK(report_of("kernel_traps", true).verdict() == "clean");
  }
}

TEST_CASE("a program that is started through the dynamic linker has its own lines") {
  const std::string linker = "/lib64/ld-linux-x86-64.so.2";
  const Checked run(Words{linker} + scenario("system", "double_free"), on_any_gpu());
  expect_marks(run.report.only("double-free"), kAllMarks);
  CHECK_THAT(text_of(Checked({linker, "/bin/true"}, {}).report.json.at("evidence")), contains("no process called"));
}

}  // namespace
}  // namespace hipsentry::test
