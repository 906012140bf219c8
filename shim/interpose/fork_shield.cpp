#include "shim/interpose/fork_shield.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

#include "shim/interpose/thread_state.h"

namespace hipsentry {

__thread ThreadState hipsentry_thread;

uint32_t thread_id() {
  ThreadState& thread = this_thread();
  if (thread.tid == 0) thread.tid = static_cast<uint32_t>(gettid());
  return thread.tid;
}

namespace {

std::atomic<int> shielded_threads = 0;
std::atomic<int> forking_threads = 0;
std::atomic<void (*)(bool)> child_handler = nullptr;
[[gnu::tls_model("initial-exec")]] __thread bool fork_is_sound;

/// The wait is bounded: a fork that hangs would be worse than a child that goes unchecked.
void before_fork() {
  ++forking_threads;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  const bool from_inside = this_thread().fork_shields > 0;
  while (!from_inside && shielded_threads > 0 && std::chrono::steady_clock::now() < deadline) sched_yield();
  fork_is_sound = !from_inside && std::chrono::steady_clock::now() < deadline;
  // Other fork handlers may call hooks on this thread, which must not wait for itself.
  ++this_thread().fork_shields;
}

void after_fork_in_parent() {
  --this_thread().fork_shields;
  --forking_threads;
}

void after_fork_in_child() {
  shielded_threads = --this_thread().fork_shields > 0 ? 1 : 0;
  forking_threads = 0;
  this_thread().tid = 0;
  child_handler.load()(fork_is_sound);
}

}  // namespace

ForkShield::ForkShield() {
  if (this_thread().fork_shields++ > 0) return;
  for (++shielded_threads; forking_threads > 0; ++shielded_threads) {
    --shielded_threads;
    while (forking_threads > 0) sched_yield();
  }
}

ForkShield::~ForkShield() {
  if (--this_thread().fork_shields == 0) --shielded_threads;
}

void ForkShield::install(void (*in_child)(bool sound)) {
  if (child_handler.exchange(in_child) == nullptr)
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace hipsentry
