// What several ranks have in common is worth reading once.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

struct FoldedFinding {
  const ProcessReport* process;
  const Finding* finding;
  std::vector<const ProcessReport*> also_in;
  /// The faults that came of it, as it said they would.
  std::vector<const Finding*> confirmations;
};

/// In the order of Report::each_finding.
std::vector<FoldedFinding> fold_findings(const Report& report);

/// The finding that a fault only confirms, or null.
const Finding* confirmed_by(const Finding& fault, const ProcessReport& process);

/// Those that ran the same program and ended the same way, in the report's order.
std::vector<std::vector<const ProcessReport*>> fold_processes(const Report& report);

/// "rank 3", "ranks 0-2, 5".
std::string ranks_text(std::vector<int32_t> ranks);
std::string names_text(const std::vector<const ProcessReport*>& processes);

}  // namespace hipsentry
