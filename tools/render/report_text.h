// A report for a terminal.
#pragma once

#include "tools/render/folding.h"
#include "tracer/report/finding_text.h"

namespace hipsentry {

struct ReportStyle {
  TextStyle text;
  bool notes = false;                ///< Shows them, and all of the coverage.
  std::vector<std::string> fail_on;  ///< The notes that this names are shown in any case.
};

/// `trace` is the folder to point to, if any.
std::string report_text(const Report& report, const ReportStyle& style, std::string_view trace = {});

std::string folded_text(const FoldedFinding& entry, const TextStyle& style);

/// Labels and texts, from the first process that says anything.
std::vector<std::pair<std::string, std::string>> environment_of(const Report& report);

/// "device 0, Radeon (gfx1103): peak 448 MiB of 512 MiB", and what was redirected.
std::string device_text(const Device& device);

}  // namespace hipsentry
