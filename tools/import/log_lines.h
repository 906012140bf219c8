// A log's lines as the program wrote them, whatever a terminal, a pager or a paste has done to them since.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace hipsentry {

struct LogLine {
  std::string text;
  uint64_t number = 0;
  bool is_cut = false;          ///< Its end is missing. The word that was cut has been dropped.
  bool is_overwritten = false;  ///< A carriage return ends it, as in a progress bar.
};

/// Gives the lines cleaned, one message each, and oldest first. "-" is standard input. Throws BadInput, with `name`
/// and the line in front of the reason.
void read_log_lines(const std::string& path, const std::string& name, const std::function<void(const LogLine&)>& visit);

}  // namespace hipsentry
