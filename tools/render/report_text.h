// A report for a terminal.
#pragma once

#include "tools/analysis/report.h"
#include "tracer/report/finding_text.h"

namespace hipsentry {

std::string report_text(const Report& report, TextStyle style);

/// "device 0, Radeon (gfx1103): peak 448 MiB of 512 MiB", and what was redirected.
std::string device_text(const Device& device);

}  // namespace hipsentry
