// The redirect, the account of an out-of-memory, the retry, the quarantine and red zones.
#include <set>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

/// A machine with plenty of RAM, whatever the one that runs the tests has.
struct RoomyMachine {
  Folder root;

  RoomyMachine() { put_file(root / "proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 12582912 kB\n"); }
  Environment with(const std::string& devices) const {
    return on_simulated_gpu(devices) + Environment{{"HIPSENTRY_SYSTEM_ROOT", root.path()}};
  }
};

Json device_of(const Checked& run) { return run.report.process().at("devices").at(0); }

TEST_CASE("a 512 MiB APU runs a program that needs 4 GiB") {
  const RoomyMachine machine;
  for (const std::string& runtime : modern_runtimes()) {
    INFO(runtime);
    const Words command = scenario(runtime, "needs_four_gib");
    const Environment apu = machine.with("apu:512");
    CHECK_THAT(execute(Folder(), command, apu).err, contains("hipErrorOutOfMemory"));
    for (const std::string kind : {"coherent", "noncoherent", "managed"}) {
      const Checked run(command, apu, {"--host-memory", kind});
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
      CHECK(occurrences(run.outcome.err, "from system RAM, as " + kind + " memory") == 1);
      CHECK(device_of(run).at("peak_redirected") == 29 * 128 * kMebibyte);
      CHECK(device_of(run).at("peak") <= 448 * kMebibyte);
    }
  }
}

TEST_CASE("only an APU is redirected, unless the user says otherwise") {
  const RoomyMachine machine;
  for (const std::string& runtime : runtimes()) {
    const auto decision = [&](const Environment& environment, const Words& options = {}) {
      const Checked run(scenario(runtime, "needs_four_gib"), environment, options);
      return std::pair(run.outcome.code, text_of(run.report.process().at("devices").back().at("reason")));
    };
    using Decision = std::pair<int, std::string>;
    const Environment pair = machine.with("apu:512,discrete:512");
    CHECK(decision(pair + Environment{{"DEVICE", "1"}}) == Decision{1, "not an APU"});
    CHECK(decision(pair + Environment{{"DEVICE", "1"}}, {"--redirect", "always"}) == Decision{0, "--redirect always"});
    CHECK(decision(pair, {"--redirect", "never"}) == Decision{1, "--redirect never"});
    // ROCm 5.2 does not know that this is an APU.
    if (runtime != "system") CHECK(decision(pair) == Decision{0, "an APU, according to HIP"});

    // The runtime calls this GPU a discrete gfx1030, as an old one does under HSA_OVERRIDE_GFX_VERSION.
    const std::string node = machine.root / "sys/class/kfd/kfd/topology/nodes/1/properties";
    put_file(node, "cpu_cores_count 0\nsimd_count 24\ngfx_target_version 110003\nlocation_id 512\ndomain 0\n");
    CHECK(decision(machine.with("discrete:512")) == Decision{0, "an APU, according to the kernel driver"});
    put_file(node, "cpu_cores_count 24\nsimd_count 912\ngfx_target_version 90402\nlocation_id 512\ndomain 0\n");
    CHECK_THAT(decision(machine.with("apu:512")).second, contains("MI300A"));
    std::filesystem::remove(node);
  }
}

TEST_CASE("the program sees one consistent device") {
  const RoomyMachine machine;
  for (const std::string& runtime : modern_runtimes()) {
    for (const std::string kind : {"coherent", "managed"}) {
      const Checked run(scenario(runtime, "one_consistent_device"), machine.with("apu:512"),
                        {"--host-limit", "4G", "--host-memory", kind});
      CHECK(run.outcome.code == 0);
      CHECK(device_of(run).at("peak_redirected") == 3000 * kMebibyte);
      CHECK_THAT(text_of(run.report.only("out-of-memory").at("related")), contains("budget in system RAM is 4 GiB"));
      CHECK(run.report.verdict() == "clean");
    }
  }
}

TEST_CASE("fills of redirected blocks are right, and linear ones do not wait for the stream") {
  for (const std::string& runtime : runtimes()) {
    INFO(runtime);
    const Environment gpu = on_simulated_gpu();
    for (const std::string name : {"every_fill", "every_copy"})
      CHECK(Checked(scenario(runtime, name, true), gpu, {"--redirect", "always"}).outcome.code == 0);
    const Checked run(scenario(runtime, "stalls"), gpu, {"--redirect", "always"});
    CHECK(run.outcome.code == 0);
    CHECK_THAT(run.outcome.out, contains("fill with zero: returns\nfill with a value: returns\n"));
  }
}

TEST_CASE("what cannot be redirected is explained") {
  const RoomyMachine machine;
  for (const std::string& runtime : modern_runtimes()) {
    const Environment apu = machine.with("apu:512");
    CHECK_THAT(text_of(Checked(scenario(runtime, "shares_a_large_block"), apu).report.process().at("notices")),
               contains("--redirect never"));
    CHECK(Checked(scenario(runtime, "shares_a_large_block", true), apu).report.process().at("notices").empty());
    CHECK_THAT(text_of(Checked(scenario(runtime, "exhausts_own_pool"), apu).report.only("out-of-memory").at("related")),
               contains("use hipMalloc"));
  }
  for (const std::string& runtime : modern_runtimes()) {
    const Checked run(scenario(runtime, "sleeps_with_reservation"), machine.with("apu:512"));
    CHECK_THAT(text_of(run.report.only("out-of-memory").at("related")), contains("expandable_segments:False"));
  }
}

TEST_CASE("a caching allocator stays within the budget, which ranks and cgroups narrow") {
  const RoomyMachine machine;
  for (const std::string& runtime : modern_runtimes()) {
    const auto expect_peak = [&](const Environment& more, const Words& options, uint64_t limit) {
      const Checked run(scenario(runtime, "caching_allocator"), machine.with("apu:512") + more, options);
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
      CHECK_FALSE(run.report.of("out-of-memory").empty());
      CHECK(device_of(run).at("peak_redirected") <= limit);
      CHECK(device_of(run).at("peak_redirected") > limit - 140 * kMebibyte);
    };
    expect_peak({}, {"--host-limit", "1G"}, 1024 * kMebibyte);
    expect_peak({{"LOCAL_WORLD_SIZE", "2"}}, {"--host-limit", "1G"}, 512 * kMebibyte);
    put_file(machine.root / "proc/self/cgroup", "0::/job/step\n");
    put_file(machine.root / "sys/fs/cgroup/job/memory.max", std::to_string(2048 * kMebibyte));
    put_file(machine.root / "sys/fs/cgroup/job/memory.current", std::to_string(1024 * kMebibyte));
    put_file(machine.root / "sys/fs/cgroup/job/step/memory.max", "max\n");
    expect_peak({}, {}, 768 * kMebibyte);
    std::filesystem::remove(machine.root / "proc/self/cgroup");
  }
}

TEST_CASE("an out-of-memory gets an account") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "runs_out_of_memory"), on_simulated_gpu("discrete:512"));
    const Json finding = run.report.only("out-of-memory");
    CHECK_THAT(source_line(finding.at("stacks").at("use")), contains("@use"));
    const std::vector<Json> live = related(finding, "live");
    REQUIRE(live.size() == 2);
    CHECK(live[0].at("bytes") == 300 * kMebibyte);
    CHECK_THAT(source_line(live[0].at("stack")), contains("@alloc"));
    CHECK(live[1].at("bytes") == 50 * kMebibyte);
    // HIP 7's pool has taken a whole chunk for its heap.
    const bool has_heap = runtime == "rocm7";
    CHECK(related(finding, has_heap ? "pool-heap" : "pools").at(0).at("bytes") == (has_heap ? 32 : 20) * kMebibyte);
    CHECK(run.report.verdict() == "unknown");
    CHECK(Checked(scenario(runtime, "runs_out_of_memory", true), on_simulated_gpu("discrete:512"))
              .report.of("out-of-memory")
              .empty());
  }
}

TEST_CASE("the account names ROCr's rounding and fragments, and HIP 7's pool heap") {
  const auto expect_named = [](const Words& runtimes, const std::string& name, const std::string& role,
                               uint64_t least) {
    for (const std::string& runtime : runtimes) {
      INFO(name << " on " << runtime);
      const Checked run(scenario(runtime, name), on_simulated_gpu("discrete:512"));
      const Json finding = run.report.only("out-of-memory");
      INFO(finding.at("related"));
      CHECK(related(finding, role).at(0).at("bytes") >= least * kMebibyte);
      for (const Json& rest : related(finding, "rest")) CHECK(rest.at("bytes") <= 8 * kMebibyte);
      CHECK(ask_tool(run.folder, {"replay", "trace"}).json.at("findings") == run.report.json.at("findings"));
      CHECK(Checked(scenario(runtime, name, true), on_simulated_gpu("discrete:512")).outcome.code == 0);
    }
  };
  expect_named(runtimes(), "runs_out_by_rounding", "rounding", 245);
  expect_named(runtimes(), "runs_out_by_fragments", "fragments", 345);
  expect_named(rocm_7(), "runs_out_by_pool_heap", "pool-heap", 380);
}

TEST_CASE("incident 3: the runtime holds freed memory") {
  if (!have_hip_5_2()) return;
  const Words command = scenario("system", "reallocates_after_callback");
  const Environment gpu = on_simulated_gpu("discrete:512");
  CHECK_THAT(execute(Folder(), command, gpu).err, contains("hipErrorOutOfMemory"));

  const Checked explained(command, gpu);
  const Json finding = explained.report.only("deferred-release");
  CHECK(explained.outcome.code == 1);
  CHECK(finding.at("message") == "0 bytes live; the runtime still holds 320 MiB that the program freed");
  CHECK_THAT(source_line(finding.at("stacks").at("free")), contains("@free"));
  CHECK_THAT(text_of(related(finding, "last-use").at(0).at("text")), contains("hipMemsetAsync on stream"));
  CHECK(explained.report.verdict() == "runtime");
  CHECK(explained.report.code == 3);

  const Checked retried(command, gpu, {"--oom-retry", "5s"});
  CHECK(retried.outcome.code == 0);
  CHECK(retried.report.verdict() == "clean");
  CHECK(Checked(scenario("system", "reallocates_after_callback", true), gpu).report.json.at("findings").empty());
}

TEST_CASE("the quarantine keeps the wait, and gives way before memory runs out") {
  for (const std::string& runtime : runtimes()) {
    const Environment gpu = on_simulated_gpu("discrete:512");
    CHECK(Checked(scenario(runtime, "free_waits"), gpu, {"--quarantine", "16M"}).outcome.code == 0);

    const Checked survivor(scenario(runtime, "launch_after_free"), gpu, {"--quarantine", "16M"});
    CHECK(survivor.outcome.code == 0);
    CHECK(survivor.report.errors() == Words{"use-after-free"});

    const Checked roomy(scenario(runtime, "churns"), gpu, {"--quarantine", "4G"});
    CHECK(roomy.outcome.code == 0);
    CHECK(roomy.report.json.at("findings").empty());

    // With room for two blocks, an address comes back no sooner than the third allocation after its free.
    const Words addresses = lines_of(
        Checked(scenario(runtime, "churns"), gpu, {"--quarantine", "200M", "--hold-addresses", "0"}).outcome.out);
    CHECK(std::set(addresses.begin(), addresses.end()).size() < addresses.size());
    for (auto first = addresses.begin(); first + 3 <= addresses.end(); ++first)
      CHECK(std::set(first, first + 3).size() == 3);
  }
}

TEST_CASE("a red zone finds an overrun that does not fault") {
  for (const std::string& runtime : runtimes()) {
    const Words command = scenario(runtime, "kernel_overruns_quietly");
    CHECK(Checked(command, on_any_gpu()).report.verdict() == "clean");
    for (const Words& more : {Words{}, Words{"--redirect", "always", "--quarantine", "1M"}}) {
      const Words options = Words{"--redzone", "256"} + more;
      const Json finding = Checked(command, on_any_gpu(), options).report.only("out-of-bounds");
      CHECK(finding.at("offset") == 1010);
      CHECK_THAT(source_line(finding.at("stacks").at("alloc")), contains("@alloc"));
      CHECK(related(finding, "last-use").empty());
      CHECK(Checked(scenario(runtime, "kernel_overruns_quietly", true), on_any_gpu(), options).report.verdict() ==
            "clean");
    }
  }
}

TEST_CASE("no policy breaks a capture") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string redirect : {"never", "always"}) {
      const Checked run(scenario(runtime, "allocates_during_capture"), on_any_gpu(),
                        {"--quarantine", "2M", "--redzone", "4K", "--oom-retry", "1s", "--redirect", redirect});
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
    }
  }
}

}  // namespace
}  // namespace hipsentry::test
