// The shim gets into every kind of program, and disturbs none.
#include <unistd.h>

#include <csignal>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

const std::string kLoader = kPrograms + "late_loader";

std::string plugin(const std::string& runtime) { return kPrograms + "allocator_plugin-" + runtime + ".so"; }
std::string framework(const std::string& runtime) { return kPrograms + "framework-" + runtime + ".so"; }

/// ROCm 7 needs its own C library, which a program that was not linked against it gets from that dynamic linker.
Words loading(const std::string& runtime, const Words& command) {
  const std::string libraries = std::filesystem::path(runtime_library(runtime)).parent_path();
  return (runtime == "rocm7" ? Words{libraries + "/ld-linux-x86-64.so.2", "--library-path", libraries} : Words{}) +
         command;
}

TEST_CASE("return values and the last error are as without the shim") {
  for (const std::string& runtime : runtimes()) {
    const Words command = scenario(runtime, "return_values");
    const Outcome plain = execute(Folder(), command, on_any_gpu());
    REQUIRE(plain.code == 0);
    for (const Words& options : {Words{}, Words{"--quarantine", "16M", "--oom-retry", "1ms", "--hang-timeout", "1m"},
                                 Words{"--redirect", "always"}}) {
      INFO(runtime << " with " << Json(options));
      CHECK(Checked(command, on_any_gpu(), options).outcome.out == plain.out);
    }
  }
}

TEST_CASE("threads, fork, exec, callbacks, exceptions and static objects") {
  for (const std::string& runtime : runtimes()) {
    for (const auto& [name, processes] : std::map<std::string, size_t>{{"many_threads", 1},
                                                                       {"fork_among_threads", 2},
                                                                       {"exec_self", 2},
                                                                       {"idle_after_many_calls", 1},
                                                                       {"small_thread_stack", 1},
                                                                       {"calls_from_callbacks", 1},
                                                                       {"exceptions_and_thread_exit", 1}}) {
      INFO(name << " on " << runtime);
      const Checked run(scenario(runtime, name), on_any_gpu());
      CHECK(run.outcome.code == 0);
      CHECK(run.report.verdict() == "clean");
      CHECK(run.report.json.at("processes").size() == processes);
      CHECK(run.report.of("leak").empty());
      if (name == "calls_from_callbacks") CHECK(run.report.of("null-free").size() == 1);
    }
    const Checked outside(scenario(runtime, "nothing"), on_any_gpu() + Environment{{"USE_GPU_OUTSIDE_MAIN", "1"}});
    CHECK(outside.report.process().at("calls") == 2);
    CHECK(outside.report.json.at("findings").empty());
  }
}

TEST_CASE("the shim's threads keep no process alive") {
  // ROCr 7 starts a thread that never ends even where it finds no GPU.
  for (const std::string& runtime : Words{"system"} + rocm_6()) {
    INFO(runtime);
    const Checked run(scenario(runtime, "main_thread_ends_first"), on_simulated_gpu(""),
                      {"--hang-timeout", "1m", "--sync-interval", "30m"});
    CHECK(run.outcome.code == 0);
    CHECK(run.outcome.out == "the last word");
    CHECK(run.report.process().at("exit_status") == 0);
  }
}

TEST_CASE("a pointer is found in any slot of a large argument") {
  const Checked run(scenario("system", "pointer_in_each_slot"), on_any_gpu());
  CHECK(run.report.verdict() == "clean");
  size_t launches = 0;
  for (const std::string& line : lines_of(read_file(run.folder.files("trace", "000000").at(0)))) {
    const Json event = Json::parse(line);
    if (event.at("event") != "launch") continue;
    const Json member = {{"offset", 8 * launches++}, {"of", 264}};
    CHECK(event.at("args") ==
          Json::array({{{"index", 0}, {"address", run.outcome.out}, {"in", "word"}, {"member", member}}}));
  }
  CHECK(launches == 33);
}

TEST_CASE("the program's descriptors, children and limits are left alone") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string name :
         {"reused_descriptors", "churning_descriptors", "watching_children", "file_size_limit"}) {
      INFO(name << " on " << runtime);
      const Checked run(scenario(runtime, name), on_simulated_gpu(), {"--sync-interval", "5ms"});
      CHECK(run.outcome.code == 0);
      CHECK(run.report.errors() == Words{"double-free"});
    }
  }
}

TEST_CASE("in a set-uid process the shim ignores its variables, and does nothing") {
  if (!have(geteuid() == 0, "root")) return;
  const Folder folder;
  std::filesystem::permissions(folder.path(), static_cast<std::filesystem::perms>(0755));
  std::filesystem::copy(kPrograms + "linked_scenarios", folder / "program");
  const Words command = {folder / "program", "double_free"};
  const Environment options = {{"HIPSENTRY_OUTPUT", "trace"}, {"HIPSENTRY_ON_ERROR", "abort"}};

  std::filesystem::permissions(folder / "program", static_cast<std::filesystem::perms>(04755));
  const Outcome raised = execute(folder, Words{"setpriv", "--reuid=65534", "--"} + command, options);
  CHECK(raised.code == 0);
  CHECK(raised.err.empty());
  CHECK(folder.files("", "trace").size() + folder.files("", "hipsentry-out").size() == 0);

  CHECK(execute(folder, command, options).signal == SIGABRT);
  CHECK(ask_tool(folder, {"report", "trace"}).errors() == Words{"double-free"});
}

TEST_CASE("functions from dlsym and hipGetProcAddress are hooked") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string& way : runtime != "system" ? Words{"dlsym", "proc-address"} : Words{"dlsym"}) {
      const Words command = loading(runtime, {kLoader, way, runtime_library(runtime)});
      const Environment gpu = for_late_loading(runtime);
      const Json finding = Checked(command, gpu).report.only("use-after-free");
      for (const std::string mark : {"use", "free", "alloc"})
        CHECK_THAT(source_line(finding.at("stacks").at(mark)), contains("@" + mark));
      CHECK(Checked(command + Words{"fixed"}, gpu).report.verdict() == "clean");
    }
  }
}

TEST_CASE("a process without a GPU finds no function, and gets no file") {
  const Folder folder;
  const Outcome shimmed = execute(folder, {kLoader, "probe"}, preloaded({}));
  CHECK(shimmed.out == execute(folder, {kLoader, "probe"}).out);
  CHECK(shimmed.err.empty());
  CHECK(lines_of(execute(folder, {"ls", "/proc/self/task"}, preloaded({})).out).size() == 1);
  CHECK_FALSE(std::filesystem::exists(folder / "trace"));
}

TEST_CASE("with two runtimes, each call reaches the one that it would have reached") {
  std::map<std::string, int> outcomes;
  for (const auto& [first, second] : {std::pair{"system", "bundled"}, std::pair{"bundled", "system"}}) {
    for (const auto& [first_mode, second_mode] :
         std::vector<std::pair<std::string, std::string>>{{"local", "local"},
                                                          {"global", "local"},
                                                          {"local", "global"},
                                                          {"local-lazy", "local-lazy"},
                                                          {"local-lazy", "global"}}) {
      const Words command = {kLoader,
                             "routes",
                             first_mode,
                             plugin(first),
                             second_mode,
                             plugin(second),
                             runtime_library("system"),
                             kPrograms + "libamdhip64-bundled.so"};
      INFO(Json(command));
      const Outcome plain = execute(Folder(), command, on_simulated_gpu());
      const Checked shimmed(command, on_simulated_gpu());
      CHECK(plain.code == 0);
      CHECK(shimmed.outcome.out == plain.out);
      CHECK(shimmed.report.only("mixed-runtimes").at("severity") == "warning");
      CHECK(shimmed.report.errors().empty());
      ++outcomes[plain.out];
    }
  }
  CHECK(outcomes.size() == 4);
}

TEST_CASE("incident 1: a free through a second runtime") {
  const Words command = {kLoader, "plugin", framework("system"), plugin("bundled")};
  CHECK(execute(Folder(), command, on_simulated_gpu()).signal == SIGABRT);

  const Checked run(command, on_simulated_gpu());
  const Json fault = run.report.only("gpu-fault");
  CHECK(fault.at("offset") == 0x8f000);
  CHECK(fault.at("block").at("size") == 3 << 20);
  CHECK_THAT(source_line(fault.at("stacks").at("use")), contains("@use"));
  CHECK_THAT(text_of(fault.at("evidence")), contains("another copy of the runtime"));
  CHECK(run.report.errors() == Words{"gpu-fault"});
  CHECK(run.report.of("mixed-runtimes").size() == 1);
  CHECK_FALSE(run.report.of("zero-size-alloc").empty());
  CHECK(run.report.verdict() == "runtime");

  const Checked quarantined(command, on_simulated_gpu(), {"--quarantine", "64M"});
  CHECK(quarantined.outcome.code == 0);
  CHECK(quarantined.report.errors().empty());

  const Checked one_runtime({kLoader, "plugin", framework("system"), plugin("system")}, on_simulated_gpu());
  CHECK(one_runtime.outcome.code == 0);
  CHECK(one_runtime.report.of("mixed-runtimes").empty());
  CHECK(one_runtime.report.verdict() == "clean");
}

TEST_CASE("under torchrun, one rank faults and the other is killed") {
  if (!have_torchrun()) return;
  for (const std::string& runtime : Words{"system"} + rocm_6()) {
    const Words command = torchrun("train.py", runtime);
    const Environment gpu = for_late_loading(runtime);
    const Folder folder;
    const Outcome outcome =
        execute(folder, command + Words{"buggy"}, preloaded(gpu) + Environment{{"TMPDIR", folder.path()}});
    INFO(outcome.err);
    CHECK(outcome.code == 1);
    CHECK(has_in_order(outcome.err, "hipsentry [rank 1] error: use-after-free", "Memory access fault"));

    const Findings report = ask_tool(folder, {"report", "trace"});
    REQUIRE(report.json.at("processes").size() == 2);
    CHECK(report.errors() == Words{"use-after-free", "gpu-fault"});
    CHECK(report.only("use-after-free").at("rank") == 1);
    CHECK(report.only("gpu-fault").at("block").at("size") == 3 << 20);
    CHECK_THAT(outcome.err, contains("train.py:"));
    CHECK_THAT(source_line(report.only("use-after-free").at("stacks").at("free")), contains("@free"));
    CHECK(report.process(0).at("rank") == 1);
    CHECK(report.process(1).at("rank") == 0);
    CHECK(report.process(1).at("ending") == "the trace ends inside hipDeviceSynchronize");
    CHECK(report.json.at("problems").empty());
    CHECK(folder.files("trace", ".rank0.restart0.").size() == 2);
    CHECK(Checked(command + Words{"fixed"}, gpu + Environment{{"TMPDIR", folder.path()}}).report.verdict() == "clean");
  }
}

}  // namespace
}  // namespace hipsentry::test
