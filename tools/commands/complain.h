// Warnings of a command that goes on.
#pragma once

#include <fmt/format.h>

#include "tracer/base/text.h"

namespace hipsentry {

inline void complain(std::string_view problem) { fmt::print(stderr, "hipsentry: warning: {}\n", printable(problem)); }

}  // namespace hipsentry
