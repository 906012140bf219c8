// Whose bug it is, and why we think so.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

Judgement judge_process(const ProcessReport& process, const std::vector<RunRecord>& runs,
                        std::optional<uint64_t> until);

/// The processes must have been judged and sorted.
Judgement judge_run(const Report& report, bool stopped_early);

/// A command that succeeds may have ended its own workers, so that counts too.
bool has_succeeded(const ProcessReport& process, const std::vector<RunRecord>& runs);

}  // namespace hipsentry
