// What the shim knows about the calling thread. It has no constructor and no destructor, so it is usable from
// the thread's first instruction to its last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tracer/likely.h"

namespace hipsentry {

class Call;
class LayoutCollector;

struct ThreadState {
  uint8_t route;  ///< Set by the stub that the caller came through. First, because the stubs write it.
  uint32_t fork_shields;
  uint32_t tid;
  Call* call;  ///< The hooked API call in progress. The runtime's own calls inside it pass straight through.
  LayoutCollector* layouts;
  const void* device_of;  ///< The runtime whose current device `device` is.
  int32_t device;
  int32_t displaced_error;
  uintptr_t stack_start, stack_end;  ///< Both zero until they have been asked for.
};

extern "C" [[gnu::tls_model("initial-exec")]] __thread ThreadState hipsentry_thread;

inline ThreadState& this_thread() { return hipsentry_thread; }

uint32_t thread_id();

/// Call it before `is_on_own_stack`, which until then is always false. It may allocate.
void find_own_stack();

/// False for a coroutine's stack, or a signal handler's.
inline bool is_on_own_stack(const void* address, size_t words = 1) {
  const auto place = reinterpret_cast<uintptr_t>(address);
  return likely(place >= this_thread().stack_start) && likely(place + words * sizeof(void*) <= this_thread().stack_end);
}

}  // namespace hipsentry
