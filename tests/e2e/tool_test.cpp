// The command line: exit codes, messages for bad input, and explain.
#include <csignal>

#include "tests/support/bed.h"
#include "tracer/system/options.h"

namespace hipsentry::test {
namespace {

Outcome tool(const Folder& folder, const Words& arguments, const Environment& environment = {}) {
  return execute(folder, Words{kTool} + arguments, environment);
}

TEST_CASE("run ends as the command did") {
  const Folder folder;
  CHECK(tool(folder, {"run", "--", "sh", "-c", "exit 7"}).code == 7);
  CHECK(tool(folder, {"run", "sh", "-c", "kill -SEGV $$"}).signal == SIGSEGV);
  CHECK(tool(folder, {"run", "--", "no-such-program"}).code == 127);
  const Words strict = {"run", "--error-exitcode", "42", "--"};
  CHECK(tool(folder, strict + scenario("system", "double_free"), on_any_gpu()).code == 42);
  CHECK(tool(folder, strict + scenario("system", "double_free", true), on_any_gpu()).code == 0);
  const Outcome json = tool(folder, Words{"run", "--json", "--"} + scenario("system", "double_free"), on_any_gpu());
  CHECK(Json::parse(json.out).at("verdict") == "application");
}

TEST_CASE("run forwards signals, and goes in front of other preloads") {
  const Folder folder;
  Child child(folder,
              {kTool, "run", "--", "sh", "-c",
               "trap 'exit 9' TERM; echo $LD_PRELOAD $ASAN_OPTIONS; while :; do sleep 0.01; done"},
              {{"LD_PRELOAD", "libm.so.6"}, {"ASAN_OPTIONS", "detect_leaks=0"}});
  REQUIRE(eventually([&] { return !child.out().empty(); }));
  const Outcome outcome = child.kill(SIGTERM);
  CHECK(outcome.code == 9);
  CHECK(outcome.out == kShim + ":libm.so.6 verify_asan_link_order=0:detect_leaks=0\n");
}

TEST_CASE("a run with no GPU call says so, and why") {
  const Checked idle({"true"}, {});
  CHECK(idle.report.verdict() == "not-attached");
  CHECK(idle.report.code == 3);
  CHECK_THAT(idle.outcome.err, contains("no process called a HIP or HSA runtime"));
  CHECK_THAT(text_of(Checked({"/sbin/ldconfig", "--version"}, {}).report.json.at("evidence")),
             contains("statically linked"));
}

TEST_CASE("a mistake on the command line is named, with what is valid") {
  const Folder folder;
  put_file(folder / "rules.json", R"([{"kind": "leek"}])");
  for (const auto& [arguments, message] :
       std::map<Words, std::string>{{{"run", "--on-eror", "block", "--", "touch", "ran"},
                                     "'--on-eror' is not an option of run; its options are --help, --output, --deep"},
                                    {{"run", "--on-error", "blok", "--", "touch", "ran"},
                                     "--on-error: 'blok' is not one of report, block, abort"},
                                    {{"run", "--max-trace", "lots", "--", "touch", "ran"}, "'lots' is not a size"},
                                    {{"run", "--suppress", "rules.json", "--", "touch", "ran"},
                                     "rule 1: the kind \"leek\" is not one of double-free"},
                                    {{"reprot", "trace"}, "'reprot' is not a command; the commands are run, report"},
                                    {{"report", "absent"}, "absent: No such file or directory"},
                                    {{"report", "."}, "holds no trace"},
                                    {{"explain", ".", "xyz"}, "'xyz' is not an address"}}) {
    const Outcome outcome = tool(folder, arguments);
    CHECK(outcome.code == 2);
    CHECK_THAT(outcome.err, contains(message));
  }
  CHECK_FALSE(std::filesystem::exists(folder / "ran"));

  const Outcome shimmed = execute(folder, scenario("system", "double_free"),
                                  preloaded(on_any_gpu()) + Environment{{"HIPSENTRY_ONERROR", "block"}});
  CHECK_THAT(shimmed.err,
             contains("HIPSENTRY_ONERROR is not an option; the options are HIPSENTRY_OUTPUT, HIPSENTRY_DEEP") &&
                 contains("double-free"));
}

TEST_CASE("run keeps the trace when the folder cannot be made") {
  const Folder folder;
  const Outcome outcome = tool(folder, Words{"run", "-o", "/dev/null/trace", "--"} + scenario("system", "double_free"),
                               on_any_gpu() + Environment{{"TMPDIR", folder.path()}});
  CHECK(outcome.code == 0);
  CHECK(occurrences(outcome.err, "warning:") == 1);
  CHECK(ask_tool(folder, {"report", folder.files("", "hipsentry-").at(0)}).errors() == Words{"double-free"});
}

TEST_CASE("a second run in a folder replaces the first in the report") {
  const Checked first(scenario("system", "double_free"), on_any_gpu());
  tool(first.folder, Words{"run", "-o", "trace", "--"} + scenario("system", "double_free", true), on_any_gpu());
  CHECK(ask_tool(first.folder, {"report", "trace"}).verdict() == "clean");
  CHECK(ask_tool(first.folder, {"report", "trace", "--all-runs"}).verdict() == "application");
}

TEST_CASE("explain tells an address's history, and replay can stop early") {
  const Checked run(scenario("system", "launch_after_free"), on_simulated_gpu());
  const Json finding = run.report.only("use-after-free");
  const Json story = ask_tool(run.folder, {"explain", "trace", text_of(finding.at("address")) + "."}).process();
  CHECK(story.at("state") == "freed");
  CHECK(story.at("block") == finding.at("block"));
  Words events;
  for (const Json& entry : story.at("history")) events.push_back(entry.at("event"));
  CHECK(events == Words{"driver_alloc", "alloc", "free", "driver_free", "launch", "fault"});
  CHECK_THAT(source_line(story.at("history").at(2).at("stack")), contains("@free"));
  CHECK_THAT(tool(run.folder, {"explain", "trace", finding.at("address")}).out,
             contains("572 KiB into a 3 MiB block that was freed by hipFree"));
  CHECK_THAT(tool(run.folder, {"explain", "trace", "0x1000"}).out, contains("Nothing in the trace covers 0x1000"));

  const auto seq = finding.at("seq").get<uint64_t>();
  CHECK(ask_tool(run.folder, {"replay", "trace", "--until", std::to_string(seq - 1)}).verdict() == "clean");
  CHECK(ask_tool(run.folder, {"replay", "trace", "--until", std::to_string(seq)}).errors() == Words{"use-after-free"});
}

TEST_CASE("a trace shows its symbols without the binary, packed or not") {
  const Folder folder;
  std::filesystem::copy(scenario("system", "leak").front(), folder / "program");
  tool(folder, {"run", "-o", "trace", "--", "./program", "leak"}, on_any_gpu());
  std::filesystem::remove(folder / "program");
  REQUIRE(execute(folder, {"sh", "-c", "gzip trace/*findings.jsonl && zstd -q --rm trace/*0.jsonl && mv trace moved"})
              .code == 0);
  for (const std::string command : {"report", "replay"}) {
    CHECK_THAT(source_line(ask_tool(folder, {command, "moved"}).only("leak").at("stacks").at("alloc")),
               contains("@alloc"));
  }
}

TEST_CASE("an installed copy works from wherever it is moved to") {
  const Folder folder;
  REQUIRE(execute(folder, {"cpack", "--config", BUILD_DIR "/CPackConfig.cmake", "-B", "packages"}).code == 0);
  REQUIRE(execute(folder,
                  {"sh", "-c", "dpkg -x packages/*.deb deb && tar xf packages/*.tar.gz && mv hipsentry-* 'with space'"})
              .code == 0);
  for (const std::string prefix : {"deb/usr", "with space"}) {
    const Outcome outcome = execute(folder,
                                    Words{folder / (prefix + "/bin/hipsentry"), "run", "--on-error", "abort", "--"} +
                                        scenario("system", "double_free"),
                                    on_any_gpu());
    CHECK(has_in_order(outcome.err, "double_free  lifetimes.hip:", "===="));  // Live, so the shim found the tool.
    CHECK_THAT(outcome.err, contains("verdict: application"));
  }
  if (have_conda_python()) {
    put_file(folder / "twice.py", R"(import ctypes, sys
hip, block = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
hip.hipMalloc(ctypes.byref(block), 64)
hip.hipFree(block)
hip.hipFree(block))");
    const Outcome outcome =
        execute(folder, {"with space/bin/hipsentry", "run", "--", kCondaPython, "twice.py", runtime_library("system")},
                on_any_gpu());
    CHECK(outcome.code == 0);
    CHECK_THAT(outcome.err, contains("error: double-free") && contains("twice.py:5") && contains("twice.py:4"));
  }
  const Outcome completed = execute(folder, {"bash", "-c", R"(source deb/usr/share/bash-completion/completions/hipsentry
COMP_WORDS=(deb/usr/bin/hipsentry run --red) COMP_CWORD=2; _hipsentry; echo "${COMPREPLY[*]}")"});
  CHECK(completed.out == "--redirect --redzone\n");
}

TEST_CASE("the tool says in words that memory has run out") {
  const Checked run(scenario("system", "double_free", true), on_any_gpu());
  const std::string segment = run.folder.files("trace", ".000000.").at(0);
  put_file(segment,
           read_file(segment) + R"({"event":"notice","seq":99,"text":")" + std::string(15 << 20, 'x') + "\"}\n");
  // It gets a little more than the least with which it starts.
  const Outcome outcome = execute(run.folder, {"sh", "-c", R"(limit=8000
until (ulimit -v $limit && "$0" --version) >/dev/null 2>&1; do limit=$((limit + 4000)); done
ulimit -v $((limit + 8000)) && exec "$0" report trace)",
                                               kTool});
  CHECK(outcome.code == 2);
  CHECK_THAT(outcome.err, contains("no memory left for reading the trace"));
}

TEST_CASE("the manual and the man page have every option of the shim") {
  for (const OptionSpec& spec : option_specs()) {
    CHECK_THAT(read_file(SOURCE_DIR "/docs/options.md"), contains("--" + std::string(spec.flag)));
    CHECK_THAT(read_file(SOURCE_DIR "/tools/hipsentry.1"), contains("--" + std::string(spec.flag)));
  }
}

TEST_CASE("a library that is preloaded by a relative path finds the tool after the program has moved") {
  const Folder folder;
  std::filesystem::create_directory_symlink(BUILD_DIR, folder / "build");
  const std::string program =
      "import ctypes, os, sys; os.chdir('/'); hip, block = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()\n"
      "hip.framework_allocate_on_gpu(ctypes.byref(block), 64); hip.framework_free_on_gpu(block)\n"
      "hip.framework_scale(block, 1)";
  const Environment settings = {{"HIPSENTRY_OUTPUT", folder / "trace"}, {"HIPSENTRY_ON_ERROR", "block"}};
  CHECK_THAT(execute(folder, {"/usr/bin/python3", "-c", program, kPrograms + "framework-system.so"},
                     with_preload("build/lib/libhipsentry.so", on_simulated_gpu() + settings))
                 .err,
             contains("framework.hip:"));
}

TEST_CASE("without the tool, a live finding has modules and offsets") {
  const Folder folder;
  std::filesystem::copy(kShim, folder / "libhipsentry.so");
  const Outcome outcome =
      execute(folder, scenario("system", "double_free"), with_preload(folder / "libhipsentry.so", on_any_gpu()));
  CHECK_THAT(outcome.err, contains("error: double-free") && contains("scenarios-system+0x"));
  CHECK_THAT(source_line(ask_tool(folder, {"report", "hipsentry-out"}).only("double-free").at("stacks").at("use")),
             contains("@use"));
}

}  // namespace
}  // namespace hipsentry::test
