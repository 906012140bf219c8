// Functions, files and lines for a finding that is about to be printed. Reading DWARF is the tool's job, in a
// process of its own.
#pragma once

#include "tracer/dictionary.h"

namespace hipsentry {

/// Fills in the frames' sources as far as it can. Call with no lock held: it can take seconds. Without the tool, the
/// frames get the names of exported functions. The result says whether the sources came from the tool.
bool symbolize_live(const std::vector<Module>& modules, std::vector<Frame>& frames);

}  // namespace hipsentry
