// The messages about failures that are no faults.
#pragma once

#include "tracer/events/events.h"

namespace hipsentry {

/// From PyTorch, ggml, or a queue of the runtime's.
std::optional<AllocatorFull> read_out_of_memory_line(std::string_view line);

/// A hang, a failed free, or another error that the runtime returned.
std::optional<Trouble> read_trouble_line(std::string_view line);

}  // namespace hipsentry
