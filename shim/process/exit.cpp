#include "shim/process/exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "shim/interpose/routing.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

void (*next_exit)(int) = nullptr;

/// Looking it up at the exit could wait for the dynamic linker's lock.
[[gnu::constructor]] void find_next_exit() {
  next_exit = reinterpret_cast<void (*)(int)>(next_in_global_scope("_exit"));
}

}  // namespace

/// A handler runs with at least its own signal blocked.
bool may_be_in_signal_handler() {
  sigset_t blocked;
  sigemptyset(&blocked);
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigisemptyset(&blocked) == 0;
}

void stop_in_debugger() {
  if (keyed_number(read_small_file("/proc/thread-self/status"), "TracerPid").value_or(0) != 0) std::raise(SIGTRAP);
}

void real_exit(int status) {
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace hipsentry
