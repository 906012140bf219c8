// The ways that ROCr, HIP, the debug agent and frameworks report a GPU fault.
#pragma once

#include "tracer/events/events.h"

namespace hipsentry {

/// One fault is often spread over several such lines, each with a part of what is known.
std::optional<Fault> read_fault_line(std::string_view line);

}  // namespace hipsentry
