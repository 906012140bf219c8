// What the policies do when all of a device's blocks end at once: at its reset, and at exit.
#pragma once

#include "shim/memory/runtime_policies.h"

namespace hipsentry {

/// Call before the reset of the current device is recorded. Returns the redirected memory: the runtime takes it for
/// the host's and would keep it, so the caller must free it as part of the reset.
std::vector<Address> prepare_for_reset(RuntimePolicies& policies, const EventLog& log);

/// Checks the red zones of the blocks that were never freed, and of `tensors`. It waits for no work of the program's.
void inspect_at_exit(RuntimePolicies& policies, const EventLog& log, std::vector<ManagedBlock> tensors);

}  // namespace hipsentry
