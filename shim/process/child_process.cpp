// An exec always leaves a process that signals its parent when it ends. So the parent is a go-between, which never
// execs and ends silently. Both share this process's memory while this thread is suspended, as after vfork, and so
// they use nothing but system calls.
#include "shim/process/child_process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

// Sanitizers intercept `clone` and take it for a fork.
extern "C" int plain_clone(int (*function)(void*), void* stack, int flags, void* argument, ...) __asm__("__clone");

namespace hipsentry {
namespace {

constexpr size_t kChildStack = 64 << 10;
constexpr size_t kMostOutput = 4 << 20;

struct Job {
  std::vector<const char*> command;
  std::vector<const char*> environment;
  std::string_view input;
  long timeout_ms = 0;
  std::vector<char> stacks = std::vector<char>(2 * kChildStack);
  ChildResult result;
  size_t output_size = 0;
};

std::vector<const char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].c_str();
  return pointers;
}

int exec_program(void* data) {
  const Job& job = *static_cast<Job*>(data);
  syscall(SYS_execve, job.command.front(), job.command.data(), job.environment.data());
  return 127;
}

/// Leaves the input at descriptor 0, an empty file at 1, and nothing of the host's.
bool set_up_descriptors(std::string_view input) {
  constexpr long kCloseRange = 436;
  if (syscall(kCloseRange, 0, ~0U, 0) != 0) {
    for (int descriptor = 0; descriptor < 1024; ++descriptor) syscall(SYS_close, descriptor);
  }
  return syscall(SYS_memfd_create, "input", 0) == STDIN_FILENO &&
         syscall(SYS_memfd_create, "output", 0) == STDOUT_FILENO &&
         syscall(SYS_openat, AT_FDCWD, "/dev/null", O_WRONLY) == STDERR_FILENO &&
         syscall(SYS_pwrite64, STDIN_FILENO, input.data(), input.size(), 0) == static_cast<long>(input.size());
}

int go_between(void* data) {
  Job& job = *static_cast<Job*>(data);
  const struct sigaction by_default {};  // If the host ignores SIGCHLD, there would be no status to wait for.
  syscall(SYS_rt_sigaction, SIGCHLD, &by_default, nullptr, _NSIG / 8);
  if (!set_up_descriptors(job.input)) return 0;
  const int child = plain_clone(exec_program, &job.stacks[kChildStack], CLONE_VM | CLONE_VFORK | SIGCHLD, data);
  if (child < 0) return 0;
  int status = -1;
  for (long waited = 0; syscall(SYS_wait4, child, &status, WNOHANG, nullptr) == 0; ++waited) {
    constexpr long kTimeToDie = 1000;
    if (waited == job.timeout_ms) {
      job.result.end = ChildResult::End::kTimedOut;
      syscall(SYS_kill, child, SIGKILL);  // It is still waited for: an orphan's SIGCHLD could reach the program.
    }
    if (waited == job.timeout_ms + kTimeToDie) return 0;
    const timespec millisecond{0, 1'000'000};
    syscall(SYS_nanosleep, &millisecond, nullptr);
  }
  const long size = syscall(SYS_pread64, STDOUT_FILENO, job.result.output.data(), job.result.output.size(), 0);
  if (status == 0 && size >= 0) {
    job.output_size = static_cast<size_t>(size);
    job.result.end = ChildResult::End::kSucceeded;
  }
  return 0;
}

}  // namespace

ChildResult run_child(const std::vector<std::string>& command, const std::vector<std::string>& environment,
                      std::string_view input, std::chrono::milliseconds timeout) {
  Job job{pointers_to(command), pointers_to(environment), input, timeout.count()};
  job.result.output.resize(kMostOutput);

  // None of the host's signal handlers may run in the children, which share its memory.
  const uint64_t all_signals = ~uint64_t{0};
  uint64_t signals_before = 0;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &signals_before, sizeof all_signals);
  const int child = plain_clone(go_between, job.stacks.data() + job.stacks.size(), CLONE_VM | CLONE_VFORK, &job);
  if (child > 0) syscall(SYS_wait4, child, nullptr, __WCLONE, nullptr);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals_before, nullptr, sizeof all_signals);

  job.result.output.resize(job.output_size);
  return std::move(job.result);
}

}  // namespace hipsentry
