#include "tools/launch/supervise.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "tools/launch/process_calls.h"

namespace hipsentry {
namespace {

/// Unlike posix_spawnp, execvp also runs a script that has no #! line.
pid_t start(const std::vector<std::string>& command, const sigset_t& mask) {
  const std::vector<char*> words = argv_of(command);
  std::array<int, 2> failure{};
  const pid_t child = pipe2(failure.data(), O_CLOEXEC) == 0 ? fork() : -1;
  int error = errno;
  if (child == 0) {
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    execvp(words.front(), words.data());
    error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 127 : 126);
  }
  if (child > 0) {
    close(failure[1]);
    const bool started = read(failure[0], &error, sizeof error) == 0;
    close(failure[0]);
    if (started) return child;
  }
  throw std::system_error(error, std::generic_category(), "cannot run " + command.front());
}

}  // namespace

int supervise(const std::vector<std::string>& command) {
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM})
    sigaddset(&watched, signal);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &watched, &before);
  const pid_t child = start(command, before);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    // What the terminal sends, such as Ctrl-C, has reached the command already.
    if (sigwaitinfo(&watched, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
      kill(child, signal.si_signo);
  }
  // A signal that came with the command's end must not cost the report.
  const timespec no_wait{};
  while (sigtimedwait(&watched, nullptr, &no_wait) > 0) {
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return status;
}

int end_like(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  std::fflush(nullptr);
  disable_core_files();  // The command's core file is the one worth having.
  std::signal(WTERMSIG(wait_status), SIG_DFL);
  std::raise(WTERMSIG(wait_status));
  return 128 + WTERMSIG(wait_status);
}

}  // namespace hipsentry
