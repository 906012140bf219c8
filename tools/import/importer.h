// Makes traces out of other tools' logs. The form of each line is detected, and all other output is passed over.
#pragma once

#include <string>
#include <vector>

namespace hipsentry {

/// The logs count as one run's. "-" is standard input. Throws BadInput, also if nothing in them is recognised.
/// Returns how many lines were. The traces say which of the `signatures` were in the logs.
size_t import_logs(const std::vector<std::string>& paths, const std::string& folder,
                   const std::vector<std::string>& signatures);

}  // namespace hipsentry
