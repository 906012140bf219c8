#include "shim/interpose/fork_shield.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

#include "shim/interpose/thread_state.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {

namespace {

std::atomic<bool> call_lock_taken = false;
std::atomic<int> shielded_threads = 0;
std::atomic<int> forking_threads = 0;
bool born_unsound = false;  ///< Then the counts mean nothing.
std::atomic<void (*)(bool)> child_handler = nullptr;
[[gnu::tls_model("initial-exec")]] __thread bool fork_is_sound;

/// The wait is bounded: a fork that hangs would be worse than a child that goes unchecked.
void before_fork() {
  ++forking_threads;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  const bool hopeless = this_thread().fork_shields > 0 || born_unsound;
  while (!hopeless && (shielded_threads > 0 || call_lock_taken) && std::chrono::steady_clock::now() < deadline)
    sched_yield();
  fork_is_sound = !hopeless && std::chrono::steady_clock::now() < deadline;
  // Other fork handlers may call hooks on this thread, which must not wait for itself.
  ++this_thread().fork_shields;
}

void after_fork_in_parent() {
  --this_thread().fork_shields;
  --forking_threads;
}

void after_fork_in_child() {
  --this_thread().fork_shields;
  born_unsound = !fork_is_sound;
  shielded_threads = 0;
  forking_threads = 0;
  call_lock_taken = false;  // A thread may have had it for the moment that it takes to notice the fork.
  this_thread().tid = 0;
  child_handler.load()(fork_is_sound);
}

/// A thread that is shielded already goes on during a fork, since the fork is waiting for it.
[[gnu::always_inline]] inline bool try_call_lock() {
  if (call_lock_taken.exchange(true)) return false;
  if (forking_threads == 0 || this_thread().fork_shields > 1) [[likely]]
    return true;
  call_lock_taken.store(false, std::memory_order_release);
  return false;
}

/// In the end it sleeps, so that a holder of lower priority gets to run.
[[gnu::cold, gnu::noinline]] void wait_for_call_lock() {
  constexpr unsigned kSpins = 200;
  const KeepErrno keep_errno;
  for (uint64_t tries = 0; call_lock_taken.load(std::memory_order_relaxed) || !try_call_lock(); ++tries) {
    constexpr timespec kNap{0, 20'000};
    if (tries < kSpins) {
      __builtin_ia32_pause();
    } else {
      syscall(SYS_nanosleep, &kNap, nullptr);  // The C library's is a cancellation point.
    }
  }
}

}  // namespace

[[gnu::hot]] void CallLock::acquire() {
  ++this_thread().fork_shields;
  if (!try_call_lock()) wait_for_call_lock();
}

[[gnu::hot]] void CallLock::release() {
  call_lock_taken.store(false, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // Until it is free, a signal handler's calls must pass through.
  --this_thread().fork_shields;
}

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
