// The bugs that give a wrong number and no fault: races between streams, and graphs on dead tensors.
#include "tests/support/cases.h"

namespace hipsentry::test {
namespace {

TEST_CASE("races on live memory") {
  expect_cases(runtimes(),
               {{"copy_races_with_fill", "stream-race", {"use", "alloc", "other"}, "4 KiB into a 1 MiB block"},
                {"library_on_null_stream", "stream-race", {"use", "alloc", "other"}, "its caller's stream", "clean"},
                {"race_through_struct", "stream-race", {"use", "other"}, "touch_counted", "clean"}});
  expect_cases(rocm_7(),
               {{"kernel_races_with_writer", "stream-race", {"use", "other"}, "writes, through argument 1", "clean"},
                {"graph_races_with_fill", "stream-race", {"use", "other"}, "may still be writing"}});
}

TEST_CASE("tensors on two streams, and past their end") {
  expect_cases(runtimes(),
               {{"tensor_reused_under_side_stream", "stream-race", kAllMarks + Words{"other"}, "call record_stream"},
                {"tensor_read_before_its_copy", "stream-race", {"use", "alloc", "other"}, "wait_stream", "clean"},
                {"copy_leaves_tensor", "out-of-bounds", {"use", "alloc"}, "12 bytes past the tensor"}});
}

TEST_CASE("a graph that is replayed on a dead tensor") {
  expect_cases(runtimes(), {{"graph_on_cached_tensor", "use-after-free", kAllMarks, "argument 1 of touch"},
                            {"graph_on_reused_tensor", "use-after-free", kAllMarks, "new-owner"}});
  expect_cases(rocm_7(), {{"graph_on_pinned_tensor", "use-after-free", kAllMarks, "the source of a node"},
                          {"graph_on_tensor_in_struct", "use-after-free", kAllMarks, "touch_counted"}});
}

TEST_CASE("event nodes and host nodes give order") {
  expect_cases(rocm_7(), {{"graph_records_event", "stream-race", {"use"}, "is freed on stream"},
                          {"graph_waits_for_event", "stream-race", {"use"}, "is not ordered after"},
                          {"graph_tells_host", "stream-race", {"use"}, "is freed on stream"}});
}

TEST_CASE("pointers that are not what they seem") {
  expect_cases(runtimes(), {{"stale_pointer_in_struct", "use-after-free", kAllMarks, "holds", "clean"},
                            {"offset_past_workspace", "use-after-free", kAllMarks, "argument 1 of hold_two"}});
  expect_cases(rocm_7(), {{"block_from_another_devices_pool", "wrong-device", {"use", "alloc"}, "device 1"}},
               on_simulated_gpu("discrete:8192,discrete:8192"));
  for (const std::string& runtime : rocm_7()) {
    for (const bool fixed : {false, true}) {
      const Checked run(scenario(runtime, "host_buffer_where_block_was", fixed), on_simulated_gpu(),
                        {"--hold-addresses", "0", "--hold-memory", "0"});
      CHECK(run.outcome.code == 0);
      CHECK(run.report.errors() == (fixed ? Words{} : Words{"use-after-free"}));
    }
  }
}

TEST_CASE("a finding in the backward pass names the node and its forward line") {
  if (!have_torchrun()) return;
  const auto run = [](const std::string& variant) {
    return Words{"/usr/bin/python3", SOURCE_DIR "/tests/programs/backward.py", kPrograms + "framework-system.so",
                 variant};
  };
  const Checked bug(run("buggy"), for_late_loading("system"), {"--on-error", "block"});
  const Json finding = bug.report.only("use-after-free");
  const std::vector<Json> nodes = related(finding, "backward");
  REQUIRE(nodes.size() == 2);
  CHECK_THAT(text_of(nodes[0].at("text")), contains("the use is in MulBackward0"));
  CHECK_THAT(source_line(nodes[0].at("stack")), contains("@multiply"));
  CHECK_THAT(text_of(nodes[1].at("text")), contains("the free is in PyNode"));
  CHECK_THAT(source_line(nodes[1].at("stack")), contains("@release"));
  CHECK(ask_tool(bug.folder, {"replay", "trace"}).json.at("findings") == bug.report.json.at("findings"));
  CHECK(Checked(run("fixed"), for_late_loading("system")).report.verdict() == "clean");
}

}  // namespace
}  // namespace hipsentry::test
