// Each kind of finding, on real runtimes: found with the right lines, found again by replay, and absent from the twin.
#include <csignal>

#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("allocation and release") {
  expect_cases(runtimes(), {{"zero_size", "zero-size-alloc", {"use", "alloc"}, "0 bytes"},
                            {"null_free", "null-free", {"use"}, "null pointer"},
                            {"double_free", "double-free", kAllMarks, "already freed"},
                            {"interior_free", "invalid-free", {"use", "alloc"}, "256 bytes into a 1 MiB block"},
                            {"unknown_free", "invalid-free", {"use"}, "not a block"},
                            {"failed_call", "api-error", {"use"}, "hipErrorInvalidDevice"},
                            {"leak", "leak", {"alloc"}, "3 MiB in 3 blocks"}});
}

TEST_CASE("use after free") {
  expect_cases(runtimes(),
               {{"fill_after_free", "use-after-free", kAllMarks, "4 KiB into a 1 MiB block freed"},
                {"copy_after_free", "use-after-free", kAllMarks, "the source is"},
                {"launch_after_free", "use-after-free", kAllMarks, "argument 1 of touch(char const*)"},
                {"packed_after_free", "use-after-free", kAllMarks, "argument 1 of touch_packed(TwoPointers) holds"},
                {"use_after_reset", "use-after-free", kAllMarks, "freed"},
                {"use_after_reuse", "use-after-free", kAllMarks, "--hold-addresses 0"},
                {"use_after_async_free", "use-after-free", kAllMarks, "pool block"},
                {"shares_after_free", "use-after-free", kAllMarks, "shared pointer"}});
  expect_cases(modern_runtimes(), {{"use_after_ipc_close", "use-after-free", kAllMarks, "imported block"}},
               on_any_gpu());
  expect_cases(rocm_6(), {{"pool_pointer_imported_twice", "use-after-free", kAllMarks, "imported block"}});
  for (const std::string& runtime : rocm_6()) {
    const Checked reused(scenario(runtime, "pool_pointer_imported_twice", true), on_any_gpu(),
                         {"--hold-addresses", "0"});
    CHECK(reused.report.verdict() == "clean");
  }
}

TEST_CASE("bounds and null") {
  expect_cases(runtimes(), {{"fill_past_end", "out-of-bounds", {"use", "alloc"}, "end 1 byte past the block"},
                            {"copy_past_end", "out-of-bounds", {"use", "alloc"}, "end 1000 bytes past the block"},
                            {"fill_through_null", "null-access", {"use", "alloc"}, "hipMalloc of 0 bytes"},
                            {"fill_after_failed_allocation", "null-access", {"use", "alloc"}, "16 TiB, which failed"}});
}

TEST_CASE("faults are attributed") {
  expect_cases(runtimes(),
               {{"fault_on_freed", "gpu-fault", {"free", "alloc"}, "572 KiB into a 3 MiB block freed"},
                {"fault_past_end",
                 "gpu-fault",
                 {"use", "alloc"},
                 "poke(char*, long, char) was given that block, and likely overran it"},
                {"fault_on_null", "gpu-fault", {}, "chase(char* const*) on the null stream"},
                {"fault_on_unknown", "gpu-fault", {}, "no allocation that hipsentry saw", "unknown"},
                {"fault_on_live", "gpu-fault", {"use", "alloc"}, "8 KiB into a 1 MiB block that is live", "runtime"},
                {"fault_through_stale_word", "gpu-fault", kAllMarks, "with a stale word"},
                {"fault_on_wrapped_index", "gpu-fault", {"use", "alloc"}, "32-bit index"}},
               on_simulated_gpu());
  expect_cases(runtimes(), {{"fault_on_registered", "gpu-fault", {"alloc"}, "hipHostGetDevicePointer", "unknown"}},
               on_simulated_gpu() + Environment{{"SIMGPU_SVM", "0"}});
}

TEST_CASE("virtual memory") {
  expect_cases(modern_runtimes(),
               {{"remap_without_access", "vmm-no-access", {"use", "alloc"}, "no access set since it was mapped"},
                {"remap_lost_by_driver",
                 "gpu-fault",
                 {"use", "alloc"},
                 "every call was valid and the page was mapped read-write",
                 "runtime"},
                {"copy_across_hole", "vmm-unmapped", {"use", "free"}, "runs on to"},
                {"launch_after_unmap", "vmm-unmapped", {"use", "free"}, "mapping unmapped"},
                {"write_to_read_only", "vmm-no-access", {"use"}, "read-only"},
                {"fault_on_read_only", "gpu-fault", {"use"}, "wrote to a read-only mapping"},
                {"mapping_on_other_device", "vmm-no-access", {"use"}, "gives device 1 no access"},
                {"use_after_refused_access", "vmm-no-access", {"use", "alloc"}, "no access"},
                {"map_twice", "vmm-misuse", {"use", "alloc"}, "overlaps"},
                {"map_outside_reservation", "vmm-misuse", {"use"}, "not inside a reservation"},
                {"unmap_twice", "vmm-misuse", {"use", "free"}, "nothing is mapped"},
                {"release_twice", "vmm-misuse", {"use", "free"}, "already released"},
                {"free_mapped_reservation", "vmm-misuse", {"use"}, "still holds"},
                {"access_over_gap", "vmm-misuse", {"use"}, "nothing is mapped"},
                {"unmap_under_kernel", "stream-race", {"use", "free"}, "is unmapped on the null stream while touch"},
                {"sleeps_with_reservation", "out-of-memory", {}, "8 MiB released under reservations"},
                {"reserves_too_much", "out-of-memory", {"use"}, "not GPU memory"}},
               on_simulated_gpu("discrete:512,discrete:512"));
}

TEST_CASE("stream order and graphs") {
  expect_cases(
      runtimes(),
      {{"use_before_async_allocation", "stream-race", {"use", "alloc"}, "is not ordered after the hipMallocAsync"},
       {"async_free_under_kernel", "stream-race", kAllMarks, "record an event on stream"},
       {"graph_after_free", "use-after-free", kAllMarks, "put in the graph by hipLaunchKernel"},
       {"built_graph_after_free", "use-after-free", kAllMarks, "hipGraphAddKernelNode"},
       {"updated_graph_after_free", "use-after-free", kAllMarks, "argument 1 of touch"},
       {"child_graph_after_free", "use-after-free", kAllMarks, "destination of a node"},
       {"allocation_breaks_capture", "capture-violation", {"use"}, "begun by hipStreamBeginCapture"}});
  expect_cases(modern_runtimes(),
               {{"query_breaks_capture", "capture-violation", {"use"}, "broke the capture"},
                {"fault_on_graph_memory", "gpu-fault", {"use", "alloc"}, "graph block that is live", "runtime"}},
               on_simulated_gpu());
  expect_cases(runtimes(), {{"other_devices_block", "wrong-device", {"use", "alloc"}, "runs on device 1"}},
               on_simulated_gpu("discrete:512,discrete:512"));
}

TEST_CASE("legal patterns stay silent") {
  const auto expect_clean = [](const std::string& runtime, const std::string& name, const Words& options = {}) {
    INFO(name << " on " << runtime);
    const Checked run(scenario(runtime, name, true), on_any_gpu(), options);
    CHECK(run.outcome.code == 0);
    CHECK(run.report.verdict() == "clean");
    return run.outcome.out;
  };
  for (const std::string& runtime : runtimes()) {
    CHECK(expect_clean(runtime, "legal_lookalikes") == "reused: no\n");
    CHECK(expect_clean(runtime, "legal_lookalikes", {"--hold-addresses", "0"}) == "reused: yes\n");
    expect_clean(runtime, "legal_orderings");
  }
  for (const std::string& runtime : modern_runtimes()) expect_clean(runtime, "legal_mappings");
}

TEST_CASE("every entry point is checked") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string name : {"every_fill", "every_copy", "every_launch"})
      expect_every_call_flagged(runtime, name);
  }
}

TEST_CASE("every allocator is seen") {
  // ROCm 5.2 has fine-grained memory only when it is asked to.
  const Environment gpu = on_any_gpu() + Environment{{"HSA_FORCE_FINE_GRAIN_PCIE", "1"}};
  for (const std::string& runtime : runtimes()) {
    INFO(runtime);
    const Checked bug(scenario(runtime, "every_allocator"), gpu, {"--on-error", "block"});
    CHECK(bug.outcome.code == 0);
    CHECK(bug.report.errors() == Words(lines_of(bug.outcome.out).size(), "out-of-bounds"));

    const Checked twin(scenario(runtime, "every_allocator", true), gpu);
    CHECK(twin.outcome.code == 0);
    CHECK(twin.report.verdict() == "clean");
  }
}

TEST_CASE("the finding comes before the fault, and the policy decides what follows") {
  for (const std::string& runtime : runtimes()) {
    const Words command = scenario(runtime, "launch_after_free");
    const Environment gpu = on_simulated_gpu() + kAbortAtFault;
    const Outcome plain = execute(Folder(), command, gpu);
    CHECK(plain.signal == SIGABRT);
    CHECK_THAT(plain.err, contains("Memory access fault by GPU node-1"));

    const Outcome reported = execute(Folder(), command, preloaded(gpu));
    CHECK(reported.signal == SIGABRT);
    CHECK(has_in_order(reported.err, "error: use-after-free in hipLaunchKernel", "error: gpu-fault"));
    CHECK_THAT(reported.err, contains("lifetimes.hip:"));
    CHECK_THAT(reported.err, contains("Memory access fault by GPU node-1"));

    const Outcome blocked = execute(Folder(), command, preloaded(gpu) + Environment{{"HIPSENTRY_ON_ERROR", "block"}});
    CHECK(blocked.code == 0);
    CHECK(blocked.out == "launch: hipErrorInvalidValue\n");
    CHECK_THAT(blocked.err, !contains("fault"));

    const Outcome aborted = execute(Folder(), command, preloaded(gpu) + Environment{{"HIPSENTRY_ON_ERROR", "abort"}});
    CHECK(aborted.signal == SIGABRT);
    CHECK(aborted.out.empty());
    CHECK_THAT(aborted.err, contains("use-after-free") && !contains("fault"));
  }
}

TEST_CASE("a suppressed finding is not printed, blocked or reported") {
  const Folder folder;
  put_file(folder / "match.json", R"([{"kind": "double-*", "function": "double_free", "file": "lifetimes.hip"}])");
  put_file(folder / "other.json", R"([{"kind": "double-free", "function": "elsewhere"}])");
  for (const std::string& runtime : runtimes()) {
    const Checked hidden(scenario(runtime, "double_free"), on_any_gpu(),
                         {"--suppress", folder / "match.json", "--on-error", "abort"});
    CHECK(hidden.outcome.code == 0);
    CHECK_THAT(hidden.outcome.err, !contains("double-free"));
    CHECK(hidden.report.verdict() == "clean");
    CHECK(hidden.report.process().at("suppressed") == 1);

    const Checked shown(scenario(runtime, "double_free"), on_any_gpu(), {"--suppress", folder / "other.json"});
    CHECK(shown.report.errors() == Words{"double-free"});
    CHECK(ask_tool(shown.folder, {"replay", "trace", "--suppress", folder / "match.json"}).verdict() == "clean");
  }
}

TEST_CASE("a bad call is blocked on every thread while its suppression is being decided") {
  const Folder folder;
  put_file(folder / "match.json", R"([{"file": "tensors.hip"}])");
  put_file(folder / "other.json", R"([{"kind": "leak"}])");
  const auto forwarded = [&](const std::string& rules, bool fixed = false) {
    return Checked(scenario(runtimes().back(), "threads_fill_dead_tensor", fixed), on_any_gpu(),
                   {"--suppress", folder / rules, "--on-error", "block"})
        .outcome.out;
  };
  CHECK(forwarded("other.json") == "0 of 160\n");
  CHECK(forwarded("match.json") == "160 of 160\n");
  CHECK(forwarded("other.json", true) == "160 of 160\n");
}

TEST_CASE("tensors are checked again after a capture has ended with its stream or its device") {
  expect_cases(modern_runtimes(), {{"tensor_after_destroyed_capture", "use-after-free", {"use"}, "tensor freed"}});
  expect_cases(rocm_7(), {{"tensor_after_reset_capture", "use-after-free", {"use"}, "tensor freed"}});
}

TEST_CASE("a fault names the earlier owners of its address") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "fault_on_reused"), on_simulated_gpu(), {"--hold-addresses", "0"});
    CHECK(related(run.report.only("gpu-fault"), "earlier-owner").size() == 2);
  }
}

TEST_CASE("incident 5 is told apart when the process does not abort") {
  for (const std::string& runtime : modern_runtimes()) {
    const Environment gpu = on_simulated_gpu() + Environment{{"CLAIM_FAULTS", "1"}};
    const Checked forgotten(scenario(runtime, "remap_without_access"), gpu);
    CHECK(forgotten.outcome.code == 0);
    CHECK(forgotten.report.errors() == Words{"vmm-no-access", "gpu-fault"});
    CHECK(forgotten.report.verdict() == "application");

    const Checked lost(scenario(runtime, "remap_lost_by_driver"), gpu);
    CHECK(lost.outcome.code == 0);
    CHECK(lost.report.errors() == Words{"gpu-fault"});
    CHECK(lost.report.verdict() == "runtime");
  }
}

TEST_CASE("incident 2: thousands of failed probes make one note") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "probes_for_kernels"), on_any_gpu());
    CHECK(run.report.only("api-error").at("count") == 6000);
    CHECK(run.report.verdict() == "clean");
  }
}

TEST_CASE("incident 4: a hang names the call and the work that it waits for") {
  for (const std::string& runtime : runtimes()) {
    const Folder folder;
    Child hung(folder, scenario(runtime, "hangs"),
               preloaded(on_simulated_gpu()) +
                   Environment{{"HIPSENTRY_HANG_TIMEOUT", "1s"}, {"HIPSENTRY_SYNC_INTERVAL", "50ms"}});
    REQUIRE(eventually([&] { return occurrences(hung.err(), "hang in hipStreamSynchronize") == 1; }));
    hung.kill(SIGKILL);
    const Findings report = ask_tool(folder, {"report", "trace"});
    const Json hang = report.of("hang").back();
    expect_marks(hang, {"use"});
    REQUIRE(related(hang, "in-flight").size() == 1);
    CHECK_THAT(text_of(related(hang, "in-flight")[0].at("text")), contains("touch(char const*) on stream"));
    CHECK(report.verdict() == "unknown");
    CHECK(report.code == 3);
    CHECK(report.process().at("ending") == "the trace ends inside hipStreamSynchronize");
    CHECK(Checked(scenario(runtime, "hangs", true), on_simulated_gpu(), {"--hang-timeout", "30s"})
              .report.of("hang")
              .empty());
  }
}

TEST_CASE("incident 4: a program that uses only HSA gets its fault attributed") {
  const Checked run({kPrograms + "late_loader", "hsa"}, on_simulated_gpu());
  const Json fault = run.report.only("gpu-fault");
  CHECK(fault.at("offset") == 0x5000);
  CHECK(fault.at("block").at("size") == 64 << 20);
  CHECK_THAT(text_of(fault.at("stacks").at("alloc")), contains("use_hsa_alone"));
  CHECK_THAT(text_of(run.report.json.at("coverage")), contains("No HIP call was seen"));
  CHECK(run.report.process().at("devices").at(0).at("peak") == 96 << 20);
  CHECK(run.report.process().at("devices").at(0).at("capacity") == uint64_t{8} << 30);
  CHECK(Checked({kPrograms + "late_loader", "hsa", "fixed"}, on_simulated_gpu()).report.verdict() == "clean");
}

}  // namespace
}  // namespace hipsentry::test
