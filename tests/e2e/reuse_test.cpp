// Stale pointers into memory that the runtime would have handed out again, and the holds that keep it from that.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

const std::string kReused = "Freed addresses were handed out again";

std::string coverage_of(const Checked& run) { return text_of(run.report.json.at("coverage")); }

TEST_CASE("a stale pointer is found for every size and kind of block, on every machine") {
  for (const std::string& runtime : runtimes()) {
    for (const Environment& machine : every_machine()) {
      INFO(runtime << " with " << Json(machine));
      const Checked bug(scenario(runtime, "stale_pointers_of_every_kind"), machine, {"--on-error", "block"});
      REQUIRE(bug.outcome.code == 0);
      CHECK(bug.report.errors() == Words{"use-after-free", "use-after-free", "use-after-free", "double-free"});
      for (const Json& finding : bug.report.json.at("findings")) {
        if (finding.at("severity") == "error") CHECK(finding.at("count").dump() == bug.outcome.out);
      }
      CHECK(ask_tool(bug.folder, {"replay", "trace"}).json.at("findings") == bug.report.json.at("findings"));

      const Checked twin(scenario(runtime, "stale_pointers_of_every_kind", true), machine);
      CHECK(twin.outcome.code == 0);
      CHECK(twin.report.verdict() == "clean");
    }
  }
}

TEST_CASE("a small block is kept from reuse, or the coverage says that it was not") {
  for (const std::string& runtime : runtimes()) {
    INFO(runtime);
    const Words command = scenario(runtime, "small_block_reused");
    const Checked held(command, on_simulated_gpu());
    CHECK(held.outcome.code == 0);
    CHECK(held.outcome.out == "same address: 0\n");
    CHECK(held.report.errors() == Words{"use-after-free"});
    expect_marks(held.report.only("use-after-free"), kAllMarks);
    CHECK_THAT(coverage_of(held), !contains(kReused));

    const Checked not_held(command, on_simulated_gpu(),
                           {runtime == "rocm7" ? "--hold-memory" : "--hold-addresses", "0"});
    CHECK(not_held.outcome.out == "same address: 1\n");
    CHECK(not_held.report.errors().empty());
    CHECK_THAT(coverage_of(not_held), contains(kReused + " by 1 allocation,"));
  }
}

TEST_CASE("a second free after reuse does not take the new owner's block") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string pool : {"0", "1"}) {
      INFO(runtime << ", pool " << pool);
      const Environment gpu = on_any_gpu() + Environment{{"POOL", pool}};
      const Checked bug(scenario(runtime, "second_free_after_reuse"), gpu);
      CHECK(bug.outcome.code == 0);
      CHECK(bug.report.errors() == Words{"double-free"});
      CHECK(Checked(scenario(runtime, "second_free_after_reuse", true), gpu).report.verdict() == "clean");
    }
  }
}

TEST_CASE("the start of a freed block is told from the end of a live one") {
  expect_cases(runtimes(), {{"freed_block_behind_live_one", "use-after-free", kAllMarks, "the start of a 64 KiB block"},
                            {"copy_from_large_pool_block", "use-after-free", kAllMarks, "100 MiB pool block"}});
  for (const std::string& runtime : runtimes()) {
    INFO(runtime);
    const Checked run(scenario(runtime, "ranges_that_end_at_other_blocks"), on_simulated_gpu());
    CHECK(run.outcome.code == 0);
    CHECK(run.report.verdict() == "clean");
    CHECK_THAT(coverage_of(run), contains("Not judged: 2 kernel arguments"));

    const auto kept_apart = [&](bool fixed) {
      return Checked(scenario(runtime, "freed_block_behind_other_argument", fixed), on_any_gpu(), {"--redzone", "64"})
          .report.errors();
    };
    CHECK(kept_apart(false) == Words{"use-after-free"});
    CHECK(kept_apart(true).empty());
  }
}

TEST_CASE("held blocks are hidden from queries, and give way before an allocation fails") {
  for (const std::string& runtime : modern_runtimes()) {
    for (const auto& [name, gpu] : std::map<std::string, std::string>{{"asks_about_memory", "discrete:8192"},
                                                                      {"needs_all_memory", "discrete:512"}}) {
      INFO(name << " on " << runtime);
      const Outcome plain = execute(Folder(), scenario(runtime, name), on_simulated_gpu(gpu));
      REQUIRE(plain.code == 0);
      const Checked run(scenario(runtime, name), on_simulated_gpu(gpu));
      CHECK(run.outcome.code == 0);
      CHECK(run.outcome.out == plain.out);
      CHECK_THAT(read_file(run.folder.files("trace", ".000000.").at(0)), contains("memory-hold"));
    }
  }
}

TEST_CASE("holding pool blocks disturbs no stream and no pool") {
  for (const std::string& runtime : modern_runtimes()) {
    for (const std::string name :
         {"pool_frees_on_many_streams", "pools_come_and_go", "pool_destroyed_under_work",
          "small_requests_get_large_pool_blocks", "pool_frees_on_threads_own_streams", "reset_during_capture"}) {
      INFO(name << " on " << runtime);
      const Checked run(scenario(runtime, name), on_simulated_gpu("discrete:512"));
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
    }
  }
}

TEST_CASE("a pool block stays held when its stream is destroyed, and after a capture that ended with its stream") {
  expect_cases(modern_runtimes(), {{"pool_block_outlives_stream", "use-after-free", kAllMarks, "64 KiB pool block"}});
}

TEST_CASE("under torchrun on ROCm 7, a stale pointer to a block that was allocated over has its three Python lines") {
  if (!have_torchrun() || rocm_7().empty()) return;
  const Words command = torchrun("stale_buffer.py", "rocm7");
  const Folder folder;
  // The workers need a Python that can load this ROCm's C library.
  const Environment gpu =
      on_simulated_gpu() + Environment{{"PYTHON_EXEC", ROCM7_DIR "/usr/bin/python3"}, {"TMPDIR", folder.path()}};
  CHECK(occurrences(execute(folder, command + Words{"buggy"}, gpu).out, "same address: True") == 2);

  const Checked bug(command + Words{"buggy"}, gpu);
  CHECK(bug.outcome.code == 0);
  REQUIRE(bug.report.json.at("processes").size() == 2);
  CHECK(bug.report.errors() == Words{"use-after-free"});
  const Json finding = bug.report.only("use-after-free");
  CHECK(finding.at("rank") == 1);
  CHECK(finding.at("block").at("size") == 64 << 10);
  CHECK_THAT(text_of(bug.report.process().at("runtimes")), contains("libamdhip64.so.7"));
  for (const std::string& mark : kAllMarks) {
    Json python_frames = Json::array();
    for (const Json& frame : finding.at("stacks").at(mark)) {
      if (frame.at("python") == true) python_frames.push_back(frame);
    }
    CHECK_THAT(source_line(python_frames), contains("@" + mark));
    CHECK_THAT(bug.outcome.err, contains("stale_buffer.py:" + python_frames.at(0).at("line").dump()));
  }
  CHECK(Checked(command + Words{"fixed"}, gpu).report.verdict() == "clean");
}

}  // namespace
}  // namespace hipsentry::test
