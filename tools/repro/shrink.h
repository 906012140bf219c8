// Finds the few calls that a finding needs.
#pragma once

#include "tools/repro/script.h"

namespace hipsentry {

/// First keeps only the calls that touch the finding's memory. Then, for an error that the calls themselves show, drops
/// every call that the checker does not need to find it. A runtime's bug may hang on any of them, so they stay.
/// Throws BadInput for a finding that calls alone cannot show.
Script shrink(const Trace& trace, const Finding& finding);

}  // namespace hipsentry
