#include "tests/support/bed.h"

#include <unistd.h>

namespace hipsentry::test {

bool have_two_runtimes() { return have(!runtime_library("conda").empty(), "conda-forge's HIP 6.3.3"); }
Words modern_runtime() { return have_two_runtimes() ? Words{"conda"} : Words{}; }
Words runtimes() { return Words{"system"} + modern_runtime(); }

std::string runtime_library(const std::string& runtime) { return runtime == "system" ? SYSTEM_HIP : CONDA_HIP; }

Environment on_software_gpu(const std::string& runtime, const std::string& devices) {
  Environment environment = {{"SOFTGPU_DEVICES", devices}};
  // conda-forge's runtime looks beside itself first, so only a preload gets in front of its ROCr.
  if (runtime == "system") environment["LD_LIBRARY_PATH"] = std::filesystem::path(kSoftGpu).parent_path();
  if (runtime != "system") environment["LD_PRELOAD"] = kSoftGpu;
  return environment;
}

Environment on_any_gpu(const std::string& runtime) {
  return access("/dev/kfd", R_OK | W_OK) == 0 ? Environment{} : on_software_gpu(runtime);
}

Environment with_two_runtimes() {
  // The system's libstdc++ and comgr must not be loaded first: the newer runtime needs its own.
  const std::string libraries = std::filesystem::path(runtime_library("conda")).parent_path();
  return {{"LD_PRELOAD", kSoftGpu + " " + libraries + "/libstdc++.so.6 " + libraries + "/libamd_comgr.so.2"}};
}

bool have_hip_5_2() {
  return have(std::filesystem::canonical(runtime_library("system")).native().find(".so.5.2") != std::string::npos,
              "HIP 5.2");
}

Environment preloaded(Environment environment) {
  environment["LD_PRELOAD"] = kShim + " " + environment["LD_PRELOAD"];
  environment.emplace("HIPSENTRY_OUTPUT", "trace");
  return environment;
}

Words scenario(const std::string& runtime, const std::string& name, bool fixed) {
  return {kPrograms + "scenarios-" + runtime, name, fixed ? "fixed" : "buggy"};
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
