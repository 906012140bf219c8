// Records how the process ended. The trace does not depend on this: without it, the end is simply unknown.
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "shim/interpose/routing.h"
#include "shim/interpose/thread_state.h"
#include "shim/record/recorder.h"

namespace hipsentry {
namespace {

void (*next_exit)(int) = nullptr;

[[gnu::constructor]] void find_next_exit() {
  next_exit = reinterpret_cast<void (*)(int)>(next_in_global_scope("_exit"));
}

/// A signal handler may have interrupted the shim or malloc, and then recording would deadlock. A handler runs
/// with at least its own signal blocked.
bool can_record() {
  sigset_t blocked;
  sigemptyset(&blocked);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return this_thread().fork_shields == 0 && sigisemptyset(&blocked) != 0;
}

/// Other libraries' destructors run after this one, and may free blocks. A handler registered now runs after them.
[[gnu::destructor]] void at_exit() {
  if (Recorder::attached() == nullptr) return;
  on_exit(
      [](int status, void* /*argument*/) {
        Recorder* recorder = Recorder::attached();
        if (recorder != nullptr && this_thread().fork_shields == 0) recorder->record_exit(status, false);
      },
      nullptr);
}

}  // namespace

/// Python's multiprocessing ends its workers this way.
extern "C" [[gnu::visibility("default"), noreturn]] void exit_at_once(int status) __asm__("_exit");

void exit_at_once(int status) {
  Recorder* recorder = Recorder::attached();
  if (recorder != nullptr && can_record()) recorder->record_exit(status, true);
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace hipsentry
