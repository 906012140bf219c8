// Reads an event that is laid out exactly as the encoder writes it, several times faster than a general JSON parser.
#pragma once

#include "tracer/events.h"

namespace hipsentry {

/// False for any other line, valid or not, which leaves `record` in some valid state.
bool quick_decode(std::string_view text, Record& record);

}  // namespace hipsentry
