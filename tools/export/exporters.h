// A run, for viewers. Each returns the file's contents.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

/// Chrome's trace event JSON, which ui.perfetto.dev opens.
std::string perfetto_trace(const Report& report, Symbolizer& symbolizer);

/// A pickle that pytorch.org/memory_viz opens.
std::string torch_snapshot(const ProcessReport& process, Symbolizer& symbolizer);

/// One page with no scripts and no links to anything.
std::string html_report(const Report& report);  ///< The report must have its memory.

/// SARIF 2.1.0, for code review tools.
std::string sarif_log(const Report& report);

/// Markdown for an issue tracker, without the names of users and hosts, or their folders.
std::string bug_report(const Report& report, Symbolizer& symbolizer);

}  // namespace hipsentry
