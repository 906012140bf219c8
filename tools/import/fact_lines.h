// What a log says about the machine and the software, in passing.
#pragma once

#include "tracer/system/machine_facts.h"

namespace hipsentry {

/// `line` is cleaned, and without its prefix.
std::vector<Fact> read_fact_line(std::string_view line);

}  // namespace hipsentry
