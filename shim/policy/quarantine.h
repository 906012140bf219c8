// Holds freed blocks back, first in first out, so that a late use finds its memory still there.
#pragma once

#include "shim/hip/runtime.h"

namespace hipsentry {

/// Keeps the block, and really frees the oldest ones beyond the limit. Each runtime has a quarantine of its own.
void quarantine_block(HipCall& call, Range block);

bool is_quarantined(const void* pointer);

/// Frees all that is held. False if that was nothing, or a capture forbids it.
bool drain_quarantine(HipCall& call);

}  // namespace hipsentry
