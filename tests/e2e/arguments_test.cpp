// Which kernel faulted, and what its arguments say about the fault.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("a fault is explained by the arguments of the kernel that was running") {
  const Words both = {"use", "alloc"};
  expect_cases(
      runtimes(),
      {{"negative_index", "gpu-fault", both, "8 MiB before the start of a 64 MiB block, which is argument 1 of poke"},
       {"far_index", "gpu-fault", both, "3 GiB before the start of a 4 MiB block"},
       {"wrapped_index_into_freed", "gpu-fault", both, "likely overflowed, on argument 1"},
       {"plain_host_pointer", "gpu-fault", {"use"}, "host memory that was never registered: argument 1 of poke"},
       {"host_pointer_of_registered",
        "gpu-fault",
        both,
        "needs the one from hipHostGetDevicePointer",
        "application",
        {},
        {{"SIMGPU_SVM", "0"}}},
       {"overrun_beside_host_pointer", "gpu-fault", both, "which is argument 2 of poke_second"},
       {"unfilled_table", "gpu-fault", both,
        "argument 1 of chase(char* const*) is a 4 KiB tensor that nothing had written"}},
      on_simulated_gpu());
}

TEST_CASE("the kernel that failed is named among many, by its packet or for certain") {
  expect_cases(
      runtimes(),
      {{"same_launch_three_times", "gpu-fault", {"use"}, "likely: its packet is where"},
       {"trap_among_other_streams", "gpu-fault", {"use"}, "likely: its packet is where"},
       {"trap_among_other_streams", "gpu-fault", {"use"}, "certain: all work before it", "application", {"--deep"}}},
      on_simulated_gpu());
  expect_cases(
      modern_runtimes(),
      {{"overrun_in_graph", "gpu-fault", {"use", "alloc"}, "which is argument 1 of poke"},
       {"overrun_in_graph", "gpu-fault", {"use", "alloc"}, "which is argument 1 of poke", "application", {"--deep"}}},
      on_simulated_gpu());
}

TEST_CASE("a fault that is not explained ends by suggesting --deep") {
  for (const std::string& runtime : rocm_7()) {
    const auto last_line = [&](const std::string& name, const Words& options) {
      return lines_of(Checked(scenario(runtime, name), on_simulated_gpu(), options).outcome.err).back();
    };
    CHECK_THAT(last_line("fault_on_unknown", {}), contains("hipsentry run --deep"));
    CHECK_THAT(last_line("fault_on_unknown", {"--deep"}), !contains("hipsentry run --deep"));
    CHECK_THAT(last_line("negative_index", {}), !contains("hipsentry run --deep"));
  }
}

TEST_CASE("a read of memory that nothing can have written is a warning") {
  const Words both = {"use", "alloc"};
  expect_cases(runtimes(),
               {{"copies_unwritten_block", "uninitialised-read", both, "that nothing has written", "clean"}},
               on_simulated_gpu());
  expect_cases(rocm_7(),
               {{"kernel_reads_unwritten_tensor", "uninitialised-read", both, "argument 2 of copy_byte", "clean"}},
               on_simulated_gpu());
}

}  // namespace
}  // namespace hipsentry::test
