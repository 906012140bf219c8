// The first step of the commands that turn a report into a file.
#pragma once

#include "tools/analysis/report.h"
#include "tools/commands/commands.h"

namespace hipsentry {

/// The report on the chosen rank, with its problems printed as warnings. Throws BadInput if there is no such trace, or
/// if the output would replace an input.
Report report_to_convert(Inputs& inputs, const ConvertArguments& arguments);

}  // namespace hipsentry
