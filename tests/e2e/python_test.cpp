// What a PyTorch user sees: tensors, and Python lines.
#include <set>

#include "tests/programs/stand_in_node.h"
#include "tests/support/bed.h"
#include "tracer/read/trace_reader.h"
#include "tracer/report/places.h"

namespace hipsentry::test {
namespace {

const std::string kStandIns = kPrograms + "libstand_ins.so";

Words installed_pythons() {
  Words found;
  for (const std::string version : {"3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"}) {
    const std::string python = CACHE_DIR "/python-" + version + "/bin/python";
    if (have(std::filesystem::exists(python), "conda-forge's Python " + version)) found.push_back(python);
  }
  return found;
}

/// `printed` has a line of JSON for each fill: its value, and the Python frames that it should have.
void check_frames(const Words& printed, std::map<uint32_t, Json>& recorded) {
  Words wrong;
  for (const std::string& line : printed) {
    const Json expected = Json::parse(line);
    if (recorded[expected[0]] != expected[1]) wrong.push_back(line + " came out as " + recorded[expected[0]].dump());
  }
  wrong.resize(std::min<size_t>(wrong.size(), 2));
  CHECK(wrong == Words{});
}

TEST_CASE("tensors are seen through libc10 and through the header") {
  const bool have_c10 = have(!std::string(LIBC10).empty(), "PyTorch's libc10");
  for (const std::string& runtime : runtimes()) {
    for (const Environment& way : {Environment{}, have_c10 ? Environment{{"LIBC10", LIBC10}} : Environment{}}) {
      const Environment gpu = with_preload(kStandIns, on_simulated_gpu() + way);
      CHECK(execute(Folder(), scenario(runtime, "dead_tensor"), gpu).code == 0);
      const Checked bug(scenario(runtime, "dead_tensor"), gpu);
      const Json finding = bug.report.only("use-after-free");
      for (const std::string mark : {"use", "free", "alloc"})
        CHECK_THAT(source_line(finding.at("stacks").at(mark)), contains("@" + mark));
      CHECK(finding.at("block").at("size") == 512);
      CHECK(finding.at("segment").at("size") == 2 << 20);
      CHECK(related(finding, "label").at(0).at("text") == "layer 3");
      CHECK_THAT(text_of(bug.report.json.at("coverage")), contains("Tensors were visible"));
      CHECK(Checked(scenario(runtime, "dead_tensor", true), gpu).report.verdict() == "clean");

      CHECK(Checked(scenario(runtime, "graph_over_private_pool", true), gpu).report.verdict() == "clean");
      const Json released = Checked(scenario(runtime, "graph_over_private_pool"), gpu, {"--on-error", "block"})
                                .report.only("use-after-free");
      CHECK_THAT(text_of(related(released, "earlier-owner").at(0).at("text")), contains("512 byte tensor"));
      const Json fault = Checked(scenario(runtime, "fault_in_tensor"), gpu).report.only("gpu-fault");
      CHECK(fault.at("block").at("size") == 2 << 20);
      CHECK_THAT(source_line(related(fault, "tensor").at(0).at("stack")), contains("@alloc"));
    }
  }
}

TEST_CASE("Python stacks are those of sys._getframe") {
  for (const std::string& python : installed_pythons()) {
    INFO(python);
    const Checked run({python, SOURCE_DIR "/tests/programs/python_frames.py", runtime_library("system")},
                      on_simulated_gpu());
    REQUIRE(run.outcome.code == 0);
    CHECK(run.report.process().at("notices").empty());

    std::vector<std::string> problems;
    Replay replay(find_traces({run.folder / "trace"}, problems).at(0));
    std::map<uint32_t, Json> recorded;
    Words first_stack;
    replay.run({.observe = [&](const Record& record) {
      const auto* fill = std::get_if<Fill>(&record.event);
      for (const Place& place :
           fill != nullptr ? places_of(replay.dictionary, record.site.stack) : std::vector<Place>{}) {
        if (place.python)
          recorded[fill->value].push_back({place.source.function, place.source.file, place.source.line});
        if (fill->value == 1 && (place.python || place.module.find("libc.so") != std::string::npos))
          first_stack.push_back(place.python ? place.source.function : "libc");
      }
    }});
    const Words lines = lines_of(run.outcome.out);
    CHECK(lines.size() == 2 + 6 * 55 * 2 + 4 * 84);
    check_frames(lines, recorded);
    // The C library's qsort stands between the Python that called it and the Python that it called.
    first_stack.erase(std::unique(first_stack.begin(), first_stack.end()), first_stack.end());
    CHECK(first_stack == Words{"call", "<lambda>", "libc", "through_native_code", "<module>", "libc"});
  }
}

TEST_CASE("a node's forward stack is that of sys._getframe where it was made") {
  for (const std::string& python : installed_pythons()) {
    INFO(python);
    const Checked run({python, SOURCE_DIR "/tests/programs/forward_lines.py", runtime_library("system"), kStandIns,
                       STAND_IN_SET_EDGE, STAND_IN_EVALUATE},
                      on_simulated_gpu());
    REQUIRE(run.outcome.code == 0);

    std::vector<std::string> problems;
    Replay replay(find_traces({run.folder / "trace"}, problems).at(0));
    std::map<uint32_t, Json> recorded;
    replay.run({.observe = [&](const Record& record) {
      const auto* fill = std::get_if<Fill>(&record.event);
      if (fill == nullptr) return;
      for (const Place& place : places_of(replay.dictionary, replay.dictionary.stacks[record.site.stack].forward))
        recorded[fill->value].push_back({place.source.function, place.source.file, place.source.line});
    }});
    const Words lines = lines_of(run.outcome.out);
    CHECK(lines.size() == 3 * 3 * (20 * 9 + 6 + 4 + 12));
    check_frames(lines, recorded);
  }
}

TEST_CASE("stacks that differ only in a native frame between Python frames are told apart") {
  if (!have_conda_python()) return;
  const Checked run({kCondaPython, SOURCE_DIR "/tests/programs/python_call_backs.py", runtime_library("system"),
                     kPrograms + "libcall_backs.so"},
                    on_simulated_gpu());
  std::vector<std::string> problems;
  Replay replay(find_traces({run.folder / "trace"}, problems).at(0));
  std::map<StackId, std::set<uint32_t>> sides;
  replay.run({.observe = [&](const Record& record) {
    if (const auto* fill = std::get_if<Fill>(&record.event)) sides[record.site.stack].insert(fill->value);
  }});
  CHECK(sides.size() >= 2);
  for (const auto& [stack, seen] : sides) CHECK(seen.size() == 1);
}

TEST_CASE("a replay on a new tensor at the old address is correct only from torch.compile") {
  if (!have_conda_python()) return;
  for (const std::string& runtime : rocm_6()) {
    const Words program = {kCondaPython, SOURCE_DIR "/tests/programs/new_inputs.py", runtime_library(runtime)};
    const Checked by_hand(program + Words{"train.py"}, for_late_loading(runtime));
    CHECK(by_hand.report.errors() == Words{"use-after-free"});
    const Checked compiled(program + Words{"torch/_inductor/cudagraph_trees.py"}, for_late_loading(runtime));
    CHECK(compiled.outcome.code == 0);
    CHECK(compiled.report.verdict() == "clean");
    CHECK_THAT(compiled.outcome.err, !contains("use-after-free"));
  }
}

TEST_CASE("an unknown Python gets a note") {
  const Checked run(scenario("system", "double_free"), with_preload(kStandIns, on_any_gpu()));
  CHECK_THAT(text_of(run.report.process().at("notices")), contains("this Python (3.99.0) is not one"));
  CHECK(run.report.errors() == Words{"double-free"});
}

}  // namespace
}  // namespace hipsentry::test
