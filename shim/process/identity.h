// Which process this is, as its launcher's variables say.
#pragma once

#include "tracer/events/header.h"

namespace hipsentry {

/// A header with everything that describes the process.
Header describe_this_process();

/// "rank 0" or "pid 1234".
std::string this_process_text();

/// How many ranks share this machine.
uint32_t local_rank_count();

}  // namespace hipsentry
