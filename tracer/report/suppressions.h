// Findings that the user has asked not to hear about.
#pragma once

#include "tracer/checks/finding.h"
#include "tracer/events/dictionary.h"
#include "tracer/events/header.h"

namespace hipsentry {

/// Reads a JSON array of rules. Throws BadInput, naming the file and the rule.
std::vector<Suppression> read_suppressions(const std::string& path);

/// A rule's function, file, line and module must all match one frame, in any of the finding's three stacks.
bool is_suppressed(const Finding& finding, const Dictionary& dictionary, const std::vector<Suppression>& rules);

}  // namespace hipsentry
