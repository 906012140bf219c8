// A run, for viewers. Each returns the file's contents.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

/// Chrome's trace event JSON, which ui.perfetto.dev opens.
std::string perfetto_trace(const Report& report);

/// A pickle that pytorch.org/memory_viz opens.
std::string torch_snapshot(const ProcessReport& process, Symbolizer& symbolizer);

/// One page with no scripts and no links to anything.
std::string html_report(const Report& report, Symbolizer& symbolizer);

}  // namespace hipsentry
