// A report for scripts. Fields may be added; none is ever renamed or removed.
#pragma once

#include "tools/analysis/report.h"
#include "tools/json.h"

namespace hipsentry {

Json report_json(const Report& report);
Json stack_json(const Dictionary& dictionary, StackId stack);
Json range_json(Range range);

}  // namespace hipsentry
