// Allocating and freeing under the policies. With the defaults, and until a pool is used, the real function is called
// once and nothing else is, apart from the queries at a device's first use.
#pragma once

#include <functional>

#include "shim/hip/runtime.h"

namespace hipsentry {

struct Request {
  void** out = nullptr;
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  std::optional<Handle> stream;
  bool redirectable = false;
  bool paddable = false;
  bool redirected = false;  ///< Set by `allocate`.
};

/// `attempt` calls the real function for that many bytes. It may correct the request's size.
int allocate(HipCall& call, Request& request, const std::function<int(size_t size)>& attempt);

int release(HipCall& call, void* pointer, std::optional<Handle> stream);

int reset_device(HipCall& call);

}  // namespace hipsentry
