// An event as a line that people can read.
#pragma once

#include "tracer/events/dictionary.h"
#include "tracer/events/events.h"

namespace hipsentry {

/// False for an event that is only hipsentry's or the driver's bookkeeping.
bool is_worth_showing(const Event& event);

/// Without the function's name.
std::string event_text(const Record& record, const Dictionary& dictionary);

}  // namespace hipsentry
