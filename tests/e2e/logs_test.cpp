// Other tools' logs, as people paste them.
#include <numeric>

#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

const std::string kData = SOURCE_DIR "/tests/data/";

Findings report_of_log(const std::string& content) {
  const Folder folder;
  put_file(folder / "log.txt", content);
  return ask_tool(folder, {"report", "log.txt"});
}

std::string with_each_line(const std::string& log, const std::string& before, const std::string& behind) {
  std::string changed;
  for (const std::string& line : lines_of(log)) changed.append(before).append(line).append(behind);
  return changed;
}

Words messages(const Findings& report) {
  Words all;
  for (const Json& finding : report.json.at("findings"))
    all.push_back(text_of(finding.at("kind")) + ": " + text_of(finding.at("message")));
  return all;
}

/// The forms that a log takes on its way into a bug report.
Words as_pasted(const std::string& log) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : with_each_line(log, "", "\r\n")) utf16 += {letter, '\0'};
  return {utf16,
          "\xef\xbb\xbf" + log,
          "```text\n" + log + "```\n",
          with_each_line(log, "> ", "\r\n"),
          with_each_line(log, "[rank0]: ", "\n"),
          with_each_line(log, "Dec 25 10:00:00 box python[4242]: ", "\n"),
          with_each_line(log, "\x1b[1;31m", "\x1b[0m\n"),
          with_each_line(log, " 37%|###    | 37/100\r", "\nloss 0.25\n")};
}

TEST_CASE("line numbers are the same under every line ending") {
  const Json fault = report_of_log(with_each_line(read_file(kData + "plugin.log"), "", GENERATE("\n", "\r\n", "\r")))
                         .only("gpu-fault");
  CHECK(fault.at("stacks").at("free").at(0).at("line") == 13);
}

TEST_CASE("incident 1's log names the block, with line numbers") {
  const std::string log = read_file(kData + "plugin.log");
  const Findings report = report_of_log(log);
  const Json fault = report.only("gpu-fault");
  CHECK(fault.at("offset") == 0x8f000);
  CHECK(fault.at("block").at("size") == 3 << 20);
  CHECK(fault.at("stacks").at("alloc").at(0).at("line") == 7);
  CHECK(fault.at("stacks").at("free").at(0).at("line") == 13);
  CHECK(related(fault, "reported").at(0).at("stack").at(0).at("line") == 14);
  CHECK(report.errors() == Words{"gpu-fault"});
  CHECK(report.of("zero-size-alloc").size() == 3);
  CHECK_THAT(text_of(report.json.at("evidence")), !contains("zero"));
  for (const std::string& pasted : as_pasted(log)) CHECK(messages(report_of_log(pasted)) == messages(report));

  const Folder folder;
  CHECK_THAT(execute(folder, {"sh", "-c", kTool + " explain - 0x748d1ce8f000 <" + kData + "plugin.log"}).out,
             contains("standard input:13"));
  CHECK(execute(folder, {kTool, "import", kData + "plugin.log", "-o", "trace"}).code == 0);
  CHECK(messages(ask_tool(folder, {"replay", "trace"})) == messages(report));
}

TEST_CASE("real AMD_LOG_LEVEL logs are read") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string level : {"3", "4"}) {
      INFO(runtime << " at level " << level);
      const auto log_of = [&](const std::string& name, bool fixed = false) {
        return execute(Folder(), scenario(runtime, name, fixed),
                       on_simulated_gpu() + kAbortAtFault + Environment{{"AMD_LOG_LEVEL", level}})
            .err;
      };
      const std::string log = log_of("launch_after_free");
      const Findings report = report_of_log(log);
      CHECK(report.only("gpu-fault").at("offset") == 0x8f000);
      CHECK_THAT(text_of(report.only("gpu-fault").at("related")), contains("touch(char const*) on the null stream"));
      for (const std::string& pasted : as_pasted(log)) CHECK(messages(report_of_log(pasted)) == messages(report));
      CHECK(report_of_log(log_of("double_free")).errors() == Words{"double-free"});
      CHECK(report_of_log(log_of("fill_after_free")).errors() == Words{"use-after-free"});
      for (const std::string name : {"every_allocator", "every_copy", "legal_orderings"})
        CHECK(report_of_log(log_of(name, true)).errors().empty());
    }
  }
}

TEST_CASE("a fault line alone gives a fault, and what to run next") {
  for (const auto& [line, address] : std::map<std::string, Json>{
           {"Memory access fault by GPU node-1 on address 0x7f0012345000. Reason: Unknown.", "0x7f0012345000"},
           {"Memory access fault by GPU node-2 (Agent handle: 0x55aa) on address (nil). Reason: Host access only.",
            "0x0"},
           {"Memory access fault by GPU node-2 (Agent handle: 0x55aa) on address 0x7f0000(may not be exact address). "
            "Reason: Unknown.",
            "0x7f0000"},
           {"Memory critical error by agent node-0 (Agent handle: 0x55aa) on address 0x7f1000. Reason: Memory in use. ",
            "0x7f1000"},
           {":0:rocdevice.cpp :3608: 12 us:  Memory Fault Error [host: box, GPU index: 0, faulting addr: 0x7f2000, "
            "kernel: f<a, b>]",
            "0x7f2000"},
           {"amdgpu 0000:01:00.0: VM_CONTEXT1_PROTECTION_FAULT_ADDR   0x00012345", "0x12345000"},
           {"HW Exception by GPU node-1 (Agent handle: 0x55aa) reason :GPU Hang", nullptr},
           {"Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: beyond. code: "
            "0x29",
            nullptr},
           {"RuntimeError: HIP error: an illegal memory access was encountered", nullptr}}) {
    INFO(line);
    const Findings report = report_of_log(line);
    CHECK(report.only("gpu-fault").at("address") == address);
    CHECK(report.verdict() == "unknown");
    CHECK_THAT(text_of(report.json.at("remarks")), contains("hipsentry run --"));
  }
}

TEST_CASE("a kernel log is decoded, and joins the program's log") {
  Words reversed = lines_of(read_file(kData + "kernel.log"));
  std::reverse(reversed.begin(), reversed.end());
  const Folder folder;
  put_file(folder / "reversed.log",
           std::accumulate(reversed.begin(), reversed.end(), std::string(),
                           [](const std::string& all, const std::string& line) { return all + line + "\n"; }));
  for (const std::string& kernel : {kData + "kernel.log", folder / "reversed.log"}) {
    const std::vector<Json> faults = ask_tool(folder, {"report", kernel, kData + "plugin.log"}).of("gpu-fault");
    REQUIRE(faults.size() == 2);
    CHECK(faults[0].at("count") == 1);
    CHECK(faults[0].at("offset") == 0x8f000);
    CHECK_THAT(
        text_of(faults[0].at("related")),
        contains("a write to an unmapped page, by a kernel's vector access (TCP)") && contains("python pid 4242"));
    CHECK_THAT(text_of(faults[1].at("related")),
               contains("ring 24: a read of an unmapped page") && !contains("status"));
  }
}

TEST_CASE("a log with nothing recognisable is never clean") {
  const Folder folder;
  for (const std::string content : {"", "epoch 1\nAborted (core dumped)\n"}) {
    put_file(folder / "log.txt", content);
    const Outcome outcome = execute(folder, {kTool, "report", "log.txt"});
    CHECK(outcome.code == 2);
    CHECK_THAT(outcome.err, contains("nothing recognisable in log.txt"));
  }
  CHECK(report_of_log("Allocated 16 bytes at 0x7f0000001000\n").verdict() == "unknown");
}

}  // namespace
}  // namespace hipsentry::test
