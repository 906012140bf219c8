// What launchers, terminals and pastes do to a log.
#include "tests/support/logs.h"

namespace hipsentry::test {
namespace {

std::string wrapped(const std::string& log, size_t width, bool at_words = false) {
  std::string changed;
  for (const std::string& line : lines_of(log)) {
    std::string_view rest = line;
    for (; rest.size() > width; changed += '\n') {
      const size_t blank = at_words ? rest.rfind(' ', width) : std::string_view::npos;
      changed += rest.substr(0, std::min(blank, width));
      rest.remove_prefix(blank != std::string_view::npos ? blank + 1 : width);
    }
    changed.append(rest).append("\n");
  }
  return changed;
}

std::string cut(const std::string& log, size_t width, const std::string& mark) {
  std::string changed;
  for (const std::string& line : lines_of(log))
    changed += (line.size() > width ? line.substr(0, width - mark.size()) + mark : line) + "\n";
  return changed;
}

std::string newest_first(const std::string& log) {
  std::string changed;
  for (const std::string& line : lines_of(log)) changed.insert(0, line + "\n");
  return changed;
}

/// Without its colour codes, as a terminal would have it.
std::string logged_by(const std::string& runtime, const std::string& name, bool fixed) {
  std::string log = execute(Folder(), scenario(runtime, name, fixed),
                            on_simulated_gpu() + kAbortAtFault + Environment{{"AMD_LOG_LEVEL", "3"}})
                        .err;
  for (size_t at = log.find('\x1b'); at != std::string::npos; at = log.find('\x1b', at))
    log.erase(at, log.find('m', at) + 1 - at);
  return log;
}

Words logs_of_faults() {
  Words logs = {read_file(SOURCE_DIR "/tests/data/plugin.log")};
  for (const std::string& runtime : runtimes()) logs.push_back(logged_by(runtime, "launch_after_free", false));
  return logs;
}

TEST_CASE("a log that is wrapped, reversed or joined gives the clean one's answer") {
  for (const std::string& log : logs_of_faults()) {
    const Words expected = messages(report_of_log(log));
    for (const std::string& pasted : {wrapped(log, 80), wrapped(log, 61), wrapped(log, 120), wrapped(log, 72, true),
                                      newest_first(log), with_each_line(log, "", " "),
                                      with_each_line(log, "[rank1]: ", " "), with_each_line(wrapped(log, 80), "> ")}) {
      INFO(pasted);
      CHECK(messages(report_of_log(pasted)) == expected);
    }
  }
}

TEST_CASE("a log whose lines are cut says so, and blames nothing") {
  for (const std::string& log : logs_of_faults()) {
    const Findings report = report_of_log(cut(log, 80, GENERATE(">", "")));
    CHECK(report.only("gpu-fault").at("address").is_null());
    CHECK_THAT(text_of(report.only("gpu-fault").at("message")), contains("cut off"));
    CHECK(report.errors() == Words{"gpu-fault"});
    CHECK(report.verdict() == "unknown");
  }
}

TEST_CASE("a long progress bar before the crash changes nothing") {
  const std::string log = read_file(SOURCE_DIR "/tests/data/plugin.log");
  std::string bar;
  for (int step = 0; step < 250'000; ++step)
    bar +=
        "\r 40%|####      | " + std::to_string(step) + "/250000 [00:10<00:15, 99.9it/s, loss=0.123456789, lr=0.0001]";
  const Findings report = report_of_log(bar + "\n" + log);
  CHECK(messages(report) == messages(report_of_log(log)));
  CHECK(report.only("gpu-fault").at("stacks").at("free").at(0).at("line") == 14);
}

TEST_CASE("processes are told apart by a launcher's prefix or by their files") {
  for (const std::string& runtime : rocm_6()) {
    const std::array logs = {logged_by(runtime, "fill_after_free", true), logged_by(runtime, "double_free", true)};
    const auto interleaved = [&](const std::string& first, const std::string& second) {
      const std::array lines = {lines_of(logs[0]), lines_of(logs[1])};
      std::string log;
      for (size_t i = 0; i < std::max(lines[0].size(), lines[1].size()); ++i) {
        if (i < lines[0].size()) log += first + lines[0][i] + "\n";
        if (i < lines[1].size()) log += second + lines[1][i] + "\n";
      }
      return log;
    };
    const auto expect_two = [](const Findings& report) {
      CHECK(report.errors().empty());
      CHECK(report.json.at("processes").size() == 2);
    };
    for (const auto& [first, second] :
         std::map<std::string, std::string>{{" 9: ", "10: "},
                                            {"[pod/fit-0/main] ", "[pod/fit-1/main] "},
                                            {"[1,0]<stderr>:", "[1,1]<stderr>:"},
                                            {"Dec 26 06:30:00 box python[41]: ", "Dec 26 06:30:00 box python[42]: "},
                                            {"(Worker pid=41) ", "(Worker pid=42) "},
                                            {"fit-1  | ", "fit-2  | "},
                                            {"[default0]:", "[default1]:"}}) {
      INFO(first);
      expect_two(report_of_log(interleaved(first, second)));
    }
    expect_two(
        report_of_log(":3:a.cpp :1 : 1 us:  hipInit: Returned hipSuccess :\n" + interleaved("[rank0]: ", "[rank1]: ")));
    const Folder folder;
    put_file(folder / "a.log", logs[0]);
    put_file(folder / "b.log", logs[1]);
    expect_two(ask_tool(folder, {"report", "a.log", "b.log"}));

    const Findings mixed = report_of_log(interleaved("", ""));
    CHECK(mixed.errors().empty());
    CHECK_THAT(text_of(mixed.json.at("processes")), contains("nothing tells their lines apart"));
  }
}

}  // namespace
}  // namespace hipsentry::test
