// The bounds of the calling thread's stack.
#pragma once

#include <cstddef>

namespace hipsentry {

/// Call it before `is_on_own_stack`, which until then is always false. It may allocate.
void find_own_stack();

/// False for a coroutine's stack, or a signal handler's.
bool is_on_own_stack(const void* address, size_t words = 1);

}  // namespace hipsentry
