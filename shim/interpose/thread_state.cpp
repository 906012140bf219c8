#include "shim/interpose/thread_state.h"

#include <pthread.h>
#include <unistd.h>

namespace hipsentry {

__thread ThreadState hipsentry_thread;

uint32_t thread_id() {
  ThreadState& thread = this_thread();
  if (thread.tid == 0) thread.tid = static_cast<uint32_t>(gettid());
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
    thread.stack_start = reinterpret_cast<uintptr_t>(start);
    thread.stack_end = thread.stack_start + size;
  }
  pthread_attr_destroy(&attributes);
}

}  // namespace hipsentry
