// --guard, --poison and --deep.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

const Words kAfter = {"--guard", "after"};
const Words kUseAndAlloc = {"use", "alloc"};
const Environment kWithAllocator = {{"ALLOCATOR", kPrograms + "libc10_stand_in.so"}};

void expect_clean(const Checked& run) {
  INFO(run.outcome.err);
  CHECK(run.outcome.code == 0);
  CHECK(run.report.verdict() == "clean");
}

TEST_CASE("a guard stops an access just outside a block") {
  const std::string past = "just past the end of a 3.91 KiB block, which is argument 1 of poke";
  expect_cases(
      runtimes(),
      {{"leaves_small_block", "gpu-fault", kUseAndAlloc, past, "application", kAfter},
       {"leaves_small_block", "gpu-fault", kUseAndAlloc, "certain: all work before it", "application", kDeep},
       {"leaves_small_block",
        "gpu-fault",
        kUseAndAlloc,
        "just before the start of",
        "application",
        {"--guard", "before"},
        {{"OFFSET", "-1"}}},
       {"leaves_small_block",
        "gpu-fault",
        kUseAndAlloc,
        "1 MiB past the end",
        "application",
        kAfter,
        {{"OFFSET", "1052576"}}},
       {"leaves_small_block", "gpu-fault", kUseAndAlloc, past, "application", kAfter + Words{"--redirect", "always"}},
       {"leaves_pitched_block", "gpu-fault", kUseAndAlloc, "past the end of a 768 byte block", "application", kAfter}},
      on_simulated_gpu());
  expect_cases(
      modern_runtimes(),
      {{"leaves_fine_grained_block", "gpu-fault", kUseAndAlloc, past, "application", kAfter},
       {"leaves_pool_block", "gpu-fault", kUseAndAlloc, "past the end of a 3.91 KiB pool block", "application", kDeep}},
      on_simulated_gpu());
  for (const std::string& runtime : rocm_7()) {
    const Checked plain(scenario(runtime, "leaves_small_block"), on_simulated_gpu());
    CHECK(plain.report.verdict() == "clean");
    CHECK_THAT(text_of(plain.report.json.at("coverage")), contains("--deep"));
  }
}

TEST_CASE("a guard stops an access just outside a tensor") {
  const std::string past = "just past the end of a 3.91 KiB tensor, which is argument 1 of poke";
  expect_cases(
      runtimes(),
      {{"leaves_tensor", "gpu-fault", kUseAndAlloc, past, "application", kDeep},
       {"leaves_tensor", "gpu-fault", kUseAndAlloc, past, "application", kAfter + Words{"--redirect", "always"}}},
      on_simulated_gpu() + kWithAllocator);
}

TEST_CASE("a write in the slack before a guard is found at the free or at exit") {
  const Environment slack = {{"SIZE", "100"}, {"OFFSET", "101"}};
  const Environment leak = slack + Environment{{"LEAK", "1"}};
  expect_cases(
      runtimes(),
      {{"leaves_small_block", "out-of-bounds", {"alloc", "free"}, "1 byte past the end", "application", kAfter, slack},
       {"leaves_small_block", "out-of-bounds", {"alloc"}, "padding was written", "application", kAfter, leak},
       {"leaves_small_block",
        "out-of-bounds",
        {"alloc"},
        "red zone was written",
        "application",
        {"--redzone", "64"},
        leak},
       {"leaves_tensor", "out-of-bounds", {"alloc"}, "a 100 byte tensor", "application", kAfter, slack},
       {"leaves_tensor", "out-of-bounds", {"alloc"}, "a 100 byte tensor", "application", kDeep, leak}},
      on_simulated_gpu() + kWithAllocator);
  expect_cases(
      modern_runtimes(),
      {{"leaves_pool_block", "out-of-bounds", {"alloc"}, "a 100 byte pool block", "application", kAfter, slack}},
      on_simulated_gpu());
}

TEST_CASE("guarded blocks can be asked about, shared, reached by peers and redirected") {
  for (const std::string& runtime : runtimes()) {
    INFO(runtime);
    expect_clean(Checked(scenario(runtime, "asks_about_blocks"), on_simulated_gpu(), kDeep));
    expect_clean(Checked(scenario(runtime, "asks_about_blocks"), on_simulated_gpu("apu:512"),
                         kDeep + Words{"--redirect", "always", "--quarantine", "1M"}));
    expect_clean(
        Checked(scenario(runtime, "peer_writes_small_block"), on_simulated_gpu("discrete:512,discrete:512"), kDeep));
  }
  for (const std::string& runtime : modern_runtimes())
    expect_clean(Checked(scenario(runtime, "shares_small_block"), on_simulated_gpu(), kDeep));
}

TEST_CASE("a tensor's memory is reused, but not while another stream or a graph may name it") {
  for (const std::string& runtime : modern_runtimes()) {
    const Checked run(scenario(runtime, "reuses_tensors_with_care"), on_simulated_gpu() + kWithAllocator, kAfter);
    expect_clean(run);
    CHECK(run.report.process().at("guarded_tensors") == run.report.process().at("tensors").get<int>() - 3);
    CHECK_THAT(text_of(run.report.json.at("coverage")), contains("Tensors are not guarded if"));
  }
}

TEST_CASE("past a limit, blocks go unguarded and no allocation fails") {
  const Folder root;
  std::filesystem::create_directories(root / "proc/sys/vm");
  put_file(root / "proc/sys/vm/max_map_count", "400\n");
  for (const std::string& runtime : modern_runtimes()) {
    const Checked run(scenario(runtime, "many_small_blocks"), on_simulated_gpu(),
                      kDeep + Words{"--system-root", root / ""});
    expect_clean(run);
    CHECK_THAT(run.outcome.err, contains("vm.max_map_count leaves room for 100 guards"));
    CHECK_THAT(text_of(run.report.json.at("coverage")), contains("behind 100 of 300 blocks"));
    expect_clean(Checked(scenario(runtime, "fills_gpu_after_pool_blocks"), on_simulated_gpu("discrete:256"), kAfter));
  }
}

TEST_CASE("poison fills new blocks and tensors, and never what another stream has written") {
  for (const std::string& runtime : modern_runtimes()) {
    for (const Words& options : {Words{"--poison"}, kDeep, kDeep + Words{"--redirect", "always"}}) {
      INFO(runtime << " " << Json(options));
      const Environment gpu = on_simulated_gpu() + kWithAllocator;
      CHECK(Checked(scenario(runtime, "reads_new_memory"), gpu, options).outcome.out == "-1 -1 -1 -1\n");
      expect_clean(Checked(scenario(runtime, "writes_new_tensor_on_side_stream"), gpu, options));
    }
  }
}

TEST_CASE("a preload by hand needs only the variable") {
  for (const std::string& runtime : rocm_7()) {
    const Folder folder;
    execute(folder, scenario(runtime, "leaves_tensor"),
            preloaded(on_simulated_gpu() + kWithAllocator + Environment{{"HIPSENTRY_DEEP", "1"}}));
    expect_marks(ask_tool(folder, {"report", "trace"}).only("gpu-fault"), kUseAndAlloc);
  }
}

}  // namespace
}  // namespace hipsentry::test
