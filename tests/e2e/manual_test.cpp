// The manual's commands run as they are printed.
#include <set>

#include "tests/support/bed.h"
#include "tracer/base/text.h"

namespace hipsentry::test {
namespace {

/// The lines of the page's shell blocks that use hipsentry or read a trace. The rest build, install and test the
/// project, and the scripts in docs/testing.md try those.
Words commands_in(const std::string& page) {
  Words commands;
  bool inside = false;
  for (const std::string& line : lines_of(read_file(page))) {
    if (line.starts_with("```")) {
      inside = line == "```sh";
    } else if (inside && !starts_with_any(line, names("scripts/", "cmake ", "pip ", "tar ", "tests/gpu/"))) {
      commands.push_back(line);
    }
  }
  return commands;
}

Words pages() {
  Words pages = {SOURCE_DIR "/README.md", SOURCE_DIR "/CONTRIBUTING.md"};
  for (const auto& entry : std::filesystem::directory_iterator(SOURCE_DIR "/docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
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
echo 'def test_sum(): assert 1 + 1 == 2' >test_blocks.py && ln -s /usr/bin/pytest bin &&
cp -r trace earlier && mv trace recorded)");
  REQUIRE(execute(folder, {"sh", "-c", ". ./setup", SOURCE_DIR, BUILD_DIR, program, kSimulatedGpu}).code == 0);
  const Environment environment =
      on_simulated_gpu() + Environment{{"PATH", folder / "bin" + ":" BUILD_DIR "/bin:" + std::getenv("PATH")}};

  std::set<std::string> done;
  for (const std::string& page : pages()) {
    for (std::string command : commands_in(page)) {
      if (!done.insert(command).second) continue;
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
    }
  }
  CHECK(done.size() >= 25);
}

/// What a link to each heading has after its '#'.
std::set<std::string> anchors_in(const std::string& page) {
  std::set<std::string> anchors;
  for (const std::string& line : lines_of(read_file(page))) {
    if (!line.starts_with("#")) continue;
    std::string anchor;
    for (const char letter : line.substr(line.find(' ') + 1)) {
      if (letter == ' ' || letter == '-') anchor += '-';
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0) anchor += static_cast<char>(std::tolower(letter));
    }
    anchors.insert(anchor);
  }
  return anchors;
}

TEST_CASE("every link within the manual leads somewhere") {
  size_t links = 0;
  for (const std::filesystem::path page : pages()) {
    const std::string text = read_file(page);
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1), ++links) {
      const std::string link = text.substr(at + 2, text.find(')', at) - at - 2);
      const size_t hash = link.find('#');
      const std::filesystem::path target = hash == 0 ? page : page.parent_path() / link.substr(0, hash);
      INFO(page << ": " << link);
      CHECK(std::filesystem::exists(target));
      CHECK((hash == std::string::npos || anchors_in(target).contains(link.substr(hash + 1))));
    }
  }
  CHECK(links > 100);
}

}  // namespace
}  // namespace hipsentry::test
