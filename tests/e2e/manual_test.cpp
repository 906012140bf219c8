// The manual's commands run as they are printed.
#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

/// The lines of the page's shell blocks that use hipsentry or read a trace. The rest build and test the project.
Words commands_in(const std::string& page) {
  Words commands;
  bool inside = false;
  for (const std::string& line : lines_of(read_file(page))) {
    if (line.starts_with("```")) {
      inside = line == "```sh";
    } else if (inside && !line.starts_with("scripts/") && !line.starts_with("cmake ") &&
               !line.starts_with("tests/gpu/")) {
      commands.push_back(line);
    }
  }
  return commands;
}

void replace(std::string& text, const std::string& part, const std::string& replacement) {
  if (const size_t at = text.find(part); at != std::string::npos) text.replace(at, part.size(), replacement);
}

TEST_CASE("every command in the manual works") {
  const std::string program = kPrograms + "stale_cache-system";
  const Checked run({program}, on_simulated_gpu());
  const Folder& folder = run.folder;
  // The launchers are stand-ins that start the faulting program; other tests run the real torchrun.
  put_file(folder / "setup", R"(mkdir bin build shared && cp "$0/tests/data/plugin.log" crash.log &&
cp "$0/tests/data/kernel.log" dmesg.txt && ln -s "$0/tests" . && ln -s "$1/bin" "$1/lib" "$1/tests" build &&
printf '#!/bin/sh\nLD_PRELOAD="$LD_PRELOAD %s" "%s"; exit 0' "$3" "$2" >bin/torchrun &&
printf '#!/bin/sh\nexec "$@"' >bin/srun && chmod +x bin/* &&
mv trace recorded)");
  REQUIRE(execute(folder, {"sh", "-c", ". ./setup", SOURCE_DIR, BUILD_DIR, program, kSimulatedGpu}).code == 0);
  const Environment environment =
      on_simulated_gpu() + Environment{{"PATH", folder / "bin" + ":" BUILD_DIR "/bin:" + std::getenv("PATH")}};

  Words pages = {SOURCE_DIR "/README.md"};
  for (const auto& entry : std::filesystem::directory_iterator(SOURCE_DIR "/docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  size_t count = 0;
  for (const std::string& page : pages) {
    for (std::string command : commands_in(page)) {
      replace(command, "/shared/", "shared/");
      replace(command, "/opt/rocm/lib/libamdhip64.so", runtime_library("system"));
      const std::string fresh_trace = command.find("-o trace") == std::string::npos ? "cp -r recorded trace; " : "";
      const Outcome outcome = execute(
          folder, {"bash", "-c", std::string("rm -rf trace; ").append(fresh_trace).append(command)}, environment);
      INFO(command << "\n" << outcome.out << outcome.err);
      // A verdict other than clean is an exit code of 1 or 3.
      const bool judges =
          command.find("hipsentry report") != std::string::npos || command.starts_with("hipsentry replay");
      CHECK((outcome.code == 0 || (judges && outcome.out.find("verdict: ") != std::string::npos)));
      CHECK_FALSE((outcome.out + outcome.err).empty());
      ++count;
    }
  }
  CHECK(count >= 16);
}

}  // namespace
}  // namespace hipsentry::test
