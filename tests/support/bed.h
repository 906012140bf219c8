// The test bed: real HIP and ROCr over the simulated GPU, or over an AMD GPU where there is one.
#pragma once

#include "tests/support/catch.h"
#include "tests/support/process.h"
#include "tests/support/skip.h"
#include "tools/json.h"

namespace hipsentry::test {

const std::string kTool = BUILD_DIR "/bin/hipsentry";
const std::string kShim = BUILD_DIR "/lib/libhipsentry.so";
const std::string kPrograms = BUILD_DIR "/tests/programs/";
const std::string kSimulatedGpu = BUILD_DIR "/tests/simgpu/libsimgpu.so";
const std::string kCondaPython = CACHE_DIR "/python-3.12/bin/python";

/// "system" is the distribution's ROCm (5.2.3 on Debian 12), "conda" is conda-forge's 6.3.3, and "rocm7" is Debian
/// experimental's 7.2. Those that are not installed are left out, and the test is marked as skipped.
Words runtimes();
/// ROCm 6 and 7.
Words modern_runtimes();
Words rocm_6();
Words rocm_7();
bool have_hip_5_2();
std::string runtime_library(const std::string& runtime);

/// Puts the simulated GPU under a program, with devices such as "apu:512".
Environment on_simulated_gpu(const std::string& devices = "discrete:8192");
/// The machine's AMD GPU if it has one, and otherwise the simulated GPU.
Environment on_any_gpu();
/// The kinds of simulated machine.
const Words kMachines = {"discrete:8192", "smallbar:4096", "apu:2048", "discrete:8192,discrete:8192"};
/// The machine's AMD GPU if it has one, and otherwise each of those.
std::vector<Environment> every_machine();
/// The simulated GPU, for a program that is not linked against the runtime and loads it late.
Environment for_late_loading(const std::string& runtime);
/// Makes HIP 7 abort at a fault, as the older ones do.
const Environment kAbortAtFault = {{"HIP_SKIP_ABORT_ON_GPU_ERROR", "0"}};
/// With one more library preloaded, in front of the others.
Environment with_preload(const std::string& library, Environment environment);
/// With the shim preloaded by hand, writing to "trace".
Environment preloaded(Environment environment);

Words scenario(const std::string& runtime, const std::string& name, bool fixed = false);

bool have_conda_python();
bool have_torchrun();
/// Two workers run the script of tests/programs, with the framework that is built for the runtime.
Words torchrun(const std::string& script, const std::string& runtime);

/// What `hipsentry report --json`, or `replay`, printed.
struct Findings {
  Json json;
  int code = 0;

  std::string verdict() const { return json.at("verdict"); }
  std::vector<Json> of(const std::string& kind) const;
  /// The finding of this kind. There must be exactly one.
  Json only(const std::string& kind) const;
  Words errors() const;
  Json process(size_t index = 0) const { return json.at("processes").at(index); }
};

Findings ask_tool(const Folder& folder, const Words& arguments);

/// A command run under `hipsentry run -o trace`, and its report.
struct Checked {
  Checked(const Words& command, const Environment& environment, const Words& options = {});

  Folder folder;
  Outcome outcome;
  Findings report;
};

/// The text of the line that the stack's first frame of the program's own is on.
std::string source_line(const Json& stack);
/// The finding's related facts with this role.
std::vector<Json> related(const Json& finding, const std::string& role);
std::string text_of(const Json& value);

}  // namespace hipsentry::test
