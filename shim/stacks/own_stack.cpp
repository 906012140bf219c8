#include "shim/stacks/own_stack.h"

#include <pthread.h>

#include <algorithm>
#include <cstdint>

namespace hipsentry {
namespace {

/// Both are zero until they have been asked for.
constinit thread_local uintptr_t stack_start = 0;
constinit thread_local uintptr_t stack_end = 0;

}  // namespace

void find_own_stack() {
  if (stack_start != 0) return;
  stack_start = 1;  // A failure is not tried again.
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* start = nullptr;
  size_t size = 0;
  if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
    // Without a limit on its size, the main thread's stack is said to reach down to the heap.
    constexpr size_t kLargest = 1 << 30;
    stack_end = reinterpret_cast<uintptr_t>(start) + size;
    stack_start = stack_end - std::min(size, kLargest);
  }
  pthread_attr_destroy(&attributes);
}

bool is_on_own_stack(const void* address, size_t words) {
  const auto place = reinterpret_cast<uintptr_t>(address);
  return place >= stack_start && place + words * sizeof(void*) <= stack_end;
}

}  // namespace hipsentry
