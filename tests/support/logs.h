// Logs as the tool's input.
#pragma once

#include "tests/support/bed.h"

namespace hipsentry::test {

inline Findings report_of_log(const std::string& content, const Words& options = {}) {
  const Folder folder;
  put_file(folder / "log.txt", content);
  return ask_tool(folder, Words{"report", "log.txt"} + options);
}

inline std::string with_each_line(const std::string& log, const std::string& before, const std::string& behind = "\n") {
  std::string changed;
  for (const std::string& line : lines_of(log)) changed.append(before).append(line).append(behind);
  return changed;
}

inline Words messages(const Findings& report) {
  Words all;
  for (const Json& finding : report.json.at("findings"))
    all.push_back(text_of(finding.at("kind")) + ": " + text_of(finding.at("message")));
  return all;
}

inline Words known_bugs_in(const Findings& report) {
  Words ids;
  for (const Json& finding : report.of("known-bug")) ids.push_back(text_of(related(finding, "id").at(0).at("text")));
  return ids;
}

inline std::string fault_line(const std::string& address, int node = 1) {
  return "Memory access fault by GPU node-" + std::to_string(node) + " (Agent handle: 0x5600aa001000) on address " +
         address + ". Reason: Page not present or supervisor privilege.\n";
}

}  // namespace hipsentry::test
