// Log viewers often show the newest line first.
#pragma once

#include <vector>

#include "tools/import/log_lines.h"

namespace hipsentry {

/// Goes by the lines' times or, without any, by which order has blocks allocated before they are freed.
bool is_newest_first(const std::vector<LogLine>& lines);

}  // namespace hipsentry
