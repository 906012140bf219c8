// From a finding to a program that shows it.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

struct Reproducer {
  std::string source;
  size_t calls = 0;
};

/// Throws BadInput for a finding that calls alone cannot show.
Reproducer reproducer_of(const ProcessReport& process, const Finding& finding, Symbolizer& symbolizer);

}  // namespace hipsentry
