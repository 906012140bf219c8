// The text of source lines, where the files are on this machine.
#pragma once

#include "tracer/events/dictionary.h"

namespace hipsentry {

/// Empty unless it is a regular file that has not changed since `start`, which is in microseconds since 1970.
std::string read_source_line(const Source& source, int64_t start);

}  // namespace hipsentry
