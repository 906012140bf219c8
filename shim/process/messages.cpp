#include "shim/process/messages.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "shim/process/identity.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

struct stat first_stderr;

[[gnu::constructor]] void remember_stderr() { fstat(STDERR_FILENO, &first_stderr); }

bool is_first_stderr(const struct stat& file) {
  return file.st_dev == first_stderr.st_dev && file.st_ino == first_stderr.st_ino;
}

/// A program that has closed its descriptors may have a file of its own at number 2.
bool stderr_is_for_messages() {
  struct stat now {};
  if (fstat(STDERR_FILENO, &now) != 0) return false;
  const bool before_constructor = first_stderr.st_mode == 0 && fstat(STDERR_FILENO, &first_stderr) == 0;
  return before_constructor || is_first_stderr(now) || isatty(STDERR_FILENO) != 0;
}

void write_all(int descriptor, std::string_view text) {
  // A closed pipe or a limit on a file's size must not kill the program, so their signals are blocked and taken.
  sigset_t deadly;
  sigset_t before;
  sigemptyset(&deadly);
  sigaddset(&deadly, SIGPIPE);
  sigaddset(&deadly, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &deadly, &before);
  while (!text.empty()) {
    const long written = syscall(SYS_write, descriptor, text.data(), text.size());
    if (written < 0 && (errno == EPIPE || errno == EFBIG)) {
      const timespec no_wait{};
      syscall(SYS_rt_sigtimedwait, &deadly, nullptr, &no_wait, _NSIG / 8);
    }
    if (written < 0 && errno != EINTR) break;
    text.remove_prefix(static_cast<size_t>(std::max(written, 0L)));
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void say(std::string_view text) {
  if (stderr_is_for_messages()) write_all(STDERR_FILENO, text);
}

void abort_saying(std::string_view text) {
  constexpr int kMostDescriptors = 1024;
  for (int descriptor = stderr_is_for_messages() ? kMostDescriptors : STDERR_FILENO + 1; descriptor < kMostDescriptors;
       ++descriptor) {
    if (struct stat file{}; fstat(descriptor, &file) != 0 || !is_first_stderr(file)) continue;
    write_all(descriptor, text);
    break;
  }
  std::abort();
}

void warn(std::string_view text) {
  say(fmt::format("hipsentry [{}] warning: {}\n", this_process_text(), printable(text)));
}

void inform(std::string_view text) {
  say(fmt::format("hipsentry [{}] note: {}\n", this_process_text(), printable(text)));
}

}  // namespace hipsentry
