// replay --execute, repro, export and doctor.
#include <unistd.h>

#include <set>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

/// Writes the reproducer, builds it with hipcc, and runs it under hipsentry.
Findings reproduce(const Checked& run, const std::string& runtime, size_t most_calls) {
  const Outcome written = execute(run.folder, {kTool, "repro", "trace", "-o", "repro.cpp"});
  const std::string source = read_file(run.folder / "repro.cpp");
  INFO(written.err << source);
  REQUIRE(written.code == 0);
  CHECK(occurrences(source, "  CHECK(hip") + occurrences(source, "<<<") <= most_calls);
  const std::string library = runtime_library(runtime);
  const Outcome built =
      execute(run.folder, {"sh", "-c",
                           HIPCC " --offload-arch=gfx1030 -fPIC -c -x hip repro.cpp -o repro.o && c++ repro.o -o repro "
                                 "-Wl,--allow-shlib-undefined,--no-as-needed " +
                               library + " -Wl,-rpath," + std::filesystem::path(library).parent_path().native()});
  INFO(built.err);
  REQUIRE(built.code == 0);
  return Checked({run.folder / "repro"}, on_simulated_gpu("discrete:512"), {"--on-error", "block"}).report;
}

TEST_CASE("a finding shrinks to a program that shows it") {
  const auto expect_same = [](const std::string& runtime, const std::string& name, const std::string& kind,
                              size_t most_calls, const Words& options = {}) {
    INFO(name);
    const Checked run(scenario(runtime, name), on_simulated_gpu("discrete:512"),
                      Words{"--on-error", "block"} + options);
    const Json again = reproduce(run, runtime, most_calls).only(kind);
    CHECK(again.at("offset") == run.report.only(kind).at("offset"));
    CHECK(again.at("block").at("size") == run.report.only(kind).at("block").at("size"));
    return run.report.process().at("events").get<uint64_t>();
  };
  CHECK(expect_same("system", "needle_in_haystack", "use-after-free", 5) > 100'000);
  expect_same("system", "needle_in_haystack", "use-after-free", 5, {"--max-trace", "4M"});
  expect_same("system", "async_free_under_kernel", "stream-race", 8);
  expect_same("system", "dead_tensor", "use-after-free", 4);
  expect_same("system", "copy_races_with_fill", "stream-race", 8);
  expect_same("system", "tensor_reused_under_side_stream", "stream-race", 12);
  if (have_hip_5_2()) expect_same("system", "reallocates_after_callback", "deferred-release", 10);
  for (const std::string& runtime : rocm_6()) {
    expect_same(runtime, "remap_without_access", "vmm-no-access", 10);
    // The reproducer of a driver's bug has the remap, and on a sound driver it runs clean.
    const Checked lost(scenario(runtime, "remap_lost_by_driver"), on_simulated_gpu());
    CHECK(reproduce(lost, runtime, 10).verdict() == "clean");
    CHECK(occurrences(read_file(lost.folder / "repro.cpp"), "hipMemMap(") == 2);
  }
}

TEST_CASE("incident 3 fails again on its own runtime, and differs on a newer one") {
  if (!have_hip_5_2() || rocm_6().empty()) return;
  const Environment small = {{"SIMGPU_DEVICES", "discrete:512"}};
  const Checked run(scenario("system", "reallocates_after_callback"), on_simulated_gpu() + small);
  const auto execute_on = [&](const std::string& runtime, const Environment& gpu) {
    return Json::parse(execute(run.folder,
                               {kTool, "replay", "trace", "--execute", "--runtime", runtime_library(runtime), "--json"},
                               gpu + small)
                           .out)
        .at("executions")
        .at(0);
  };
  const Json again = execute_on("system", on_simulated_gpu());
  CHECK(again.at("same") == true);
  CHECK_THAT(text_of(again.at("text")), contains("fails again with hipErrorOutOfMemory"));
  const Json difference = execute_on("conda", on_simulated_gpu()).at("first_difference");
  CHECK(difference == Json{{"seq", run.report.only("out-of-memory").at("seq")},
                           {"api", "hipMalloc"},
                           {"recorded", "hipErrorOutOfMemory"},
                           {"now", "hipSuccess"}});
  CHECK(execute(run.folder, {kTool, "replay", "trace", "--execute", "--runtime", "absent.so"}).code == 2);

  for (const std::string name : {"legal_mappings", "legal_orderings", "every_copy"}) {
    const Checked valid(scenario("conda", name, true), on_simulated_gpu());
    CHECK_THAT(execute(valid.folder, {kTool, "replay", "trace", "--execute", "--runtime", runtime_library("conda")},
                       on_simulated_gpu())
                   .out,
               contains("gave the recorded results.\n  Kernels and graphs were not run again."));
  }
}

TEST_CASE("the exports open in their viewers' parsers") {
  const Checked run(scenario("system", "dead_tensor"), on_simulated_gpu());
  for (const std::string format : {"perfetto", "torch-snapshot"})
    CHECK(execute(run.folder, {kTool, "export", "trace", "--format", format, "-o", format}).code == 0);
  std::multiset<std::string> names;
  const Json timeline = Json::parse(read_file(run.folder / "perfetto"));
  for (const Json& event : timeline.at("traceEvents"))
    names.insert(text_of(event.at("ph")) + " " + text_of(event.at("name")));
  CHECK(names.count("i use-after-free") == 1);
  CHECK(names.count("i touch(char const*)") == 1);
  CHECK(names.count("C device 0") >= 1);

  const Outcome snapshot = execute(run.folder, {"/usr/bin/python3", "-c", R"(
import pickle
snapshot = pickle.load(open("torch-snapshot", "rb"))
print([(block["size"], block["state"]) for block in snapshot["segments"][0]["blocks"]])
print([action["action"] for action in snapshot["device_traces"][0]], snapshot["segments"][0]["address"] > 2**40))"});
  CHECK(snapshot.out ==
        "[(512, 'active_allocated'), (2096640, 'inactive')]\n"
        "['segment_alloc', 'alloc', 'alloc', 'free_requested', 'free_completed'] True\n");
}

TEST_CASE("names from a trace stay text in a page, a terminal and a source file") {
  const Checked run(scenario("system", "launch_after_free"), on_simulated_gpu());
  for (const std::string& file : run.folder.files("trace", ".jsonl")) {
    std::string content = read_file(file);
    for (const std::string name : {"_Z5touchPKc", "touch(char const*)"}) {
      for (size_t at = content.find(name); at != std::string::npos; at = content.find(name)) {
        content.replace(at, name.size(), R"(<img id=planted>\u001b[2J\n#error planted\\)");
      }
    }
    put_file(file, content);
  }
  CHECK_THAT(execute(run.folder, {kTool, "report", "trace"}).out,
             contains("planted") && !contains("\x1b") && !contains("\n#error"));
  CHECK(reproduce(run, "system", 5).errors() == Words{"use-after-free"});

  REQUIRE(execute(run.folder, {kTool, "export", "trace", "--format", "html", "-o", "report.html"}).code == 0);
  if (!have(execute(run.folder, {"sh", "-c", "command -v chromium"}).code == 0, "Chromium")) return;
  Words chromium = {"chromium",
                    "--headless",
                    "--disable-gpu",
                    "--disable-quic",
                    "--no-first-run",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--disable-sync",
                    "--user-data-dir=" + run.folder / "profile",
                    "--dump-dom",
                    "file://" + run.folder / "report.html"};
  if (geteuid() == 0) chromium.emplace_back("--no-sandbox");
  const std::string page = execute(run.folder, chromium).out;
  CHECK_THAT(page, contains("<h1>Verdict: application</h1>") && contains("&lt;img id=planted&gt;") &&
                       !contains("<img") && contains("Largest holders at the peak"));
  CHECK(occurrences(page, "<svg") == 3);
}

TEST_CASE("a fault without an address has no reproducer") {
  const Folder folder;
  put_file(folder / "log",
           "Allocated 4096 bytes at 0x7f0000000000\nHIP error: an illegal memory access was encountered\n");
  const Outcome outcome = execute(folder, {kTool, "repro", "log", "-o", "repro.cpp"});
  CHECK(outcome.code == 2);
  CHECK_THAT(outcome.err, contains("this gpu-fault cannot be shown"));
}

TEST_CASE("the holders at the peak include a block that was freed straight after it") {
  const Folder folder;
  put_file(folder / "log", R"(:3:hip_memory.cpp :615 : 10 us: [pid:7 tid:0x1] hipMalloc ( 0x7ffc00000000, 3145728 )
:3:hip_memory.cpp :617 : 11 us: [pid:7 tid:0x1] hipMalloc: Returned hipSuccess : 0x7f0000000000
:3:hip_memory.cpp :653 : 12 us: [pid:7 tid:0x1] hipFree ( 0x7f0000000000 )
:3:hip_memory.cpp :655 : 13 us: [pid:7 tid:0x1] hipFree: Returned hipSuccess :
)");
  REQUIRE(execute(folder, {kTool, "export", "log", "--format", "html", "-o", "report.html"}).code == 0);
  const std::string page = read_file(folder / "report.html");
  const size_t holders = page.find("Largest holders at the peak");
  REQUIRE(holders != std::string::npos);
  CHECK_THAT(page.substr(holders), contains("3 MiB"));
}

TEST_CASE("doctor reads a machine, with a GPU or without") {
  const Folder root;
  put_file(root / "proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 12582912 kB\n");
  const Words doctor = {"doctor", "--system-root", root.path()};
  CHECK(ask_tool(root, doctor).json.at("gpus").empty());
  CHECK_THAT(execute(root, Words{kTool} + doctor).out, contains("/dev/kfd is missing"));

  put_file(root / "dev/kfd", "");
  put_file(root / "proc/sys/kernel/osrelease", "6.8.0-45-generic\n");
  put_file(root / "sys/module/ttm/parameters/pages_limit", "1048576\n");
  const std::string nodes = "sys/class/kfd/kfd/topology/nodes/";
  put_file(root / (nodes + "0/properties"), "cpu_cores_count 16\nsimd_count 0\n");
  put_file(root / (nodes + "1/properties"), "simd_count 32\ngfx_target_version 110500\ndrm_render_minor 128\n");
  put_file(root / (nodes + "2/properties"), "simd_count 192\ngfx_target_version 110000\ndrm_render_minor 129\n");
  put_file(root / "sys/class/drm/renderD128/device/mem_info_vram_total", "536870912\n");
  put_file(root / "sys/class/drm/renderD128/device/mem_info_gtt_total", "8589934592\n");
  put_file(root / "opt/rocm-6.2.0/lib/libamdhip64.so.6", "");
  put_file(root / "usr/lib/python3.12/site-packages/torch/lib/libamdhip64.so", "");
  const Json seen = ask_tool(root, doctor).json;
  CHECK(seen.at("kernel") == "6.8.0-45-generic");
  CHECK(seen.at("gpus").at(0) == Json{{"node", 1},
                                      {"architecture", "gfx1150"},
                                      {"apu", true},
                                      {"vram", 512 << 20},
                                      {"gtt", uint64_t{8} << 30},
                                      {"redirect_helps", true}});
  CHECK(seen.at("gpus").at(1).at("redirect_helps") == false);
  CHECK_THAT(text_of(seen.at("advice")),
             contains("ttm.pages_limit=3145728") && contains("More than one HIP runtime") && !contains("/dev/kfd"));
}

}  // namespace
}  // namespace hipsentry::test
