// Rules that would suppress a report's findings.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

/// The text of a file for --suppress.
std::string suppression_rules(const Report& report);

}  // namespace hipsentry
