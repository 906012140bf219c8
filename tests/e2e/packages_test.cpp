// What an install offers to other programs: the Python package with its pytest plugin, and the CMake package.
#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

const std::string kPython = "/usr/bin/python3";
const std::string kOldestPython = CACHE_DIR "/python-3.9/bin/python";
const Environment kPackageInTree = {{"PYTHONPATH", SOURCE_DIR "/python"}, {"PYTHONDONTWRITEBYTECODE", "1"}};

void install_into(const Folder& folder) {
  REQUIRE(execute(folder, {"cmake", "--install", BUILD_DIR, "--prefix", folder / "installed", "--strip"}).code == 0);
}

Words api_user(const std::string& version) {
  return {kPython, SOURCE_DIR "/tests/programs/api_user.py", runtime_library("system"), version};
}

Words pytest_command(const Words& more = {}) {
  return Words{kPython, "-m", "pytest", "-p", "no:cacheprovider", "-rfE", SOURCE_DIR "/tests/programs/plugin_user.py"} +
         more;
}

Environment with_bugs(const std::string& bugs) {
  return on_any_gpu() + kPackageInTree + Environment{{"RUNTIME", runtime_library("system")}, {"BUGS", bugs}};
}

TEST_CASE("a Python program labels its regions, and reads its own findings") {
  const Checked bug(api_user("buggy"), on_any_gpu() + kPackageInTree, {"--on-error", "block"});
  const Json told = Json::parse(bug.outcome.out);
  CHECK(told.at("active") == true);
  CHECK(told.at("before").empty());
  CHECK(told.at("with_notes") == Json{"double-free", "api-error"});
  REQUIRE(told.at("findings").size() == 1);
  const Json finding = told.at("findings").at(0);
  CHECK(finding.at("severity") == "error");
  CHECK(finding.at("api") == "hipFree");
  CHECK(finding.at("count") == 2);
  CHECK(finding.at("fails") == true);
  CHECK(finding.at("message") == bug.report.only("double-free").at("message"));
  CHECK_THAT(text_of(finding.at("text")), contains("release") && contains("api_user.py:"));
  CHECK(related(bug.report.only("double-free"), "label").at(0).at("text") == "step \"é\" > release");

  const Checked twin(api_user("fixed"), on_any_gpu() + kPackageInTree);
  CHECK(Json::parse(twin.outcome.out).at("findings").empty());
  CHECK(twin.report.verdict() == "clean");
}

TEST_CASE("a roctx range that began before the first call ends only itself") {
  const std::string program = R"(import ctypes, sys, hipsentry
hip, process, block = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None), ctypes.c_void_p()
with hipsentry.label("outer"):
    process.roctxRangePushA(b"inner")
    hip.hipMalloc(ctypes.byref(block), 64)
    process.roctxRangePop()
    hip.hipFree(block), hip.hipFree(block))";
  const Checked run({kPython, "-c", program, runtime_library("system")},
                    with_preload(kPrograms + "libstand_ins.so", on_any_gpu() + kPackageInTree));
  CHECK(related(run.report.only("double-free"), "label").at(0).at("text") == "outer");
}

TEST_CASE("the Python API leaves out what is suppressed, and does nothing where nothing is checked") {
  const Folder folder;
  const Environment environment = on_any_gpu() + kPackageInTree;
  put_file(folder / "rules.json", R"([{"kind": "double-free"}, {"kind": "api-error"}])");
  const Checked suppressed(api_user("buggy"), environment, {"--suppress", folder / "rules.json"});
  CHECK(Json::parse(suppressed.outcome.out).at("with_notes").empty());

  for (const Words& launcher : {Words{}, Words{kTool, "run", "--record", "off", "--"}}) {
    const Json told = Json::parse(execute(folder, launcher + api_user("buggy"), environment).out);
    CHECK(told.at("active") == false);
    CHECK(told.at("with_notes").empty());
  }
  const std::string only_labels = "import hipsentry\nwith hipsentry.label('idle'): hipsentry.findings()";
  CHECK(Checked({kPython, "-c", only_labels}, environment).report.verdict() == "not-attached");
}

TEST_CASE("the pytest plugin fails each test during which an error arose, and no other") {
  const Words pytest = pytest_command({"-p", "hipsentry.pytest_plugin"});
  const Checked bugs(pytest, with_bugs("beside first third fixture xfail"));
  INFO(bugs.outcome.out);
  CHECK(bugs.outcome.code == 1);
  Words failed;
  for (const std::string& line : lines_of(bugs.outcome.out)) {
    if (!line.starts_with("FAILED ") && !line.starts_with("ERROR ")) continue;
    const std::string test = line.substr(line.find("::") + 2);
    failed.push_back(test.substr(0, test.find(' ')));
  }
  CHECK(failed == Words{"test_with_its_own_failure", "test_same_line[first]", "test_same_line[third]",
                        "test_expected_to_fail", "test_with_cleanup"});
  CHECK_THAT(bugs.outcome.out, contains("error: double-free in hipFree") && contains("freed here"));

  CHECK(occurrences(bugs.outcome.out, "This has happened before") >= 1);
  CHECK(
      has_in_order(bugs.outcome.out, "AssertionError: its own failure", "test_with_its_own_failure  plugin_user.py:"));

  CHECK(Checked(pytest, with_bugs("session")).outcome.code == 1);
  const Checked outside(pytest, with_bugs("import"));
  CHECK(outside.outcome.code == 1);
  CHECK_THAT(outside.outcome.out, contains("hipsentry: outside any test") && contains("7 passed, 1 xfailed"));

  const Checked twin(pytest, with_bugs(""));
  CHECK(twin.outcome.code == 0);
  CHECK_THAT(twin.outcome.out, contains("hipsentry: checking GPU calls") && contains("7 passed, 1 xfailed"));
  CHECK_THAT(Checked(pytest, with_bugs(""), {"--fail-on", "warning"}).outcome.out,
             contains("::test_with_a_warning") && contains("1 failed"));
}

TEST_CASE("a wheel gives the command, the module and the plugin") {
  if (!have(std::filesystem::exists(kOldestPython), "conda-forge's Python 3.9")) return;
  const Folder folder;
  install_into(folder);
  const std::string pack = "from hipsentry_build import *; write_wheel(Path('installed'), 'linux_x86_64', Path())";
  const Environment backend = kPackageInTree + Environment{{"PYTHONPATH", SOURCE_DIR "/python/backend"}};
  REQUIRE(execute(folder, {kOldestPython, "-c", pack}, backend).code == 0);
  const std::string install = "$0 -m pip install --no-index --target site ./hipsentry-*.whl && rm -r installed";
  REQUIRE(execute(folder, {"sh", "-c", install, kOldestPython}).code == 0);

  const Environment installed = with_bugs("second") + Environment{{"PYTHONPATH", folder / "site"}};
  const Outcome outcome = execute(folder, Words{"site/bin/hipsentry", "run", "--"} + pytest_command(), installed);
  CHECK_THAT(outcome.out, contains("::test_same_line[second]") && contains("1 failed"));
  CHECK_THAT(outcome.err, contains("verdict: application"));

  // The program must not inherit what Python ignores.
  const Words signals = {"grep", "SigIgn", "/proc/self/status"};
  CHECK(execute(folder, Words{kOldestPython, "-m", "hipsentry", "run", "--"} + signals, installed).out ==
        execute(folder, Words{kTool, "run", "--"} + signals).out);
}

TEST_CASE("a CMake project finds the header and the tool") {
  const Folder folder;
  install_into(folder);
  put_file(folder / "user/CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(hipsentry 0.1 REQUIRED)
add_executable(user user.c)
target_compile_options(user PRIVATE -std=c99 -Wall -Wextra -Werror)
target_link_libraries(user PRIVATE hipsentry::hipsentry)
add_custom_target(both ALL COMMAND user COMMAND hipsentry::tool run -- $<TARGET_FILE:user>))");
  put_file(folder / "user/user.c", R"(#include <hipsentry.h>
#include <stdio.h>
int main(void) {
  HIPSENTRY_LABEL_PUSH("main");
  printf("active: %d\n", hipsentry_is_active && hipsentry_is_active());
  HIPSENTRY_LABEL_POP();
})");
  const Outcome outcome = execute(
      folder, {"sh", "-c", "cmake -S user -B build -G Ninja -DCMAKE_PREFIX_PATH=$PWD/installed && ninja -C build"});
  INFO(outcome.out << outcome.err);
  CHECK(has_in_order(outcome.out, "active: 0", "active: 1"));
}

}  // namespace
}  // namespace hipsentry::test
