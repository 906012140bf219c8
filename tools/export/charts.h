// The pictures in the HTML report, as inline SVG.
#pragma once

#include "tools/analysis/report.h"

namespace hipsentry {

/// Makes any text safe inside an element or an attribute. Line breaks stay.
std::string escaped(std::string_view text);

/// GPU memory in use, over all devices, against time.
std::string memory_chart(const ProcessReport& process);

/// Each stack at the peak, as wide as the memory that it held. Callers are above what they call.
std::string flame_graph(const MemoryReport& memory);

/// The blocks around the finding's address, as lifetimes: time runs right, and addresses up.
std::string address_chart(const ProcessReport& process, const Finding& finding);

}  // namespace hipsentry
