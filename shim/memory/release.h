// Freeing under the policies, for every runtime. With the default options, and until a pool is used, the real function
// is called once and nothing else is.
#pragma once

#include "shim/memory/runtime_policies.h"

namespace hipsentry {

/// Carries out a free that has been recorded as the call `seq`, or puts it off. `forward` calls the real function.
int release(RuntimePolicies& policies, const EventLog& log, const Free& free, uint64_t seq,
            const std::function<int()>& forward);

/// Call once the tensor's end has been recorded. `made` is the event of its start.
void release_guarded_tensor(RuntimePolicies& policies, const EventLog& log, const ManagedBlock& tensor, uint64_t made);

}  // namespace hipsentry
