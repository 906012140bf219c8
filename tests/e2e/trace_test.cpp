// The trace outlives the process, and its troubles never become the program's.
#include <csignal>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "tests/support/bed.h"
#include "tracer/read/trace_reader.h"

namespace hipsentry::test {
namespace {

uintmax_t bytes_in(const Words& files) {
  uintmax_t bytes = 0;
  for (const std::string& file : files) bytes += std::filesystem::file_size(file);
  return bytes;
}

TEST_CASE("after SIGKILL, every call that had returned is in the trace") {
  std::mt19937 random(1);
  const Words all = runtimes();
  for (size_t round = 0; round < 200; ++round) {
    const std::string& runtime = all[round % 10 == 0 ? 0 : all.size() - 1];
    const Folder folder;
    put_file(folder / "count", std::string(sizeof(uint32_t), '\0'));
    const auto completed = [&] {
      uint32_t count = 0;
      std::memcpy(&count, read_file(folder / "count").data(), sizeof count);
      return count;
    };
    // A large trace is grown by the helper thread.
    const bool large = round % 5 == 1;
    const size_t limit = large ? 16 << 20 : 1 << 20;
    Child child(folder, scenario(runtime, "until_killed"),
                preloaded(on_simulated_gpu()) + Environment{{"HIPSENTRY_MAX_TRACE", std::to_string(limit)}});
    REQUIRE(eventually([&] { return completed() > (large ? round * 600 : 0); }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 10000));
    child.kill(SIGKILL);

    std::vector<std::string> problems;
    Replay replay(find_traces({folder / "trace"}, problems).at(0));
    uint32_t last = 0;
    replay.run({.observe = [&](const Record& record) {
      if (const auto* fill = std::get_if<Fill>(&record.event)) last = fill->value;
    }});
    INFO("round " << round << ": " << Json(replay.problems) << Json(problems));
    CHECK(problems.empty());
    CHECK(replay.problems.empty());
    CHECK((last == completed() || last == completed() + 1));
    CHECK(bytes_in(folder.files("trace")) <= limit);
  }
}

TEST_CASE("replay gives the live findings from rotated segments alone") {
  for (const std::string& runtime : runtimes()) {
    const Checked run(scenario(runtime, "long_run"), on_any_gpu(), {"--max-trace", "1M"});
    CHECK(run.report.errors() == Words{"double-free", "use-after-free"});
    CHECK(run.folder.files("trace", ".000000.").empty());
    CHECK(bytes_in(run.folder.files("trace", ".jsonl")) <= 1 << 20);
    std::filesystem::remove(run.folder.files("trace", ".findings.").at(0));
    // Down to the last segment.
    for (const std::string& segment : run.folder.files("trace", ".jsonl")) {
      CHECK(ask_tool(run.folder, {"replay", "trace"}).json.at("findings") == run.report.json.at("findings"));
      std::filesystem::remove(segment);
    }
  }
}

TEST_CASE("a killed process's files are private, and valid JSON") {
  const Checked run(scenario("system", "launch_after_free"),
                    on_simulated_gpu() + Environment{{"AWS_SECRET", "hunter2"}, {"HIP_VISIBLE_DEVICES", "0"}});
  for (const std::string& file : run.folder.files("trace")) {
    CHECK(std::filesystem::status(file).permissions() == static_cast<std::filesystem::perms>(0600));
    CHECK(execute(run.folder, {"jq", "-e", ".", file}).code == 0);
    CHECK_THAT(read_file(file), !contains("hunter2"));
  }
  CHECK_THAT(read_file(run.folder.files("trace", ".000000.").at(0)), contains("HIP_VISIBLE_DEVICES=0"));
}

TEST_CASE("a folder that cannot be written costs one warning") {
  for (const std::string& runtime : runtimes()) {
    const auto expect_one_warning = [&](const Words& prefix, const Environment& environment, const std::string& cause) {
      const Outcome outcome =
          execute(Folder(), prefix + scenario(runtime, "long_run"), preloaded(on_simulated_gpu()) + environment);
      INFO(outcome.err);
      CHECK(outcome.code == 0);
      CHECK(occurrences(outcome.err, "cannot write the trace") == 1);
      CHECK_THAT(outcome.err, contains(cause) && contains("error: double-free") && contains("error: use-after-free"));
    };
    expect_one_warning({}, {{"HIPSENTRY_OUTPUT", "/dev/null/trace"}}, "Not a directory");
    expect_one_warning({}, {{"MEANWHILE", "rm -r trace"}}, "No such file or directory");
    expect_one_warning({}, {{"MEANWHILE", "for f in trace/*0.jsonl; do ln -sf /dev/stdout $f; done"}},
                       "symbolic links");
    const Words own_mounts = {"unshare", "--map-root-user", "--mount"};
    if (!have(execute(Folder(), own_mounts + Words{"true"}).code == 0, "mount namespaces")) continue;
    for (const auto& [options, cause] :
         {std::pair{"size=256k", "No space left"}, std::pair{"ro", "Read-only file system"}}) {
      expect_one_warning(own_mounts + Words{"sh", "-c",
                                            std::string("mkdir trace && mount -t tmpfs -o ") + options +
                                                R"( none trace && exec "$0" "$@")"},
                         {}, cause);
    }
  }
}

TEST_CASE("without shared mappings, the trace is written all the same") {
  const Checked run(scenario("system", "long_run"),
                    with_preload(kPrograms + "libno_shared_mappings.so", on_simulated_gpu()),
                    {"--max-trace", "4M", "--sync-interval", "10ms"});
  CHECK(run.outcome.code == 0);
  CHECK_THAT(run.outcome.err, contains("a shared mapping was refused") && !contains("cannot write the trace"));
  CHECK(run.report.errors() == Words{"double-free", "use-after-free"});
  CHECK(ask_tool(run.folder, {"replay", "trace"}).json.at("findings") == run.report.json.at("findings"));
}

TEST_CASE("a stack that is recognised is the one that unwinding gave") {
  const Checked run(scenario("system", "similar_stacks"), on_simulated_gpu());
  REQUIRE(run.outcome.code == 0);
  std::vector<std::string> problems;
  Replay replay(find_traces({run.folder / "trace"}, problems).at(0));
  std::map<uint32_t, std::set<StackId>> by_place;
  std::set<StackId> stacks;
  replay.run({.observe = [&](const Record& record) {
    const auto* fill = std::get_if<Fill>(&record.event);
    if (fill == nullptr) return;
    by_place[fill->value].insert(record.site.stack);
    stacks.insert(record.site.stack);
  }});
  CHECK(by_place.size() == 20 + 12 + 3);
  CHECK(stacks.size() == by_place.size());
  for (const auto& [place, seen] : by_place) {
    INFO("place " << place);
    CHECK(seen.size() == 1);
  }
}

TEST_CASE("events are timed by the system's clock") {
  const Checked run(scenario("system", "timed_calls"), on_simulated_gpu());
  std::vector<std::string> problems;
  Replay replay(find_traces({run.folder / "trace"}, problems).at(0));
  // Each fill's value is the program's own reading, in microseconds, between the fill before and this one.
  int64_t lowest_offset = INT64_MIN;
  int64_t highest_offset = INT64_MAX;
  std::optional<int64_t> before;
  replay.run({.observe = [&](const Record& record) {
    const auto* fill = std::get_if<Fill>(&record.event);
    if (fill == nullptr) return;
    if (before) lowest_offset = std::max(lowest_offset, *before - fill->value);
    before = record.site.time / 1000;
    highest_offset = std::min(highest_offset, *before - fill->value);
  }});
  REQUIRE(before);
  CHECK(lowest_offset - highest_offset < 20);
}

TEST_CASE("a damaged trace is read up to the damage, which is named") {
  const Checked run(scenario("system", "double_free"), on_any_gpu());
  const std::string segment = run.folder.files("trace", ".000000.").at(0);
  const Words lines = lines_of(read_file(segment));
  const auto with_line = [&](size_t number, const std::string& text) {
    std::string content;
    for (size_t i = 0; i < lines.size(); ++i) content += (i + 1 == number ? text : lines[i]) + "\n";
    put_file(segment, content);
    return ask_tool(run.folder, {"replay", "trace"});
  };
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {R"({"event":"exit",)", "not a JSON object"},
           {R"({"event":"alloc","seq":99,"size":"big"})", "\"size\" is not a whole number"},
           {R"({"event":"teleport"})", "no known event"},
           {"{\"a\":" + std::string(100, '[') + std::string(100, ']') + "}", "nested deeper than the limit of 16"},
           {std::string(17 << 20, 'x'), "longer than the limit of 16 MiB"}}) {
    const Findings late = with_line(lines.size(), text);
    CHECK(late.errors() == Words{"double-free"});
    CHECK_THAT(text_of(late.json.at("problems").at(0)),
               contains(".000000.jsonl:" + std::to_string(lines.size()) + ": ") && contains(cause));
  }
  const Findings early = with_line(2, "garbage");
  CHECK(early.verdict() == "unknown");
  CHECK(early.code == 3);
  CHECK(ask_tool(run.folder, {"report", "trace"}).errors() == Words{"double-free"});
}

TEST_CASE("sixty-four ranks share one folder") {
  const std::string runtime = runtimes().back();
  const Folder folder;
  const Words launcher = {"sh", "-c", R"(for rank in $(seq 0 63); do RANK=$rank "$0" "$@" & done; wait)"};
  CHECK(execute(folder, launcher + scenario(runtime, "double_free"), preloaded(on_simulated_gpu())).code == 0);
  const Findings report = ask_tool(folder, {"report", "trace"});
  CHECK(report.errors() == Words(64, "double-free"));
  CHECK(occurrences(execute(folder, {kTool, "report", "trace"}).out, "error: double-free") == 1);
}

}  // namespace
}  // namespace hipsentry::test
