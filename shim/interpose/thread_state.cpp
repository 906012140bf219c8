#include "shim/interpose/thread_state.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

namespace hipsentry {

__thread ThreadState hipsentry_thread;

uint32_t thread_id() {
  ThreadState& thread = this_thread();
  if (thread.tid == 0) [[unlikely]]
    thread.tid = static_cast<uint32_t>(gettid());
  return thread.tid;
}

void find_own_stack() {
  ThreadState& thread = this_thread();
  if (thread.stack_start != 0) return;
  thread.stack_start = 1;  // A failure is not tried again.
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* start = nullptr;
  size_t size = 0;
  if (pthread_attr_getstack(&attributes, &start, &size) == 0) {
    // Without a limit on its size, the main thread's stack is said to reach down to the heap.
    constexpr size_t kLargest = 1 << 30;
    thread.stack_end = reinterpret_cast<uintptr_t>(start) + size;
    thread.stack_start = thread.stack_end - std::min(size, kLargest);
  }
  pthread_attr_destroy(&attributes);
}

}  // namespace hipsentry
