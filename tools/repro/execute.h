// Makes a trace's calls again on the HIP runtime at hand.
#pragma once

#include "tools/analysis/report.h"
#include "tools/json.h"

namespace hipsentry {

struct Execution {
  std::string summary;
  Json json;
};

/// `runtime` is a library's path, or "" for the installed one. Throws BadInput if it cannot be loaded.
Execution execute_trace(const ProcessReport& process, const std::string& runtime, uint64_t until);

}  // namespace hipsentry
