// The test bed: real HIP runtimes over the software GPU, or over an AMD GPU where there is one.
#pragma once

#include "tests/support/catch.h"
#include "tests/support/process.h"
#include "tests/support/skip.h"
#include "tools/json.h"

namespace hipsentry::test {

const std::string kTool = BUILD_DIR "/bin/hipsentry";
const std::string kShim = BUILD_DIR "/lib/libhipsentry.so";
const std::string kPrograms = BUILD_DIR "/tests/programs/";
const std::string kSoftGpu = BUILD_DIR "/tests/softgpu/libhsa-runtime64.so.1";

/// "system" is the distribution's HIP (5.2.3 on Debian 12), and "conda" is conda-forge's 6.3.3.
Words runtimes();
/// Just "conda", or nothing.
Words modern_runtime();
bool have_two_runtimes();
bool have_hip_5_2();
std::string runtime_library(const std::string& runtime);

/// Puts the software GPU under a program, with devices such as "apu:512".
Environment on_software_gpu(const std::string& runtime, const std::string& devices = "discrete:8192");
/// The machine's AMD GPU if it has one, and otherwise the software GPU.
Environment on_any_gpu(const std::string& runtime);
/// The software GPU, for a program that loads conda-forge's runtime late, or beside the system's.
Environment with_two_runtimes();
/// With the shim preloaded by hand, writing to "trace".
Environment preloaded(Environment environment);

Words scenario(const std::string& runtime, const std::string& name, bool fixed = false);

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
