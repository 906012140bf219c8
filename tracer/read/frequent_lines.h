// Reads a launch, a fill or a tensor's event, if its line is laid out exactly as the encoder writes it.
//
// These are nearly all of a trace. simdjson reads them too, but then a replay takes several times as long: see "What
// the tuning is worth" in docs/performance.md.
#pragma once

#include "tracer/events/events.h"

namespace hipsentry {

/// False for any other line, valid or not. That leaves `record` in some valid state.
bool read_frequent_line(std::string_view text, Record& record);

}  // namespace hipsentry
