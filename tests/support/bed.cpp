#include "tests/support/bed.h"

#include <unistd.h>

namespace hipsentry::test {

Words rocm_6() { return have(!runtime_library("conda").empty(), "conda-forge's HIP 6.3.3") ? Words{"conda"} : Words{}; }

Words rocm_7() {
  const bool refused = std::filesystem::exists(CACHE_DIR "/rocm-7.refused");
  return have(!std::string(ROCM7_DIR).empty(), "Debian experimental's ROCm 7", refused) ? Words{"rocm7"} : Words{};
}

Words modern_runtimes() { return rocm_6() + rocm_7(); }
Words runtimes() { return Words{"system"} + modern_runtimes(); }

std::string runtime_library(const std::string& runtime) {
  if (runtime == "rocm7") return ROCM7_DIR "/usr/lib/x86_64-linux-gnu/libamdhip64.so.7";
  return runtime == "system" ? SYSTEM_HIP : CONDA_HIP;
}

Environment on_simulated_gpu(const std::string& devices) {
  return {{"SIMGPU_DEVICES", devices}, {"LD_PRELOAD", kSimulatedGpu}};
}

std::vector<Environment> every_machine() {
  if (access("/dev/kfd", R_OK | W_OK) == 0) return {Environment{}};
  std::vector<Environment> machines(kMachines.size());
  std::transform(kMachines.begin(), kMachines.end(), machines.begin(), on_simulated_gpu);
  return machines;
}

Environment on_any_gpu() { return every_machine().front(); }

Environment for_late_loading(const std::string& runtime) {
  if (runtime != "conda") return on_simulated_gpu();
  // The system's copy must not be loaded first: conda-forge's runtime needs a newer one.
  const std::filesystem::path libraries = std::filesystem::path(runtime_library(runtime)).parent_path();
  return with_preload(libraries / "libstdc++.so.6", on_simulated_gpu());
}

Environment with_preload(const std::string& library, Environment environment) {
  environment["LD_PRELOAD"] = library + " " + environment["LD_PRELOAD"];
  return environment;
}

bool have_hip_5_2() {
  return have(std::filesystem::canonical(runtime_library("system")).native().find(".so.5.2") != std::string::npos,
              "HIP 5.2");
}

Environment preloaded(Environment environment) {
  environment.emplace("HIPSENTRY_OUTPUT", "trace");
  return with_preload(kShim, std::move(environment));
}

Words scenario(const std::string& runtime, const std::string& name, bool fixed) {
  return {kPrograms + "scenarios-" + runtime, name, fixed ? "fixed" : "buggy"};
}

bool have_conda_python() { return have(std::filesystem::exists(kCondaPython), "conda-forge's Python 3.12"); }

bool have_torchrun() { return have(!std::string(TORCHRUN).empty(), "torchrun"); }

Words torchrun(const std::string& script, const std::string& runtime) {
  const Words rendezvous = {"--rdzv_backend", "c10d", "--rdzv_endpoint", "127.0.0.1:0"};
  // Debian 12's torchrun cannot read its own defaults for the last two.
  const Words workers = {"--nproc_per_node", "2", "--monitor_interval", "0.1", "--redirects", "1", "--tee", "1"};
  return Words{TORCHRUN} + rendezvous + workers +
         Words{SOURCE_DIR "/tests/programs/" + script, kPrograms + "framework-" + runtime + ".so"};
}

std::vector<Json> Findings::of(const std::string& kind) const {
  std::vector<Json> found;
  for (const Json& finding : json.at("findings")) {
    if (finding.at("kind") == kind) found.push_back(finding);
  }
  return found;
}

Json Findings::only(const std::string& kind) const {
  const std::vector<Json> found = of(kind);
  std::string all;
  for (const Json& finding : json.at("findings"))
    all += "\n" + text_of(finding.at("kind")) + ": " + text_of(finding.at("message"));
  INFO("looking for one " << kind << " among:" << all);
  REQUIRE(found.size() == 1);
  return found.front();
}

Words Findings::errors() const {
  Words kinds;
  for (const Json& finding : json.at("findings")) {
    if (finding.at("severity") == "error") kinds.push_back(finding.at("kind"));
  }
  return kinds;
}

Findings ask_tool(const Folder& folder, const Words& arguments) {
  const Outcome outcome = execute(folder, Words{kTool} + arguments + Words{"--json"});
  INFO(outcome.err);
  REQUIRE(outcome.out.starts_with('{'));
  return {Json::parse(outcome.out), outcome.code};
}

Checked::Checked(const Words& command, const Environment& environment, const Words& options)
    : outcome(execute(folder, Words{kTool, "run", "-o", "trace"} + options + Words{"--"} + command, environment)),
      report(ask_tool(folder, {"report", "trace"})) {
  UNSCOPED_INFO(outcome.err.substr(0, 3000));
}

std::string source_line(const Json& stack) {
  for (const Json& frame : stack) {
    const std::string file = frame.at("file");
    if (frame.at("own") == false || file.ends_with("scenario.h") || frame.at("line") == 0) continue;
    return lines_of(read_file(file)).at(frame.at("line").get<size_t>() - 1);
  }
  return "(no line)";
}

std::vector<Json> related(const Json& finding, const std::string& role) {
  std::vector<Json> facts;
  for (const Json& fact : finding.at("related")) {
    if (fact.at("role") == role) facts.push_back(fact);
  }
  return facts;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

}  // namespace hipsentry::test
