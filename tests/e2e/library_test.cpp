// What the library exports and needs, and what docs/hooks.md says of it.
#include <fnmatch.h>

#include <set>
#include <sstream>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

std::set<std::string> symbols_of(const std::string& library, const std::string& which = "--defined-only") {
  std::set<std::string> names;
  for (const std::string& line : lines_of(execute(Folder(), {"nm", "-D", which, library}).out)) {
    const std::string name = line.substr(19);
    if (line[17] != 'A') names.insert(which == "--defined-only" ? name.substr(0, name.find('@')) : name);
  }
  return names;
}

/// The patterns in backquotes in the first column of the table under a heading. Each row must say something more.
Words patterns_under(const std::string& heading) {
  const std::string page = read_file(SOURCE_DIR "/docs/hooks.md");
  const size_t start = page.find("## " + heading);
  Words patterns;
  for (const std::string& row : lines_of(page.substr(start, page.find("\n## ", start) - start))) {
    if (!row.starts_with("| `")) continue;
    const size_t bar = row.find('|', 1);
    CHECK(row.size() > bar + 8);
    std::istringstream cell(row.substr(0, bar));
    for (std::string between, pattern; std::getline(cell, between, '`') && std::getline(cell, pattern, '`');)
      patterns.push_back(pattern);
  }
  return patterns;
}

bool is_listed(const std::string& name, const Words& patterns) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return fnmatch(pattern.c_str(), name.c_str(), 0) == 0; });
}

TEST_CASE("every export of the runtimes is hooked, or listed with a reason") {
  const std::set<std::string> hooked = symbols_of(kShim);
  const Words excused = patterns_under("Not hooked");
  for (const std::string& runtime : runtimes()) {
    const std::set<std::string> exports = symbols_of(runtime_library(runtime));
    CHECK(exports.size() > 400);
    Words missing;
    for (const std::string& name : exports) {
      const bool twin_missing = name.ends_with("_spt") && hooked.contains(name.substr(0, name.size() - 4));
      if (!hooked.contains(name) && (twin_missing || !is_listed(name, excused))) missing.push_back(name);
    }
    CHECK(missing == Words{});
  }
}

TEST_CASE("the library exports only its hooks") {
  const Words documented = patterns_under("Hooked");
  Words strays;
  for (const std::string& name : symbols_of(kShim)) {
    if (!is_listed(name, documented)) strays.push_back(name);
  }
  CHECK(strays == Words{});
}

TEST_CASE("the check of the folders' order names each include that points upward or sideways") {
  const Folder folder;
  for (const char* name : {"shim/memory", "shim/new", "tracer/model", "tools"})
    std::filesystem::create_directories(folder / name);
  put_file(folder / "shim/memory/a.h", "#include \"shim/gpu/b.h\"\n#include \"tracer/model/c.h\"\n");
  const Words check = {SOURCE_DIR "/scripts/check-layers.sh", folder.path()};
  CHECK(execute(folder, check).code == 0);

  put_file(folder / "shim/memory/b.h", "#include \"shim/rocm/b.h\"\n#include \"tracer/read/c.h\"\n");
  put_file(folder / "shim/new/c.h", "\n");
  put_file(folder / "tracer/model/d.cpp", "#include \"tracer/checks/b.h\"\n");
  const Outcome outcome = execute(folder, check);
  CHECK(outcome.code != 0);
  CHECK(lines_of(outcome.out).size() == 4);
  CHECK_THAT(outcome.out, contains("tracer/model/d.cpp:1: tracer/model may not include"));
}

TEST_CASE("the library needs glibc 2.34 and libgcc_s, and nothing else") {
  for (const std::string& line : lines_of(execute(Folder(), {"readelf", "-d", kShim}).out)) {
    if (line.find("NEEDED") != std::string::npos)
      CHECK_THAT(line,
                 contains("[libc.so") || contains("[libm.so") || contains("[libgcc_s.so") || contains("[ld-linux"));
  }
  // A build on a newer system also picks up that system's versions of the C library's functions.
  const int built_on = __GLIBC_MINOR__;
  for (const std::string& name : symbols_of(kShim, "--undefined-only")) {
    const size_t version = name.find("@GLIBC_2.");
    INFO(name);
    if (version != std::string::npos) CHECK(std::stoi(name.substr(version + 9)) <= (built_on <= 36 ? 34 : built_on));
  }
}

}  // namespace
}  // namespace hipsentry::test
