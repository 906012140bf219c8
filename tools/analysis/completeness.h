// Which processes make up the run, and whether all of it was seen.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

/// A folder that a hand preload writes to keeps each run. This takes out those that have been run again since.
void leave_out_earlier_launches(Report& report);

/// Adds a problem for each part of the run that is missing.
void note_what_is_missing(Report& report, const Inputs& inputs);

/// Whether the process runs on this machine now.
bool is_running(const Header& header);

}  // namespace hipsentry
