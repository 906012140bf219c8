// Known bugs and wrong targets, from a run, a machine or a log.
#include "tests/support/logs.h"

namespace hipsentry::test {
namespace {

const std::string kBugs = SOURCE_DIR "/data/known-bugs.json";

/// A machine with GPUs of these targets, such as 110501 for gfx1151.
void describe_machine(const Folder& root, const std::vector<int>& targets) {
  put_file(root / "dev/kfd", "");
  put_file(root / "proc/sys/kernel/osrelease", "6.19.0\n");
  for (size_t i = 0; i < targets.size(); ++i) {
    put_file(root / ("sys/class/kfd/kfd/topology/nodes/" + std::to_string(i + 1) + "/properties"),
             "simd_count 8\ndrm_render_minor 128\ngfx_target_version " + std::to_string(targets[i]) + "\n");
  }
}

/// A trace with these events after its header, each of which is given without its braces.
Findings report_of_events(const std::string& facts, const Words& events, const std::string& setting) {
  std::string trace =
      R"({"event":"header","format":1,"process":"p","segment":0,"checkpoint":true,"pid":1,"history":16,"environment":[")" +
      setting + "\"]}\n";
  Json list = Json::array();
  for (const auto& fact : Json::parse("{" + facts + "}").get<std::map<std::string, std::string>>())
    list.push_back({{"name", fact.first}, {"value", fact.second}});
  int seq = 0;
  for (const std::string& event : Words{R"("event":"facts","facts":)" + list.dump()} + events)
    trace += "{" + event + R"(,"time":1,"tid":1,"seq":)" + std::to_string(++seq) + "}\n";
  const Folder folder;
  put_file(folder / "trace/p.000000.jsonl", trace);
  return ask_tool(folder, {"report", "trace"});
}

struct Row {
  std::string id;
  std::string facts;
  Words events;
  std::pair<std::string, std::string> near_miss;  ///< A part of the facts, and what takes its place.
  std::string verdict = "unknown";
  std::string setting = "HIP_A=1";
};

TEST_CASE("each known bug matches its case, and not one that differs a little") {
  const std::string fault = R"("event":"fault","address":"0x7f0000001000")";
  const auto fault_with = [&](const std::string& detail) { return fault + R"(,"details":[")" + detail + "\"]"; };
  const auto trouble = [](const std::string& what, const std::string& text) {
    return R"("event":"trouble","what":")" + what + R"(","text":")" + text + "\"";
  };
  const auto called = [](const std::string& api) { return R"("event":"sync","scope":"device","api":")" + api + "\""; };
  const std::string no_memory = R"("event":"allocator_full","allocator":"x")";
  const Words captured_fill = {R"("event":"capture_begin","stream":"0x10")",
                               R"("event":"fill","dst":{"address":"0x100000","size":4},"stream":"0x10","async":true)"};
  const std::vector<Row> rows = {
      {"mes-firmware-0x83", R"("gfx":"gfx1151","mes":"0x83")", {fault}, {"0x83", "0x80"}, "runtime"},
      {"wave-save-area", R"("gfx":"gfx1151","rocm":"7.1","kernel":"6.18.4")", {fault}, {"7.1", "7.11"}},
      {"wave-save-hang", R"("gfx":"gfx1151","cwsr":"on")", {fault + R"(,"cause":"reset")"}, {R"("on")", R"("off")"}},
      {"hipblaslt-scheduling-mode", R"("gfx":"gfx1200","rocm":"7.1")", {fault}, {"7.1", "7.2"}},
      {"gemm-reads-past-operand", R"("gfx":"gfx1201","rocm":"7.14")", {fault_with("Cijk_Ailk")}, {"7.14", "7.0"}},
      {"linux-6.18-rdna3",
       R"("gfx":"gfx1100","kernel":"7.0.1")",
       {fault_with("0x00801D3B")},
       {"7.0.1", "6.17.9"},
       "runtime"},
      {"linux-6.18-rdna4", R"("gfx":"gfx1201","kernel":"6.18.9-arch1")", {fault}, {"6.18.9", "6.19.1"}},
      {"override-of-another-family",
       R"("gfx":"gfx90a")",
       {},
       {"gfx90a", "gfx1031"},
       "runtime",
       "HSA_OVERRIDE_GFX_VERSION=10.3.0"},
      {"no-code-for-gpu",
       R"("gfx":"gfx1100","code":"a: gfx1030")",
       {trouble("failed-call", "hipErrorInvalidDeviceFunction")},
       {"gfx1030", "gfx11-generic"},
       "runtime"},
      {"legacy-ipc",
       R"("driver":"in-tree")",
       {called("hipIpcGetMemHandle"), trouble("failed-call", "x")},
       {"in-tree", "dkms 6.12"},
       "unknown",
       "HSA_ENABLE_IPC_MODE_LEGACY=1"},
      {"iommu-translates-peers",
       R"("gpus":"10","iommu":"translated")",
       {trouble("collective-timeout", "x")},
       {"10", "1"}},
      {"no-pcie-atomics",
       R"("atomics":"no")",
       {trouble("failed-call", "hostcall not supported")},
       {R"("no")", R"("yes")"},
       "runtime"},
      {"xnack-off", R"("apu":"gfx942")", {fault}, {"gfx942", "gfx1103"}},
      {"descriptor-for-each-handle",
       R"("rocm":"7.14","open_files":"1024")",
       {called("hipMemCreate"), no_memory},
       {"1024", "1048576"}},
      {"captured-fill", R"("rocm":"7.0")", captured_fill, {"7.0", "7.1"}},
      {"new-mapping-not-visible", R"("gfx":"gfx1201","rocm":"7.2")", {called("hipMemMap")}, {"gfx1201", "gfx1200"}},
      {"pool-memory-zeroed",
       R"("gfx":"gfx1030","rocm":"7.2")",
       {R"("event":"alloc","address":"0x100000","size":4,"kind":"pool","stream":"0x10")",
        called("hipDeviceSynchronize"), R"("event":"return","call":3)",
        R"("event":"free","address":"0x100000","stream":"0x20")"},
       {"7.2", "6.4"}},
      {"pageable-copy-with-several-gpus",
       R"("gpus":"2")",
       {R"("event":"copy","src":{"address":"0x7f0000000000","size":65536,"maybe_host":true},"stream":"0x0","async":true)",
        fault},
       {"2", "1"},
       "runtime"},
      {"freed-memory-not-returned", R"("rocm":"7.0")", {called("hipIpcGetMemHandle"), no_memory}, {"7.0", "6.4"}},
      {"upload-from-mapped-file",
       R"("gfx":"gfx1151")",
       {trouble("failed-call", "SVM mapping failed, exceeds resident system memory limit")},
       {"gfx1151", "gfx1100"},
       "runtime"}};
  CHECK(rows.size() == Json::parse(read_file(kBugs)).at("bugs").size());
  for (Row row : rows) {
    INFO(row.id);
    const Findings report = report_of_events(row.facts, row.events, row.setting);
    CHECK_THAT(known_bugs_in(report), Catch::VectorContains(row.id));
    CHECK(report.verdict() == row.verdict);
    row.facts.replace(row.facts.find(row.near_miss.first), row.near_miss.first.size(), row.near_miss.second);
    CHECK_THAT(known_bugs_in(report_of_events(row.facts, row.events, row.setting)), !Catch::VectorContains(row.id));
  }
}

TEST_CASE("a known bug says what could not be checked, and excuses no misuse") {
  const std::string log =
      "Linux box 6.17.0 x86_64\n  Device 0: Radeon Graphics, gfx1151 (0x1151), VMM: no\n"
      "amdgpu 0000:03:00.0: amdgpu: GCVM_L2_PROTECTION_FAULT_STATUS:0x00800932\n";
  const Findings report = report_of_log(log);
  CHECK(known_bugs_in(report) == Words{"mes-firmware-0x83", "wave-save-area"});
  CHECK(related(report.of("known-bug").at(0), "not-checked").at(0).at("text") == "mes 0x83");
  CHECK(report.verdict() == "runtime");
  CHECK(
      report_of_log(
          "Allocated 16 bytes at 0x7f0000001000\nFreeing memory at 0x7f0000001000\nFreeing memory at 0x7f0000001000\n" +
          log)
          .verdict() == "application");
  CHECK(known_bugs_in(report_of_log("HIP error: an illegal memory access was encountered")).empty());
}

TEST_CASE("a user's file adds bugs, and one that is only a version stays out of a clean run") {
  const Folder folder;
  const auto file_with = [&](const std::string& when) {
    put_file(folder / "ours.json",
             R"({"bugs": [{"id": "ours", "what": "w", "cure": "c", "link": "l", "when": [)" + when + "]}]}");
    return Words{"--known-bugs", folder / "ours.json"};
  };
  const Words by_version = file_with(R"({"gfx": ["gfx10*"], "rocm": {"from": "5.0"}})");
  CHECK(Checked(scenario("system", "fault_on_unknown", true), on_simulated_gpu(), by_version)
            .report.of("known-bug")
            .empty());
  const Checked failed(scenario("system", "fault_on_unknown"), on_simulated_gpu(), by_version);
  CHECK_THAT(failed.outcome.err, contains("note: known-bug") && contains("verdict: unknown"));
  CHECK(report_of_log("our node is sick", file_with(R"({"says": ["node is sick"], "decisive": true})")).verdict() ==
        "runtime");
  for (const auto& [when, complaint] :
       std::map<std::string, std::string>{{R"({"gxf": ["a"]})", "bug 1: \"gxf\" is no setting"},
                                          {R"({"rocm": ["7.0"], "decisive": true})", "a version alone"},
                                          {R"({"says": [1]})", "bug 1: type must be string"}})
    CHECK_THAT(execute(folder, Words{kTool, "doctor"} + file_with(when)).err, contains(complaint));

  const Outcome checked =
      execute(folder, {"/usr/bin/python3", "-m", "jsonschema", "-i", kBugs, SOURCE_DIR "/data/known-bugs.schema.json"});
  CHECK(checked.code == 0);
}

TEST_CASE("code for another GPU is a wrong target, however the runtime fails") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "launch_after_free", true), on_simulated_gpu("discrete:8192:gfx906"));
    INFO(runtime << run.outcome.err);
    CHECK_THAT(text_of(run.report.only("wrong-target").at("message")),
               contains("has code for gfx1030 only, and the GPU is gfx906"));
    CHECK(run.report.verdict() == "runtime");
  }
}

TEST_CASE("an override from another family is a wrong target, and one from the same is not") {
  const Environment override = {{"HSA_OVERRIDE_GFX_VERSION", "10.3.0"}};
  for (const std::string& runtime : modern_runtimes()) {
    const Checked run(scenario(runtime, "fault_on_unknown"), on_simulated_gpu("discrete:8192:gfx1100") + override);
    CHECK(run.report.errors() == Words{"wrong-target", "gpu-fault"});
    CHECK(run.report.verdict() == "runtime");
    CHECK(Checked(scenario(runtime, "fault_on_unknown", true), on_simulated_gpu("discrete:8192:gfx1031") + override)
              .report.verdict() == "clean");
  }
  const auto errors_on = [](const std::string& product) {
    return report_of_log("$ export HSA_OVERRIDE_GFX_VERSION=10.3.0\n  Marketing Name: AMD " + product + "\n" +
                         fault_line("(nil)"))
        .errors();
  };
  CHECK(errors_on("Instinct MI250X") == Words{"wrong-target", "gpu-fault"});
  CHECK(errors_on("Radeon RX 6700 XT") == Words{"gpu-fault"});
  CHECK(report_of_log("RuntimeError: HIP error: invalid device function").errors() == Words{"wrong-target"});
}

TEST_CASE("doctor advises on targets, settings and limits, and is silent once they are right") {
  const std::string device = "sys/class/drm/renderD128/device/";
  struct Check {
    std::vector<int> targets;
    std::string file;  ///< Or a setting.
    std::string bad;
    std::string good;
    std::string advice;
  };
  for (const Check& check : std::vector<Check>{
           {{90010}, "HSA_OVERRIDE_GFX_VERSION", "10.3.0", "9.0.10", "unset HSA_OVERRIDE_GFX_VERSION"},
           {{100300}, "HSA_ENABLE_IPC_MODE_LEGACY", "1", "0", "HSA_ENABLE_IPC_MODE_LEGACY=0"},
           {{90010, 90010}, device + "iommu_group/type", "DMA-FQ\n", "identity\n", "iommu=pt"},
           {{100300},
            "sys/class/kfd/kfd/topology/nodes/1/io_links/0/properties",
            "flags 13\n",
            "flags 1\n",
            "PCIe atomics"},
           {{110501}, device + "fw_version/mes_fw_version", "0x00000083\n", "0x00000080\n", "linux-firmware"},
           {{100300},
            "proc/self/limits",
            "Max open files  1024  4096  files\n",
            "Max open files  65536  65536  files\n",
            "ulimit -n"},
           {{100300}, "proc/sys/vm/max_map_count", "8192\n", "65530\n", "vm.max_map_count"},
           {{90402}, "HSA_XNACK", "0", "1", "HSA_XNACK=1"}}) {
    const Folder root;
    describe_machine(root, check.targets);
    if (check.file == "HSA_XNACK")
      put_file(root / "sys/class/kfd/kfd/topology/nodes/1/properties",
               "cpu_cores_count 24\nsimd_count 8\ngfx_target_version 90402\n");
    const auto doctor_with = [&](const std::string& value) {
      const bool is_setting = check.file.starts_with("HSA_");
      if (!is_setting) put_file(root / check.file, value);
      return execute(root, {kTool, "doctor", "--system-root", root.path()},
                     is_setting ? Environment{{check.file, value}} : Environment{})
          .out;
    };
    CHECK_THAT(doctor_with(check.bad), contains(check.advice) && !contains("Nothing needs changing"));
    CHECK_THAT(doctor_with(check.good), contains("Nothing needs changing"));
  }

  const Folder root;
  describe_machine(root, {110000});
  put_file(root / "opt/rocm-6.2.0/lib/libamdhip64.so.6", "");
  put_file(root / "opt/rocm-6.2.0/lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat", "");
  CHECK_THAT(text_of(ask_tool(root, {"doctor", "--system-root", root.path(), kPrograms + "stale_cache-system"})
                         .json.at("wrong_target")),
             contains("has code for gfx90a only") && contains("stale_cache-system has code for gfx1030 only"));
}

}  // namespace
}  // namespace hipsentry::test
