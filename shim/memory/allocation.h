// Allocating under the policies, for every runtime. With the default options, and until a pool is used, the
// real function is called once and nothing else is, apart from the queries at a device's first use.
#pragma once

#include "shim/memory/runtime_policies.h"

namespace hipsentry {

struct Request {
  void** out = nullptr;
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  std::optional<Handle> stream;
  const void* pool = nullptr;  ///< Without one, a stream-ordered block comes from the current pool.
  bool names_pool = false;     ///< The pool may then be another device's than the stream's.
  bool redirectable = false;
  bool paddable = false;
  bool guardable = false;
  bool has_flags = false;  ///< The call takes any size, but no other can stand in for it.
  // These are set by `allocate`.
  bool redirected = false;
  bool substituted = false;  ///< The block comes from another function than the program's.
};

/// Makes the allocation and records it. `attempt` calls the real function for that many bytes, and may correct the
/// request's size.
int allocate(RuntimePolicies& policies, const EventLog& log, Request& request,
             const std::function<int(size_t size)>& attempt);

/// Guarded memory for a tensor on the current device, or nothing. The caller records the tensor.
std::optional<ManagedBlock> allocate_guarded_tensor(RuntimePolicies& policies, const EventLog& log, uint64_t size,
                                                    Handle stream);

/// Makes and records a physical allocation of virtual memory, which no policy replaces. `create` has its size and
/// owner.
int allocate_physical(RuntimePolicies& policies, const EventLog& log, VmmCreate create, void* const* handle,
                      const std::function<int()>& attempt);

}  // namespace hipsentry
