// Lines that were too long for a terminal, a pager or a mail.
#pragma once

#include <vector>

#include "tools/import/log_lines.h"

namespace hipsentry {

/// Joins the lines that were wrapped, marks those that were cut, and cleans them all.
std::vector<LogLine> unwrapped(std::vector<LogLine> lines);

}  // namespace hipsentry
