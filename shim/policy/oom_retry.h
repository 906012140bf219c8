// Makes the runtime let go of freed memory. A stream keeps its last command, and with it the blocks that the
// command used, until something else is put on that stream.
#pragma once

#include <mutex>

#include "shim/hip/runtime.h"

namespace hipsentry {

/// Records an event on each live, non-capturing stream that used a block which the runtime still holds.
/// False if it holds none.
bool nudge_streams(const HipCall& call);

/// While the result lives, no retry touches a stream. Hold it to destroy one, or to begin a capture.
std::unique_lock<std::timed_mutex> keep_retries_out();

}  // namespace hipsentry
