// The CUDA driver's hooks, on a stand-in for the driver.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

const Environment kStandIn = {{"LD_LIBRARY_PATH", kPrograms + "cuda"}};

TEST_CASE("the CUDA driver's calls give the same findings as HIP's") {
  expect_cases({"cuda"},
               {{"launch_after_free", "use-after-free", kAllMarks, "argument 1 of touch holds"},
                {"double_free_by_looked_up_function", "double-free", kAllMarks, "already freed"},
                {"fill_past_last_row", "out-of-bounds", {"use", "alloc"}, "end 512 bytes past the block"},
                {"copy_from_freed_block", "use-after-free", kAllMarks, "the source is"},
                {"free_on_another_stream", "stream-race", kAllMarks, "cuMemsetD8Async"},
                {"fill_after_unmap", "vmm-unmapped", kAllMarks, "2 MiB mapping"}},
               kStandIn);
}

TEST_CASE("a CUDA kernel that gets the handle of one in a destroyed context has its own name and arguments") {
  expect_cases({"cuda"},
               {{"kernel_after_reset", "use-after-free", kAllMarks, "argument 2 of scale holds"},
                {"kernel_after_context_is_destroyed", "use-after-free", kAllMarks, "argument 2 of scale holds"}},
               kStandIn);
}

TEST_CASE("under --deep, an illegal access on NVIDIA has its kernel and its likeliest argument") {
  expect_cases({"cuda"},
               {{"overrun_before_more_work",
                 "gpu-fault",
                 {"use", "alloc"},
                 "poke made an illegal access, most likely past the end of argument 2, a 3.91 KiB block",
                 "application",
                 {"--deep"}}},
               kStandIn);
}

TEST_CASE("an NVIDIA GPU is described, and the options for ROCm do not change its memory") {
  const Words options = {"--redirect", "always", "--quarantine", "1G", "--redzone", "4K"};
  const Checked run(scenario("cuda", "runs_out"), kStandIn, options);
  CHECK_THAT(text_of(run.report.only("out-of-memory").at("message")), contains("32 TiB on device 0"));
  const Json device = run.report.process().at("devices").at(0);
  CHECK(device.at("name") == "Stand-in");
  CHECK(device.at("capacity") == 64 << 20);
  CHECK(device.at("reason") == "an NVIDIA GPU");
  CHECK(Checked(scenario("cuda", "runs_out", true), kStandIn, options).report.of("out-of-memory").empty());

  const Checked freed(scenario("cuda", "launch_after_free"), kStandIn, options);
  CHECK_THAT(read_file(freed.folder.files("trace", "000000").at(0)), contains("\"free\"") && !contains("\"keep\""));
}

}  // namespace
}  // namespace hipsentry::test
