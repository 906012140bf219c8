#include "shim/record/messages.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "shim/interpose/fork_shield.h"
#include "shim/record/identity.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

struct stat first_stderr;

[[gnu::constructor]] void remember_stderr() { fstat(STDERR_FILENO, &first_stderr); }

/// A program that has closed its descriptors may have a file of its own at number 2.
bool stderr_is_for_messages() {
  struct stat now {};
  if (fstat(STDERR_FILENO, &now) != 0) return false;
  const bool before_constructor = first_stderr.st_mode == 0 && fstat(STDERR_FILENO, &first_stderr) == 0;
  return before_constructor || (now.st_dev == first_stderr.st_dev && now.st_ino == first_stderr.st_ino) ||
         isatty(STDERR_FILENO) != 0;
}

/// Takes no lock, is no cancellation point, and does not let a closed pipe or a file size limit kill the program.
class StderrSink final : public spdlog::sinks::sink {
 public:
  void log(const spdlog::details::log_msg& message) override {
    if (!stderr_is_for_messages()) return;
    sigset_t deadly;
    sigset_t before;
    sigemptyset(&deadly);
    sigaddset(&deadly, SIGPIPE);
    sigaddset(&deadly, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &deadly, &before);
    for (std::string_view text(message.payload.data(), message.payload.size()); !text.empty();) {
      const long written = syscall(SYS_write, STDERR_FILENO, text.data(), text.size());
      if (written < 0 && (errno == EPIPE || errno == EFBIG)) {
        const timespec no_wait{};
        syscall(SYS_rt_sigtimedwait, &deadly, nullptr, &no_wait, _NSIG / 8);
      }
      if (written < 0 && errno != EINTR) break;
      text.remove_prefix(static_cast<size_t>(std::max(written, 0L)));
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}
};

struct Logger : spdlog::logger {
  Logger() : spdlog::logger("hipsentry", std::make_shared<StderrSink>()) {}
};

}  // namespace

void say(std::string_view text) { immortal<Logger>().warn("{}", text); }

void warn(std::string_view text) {
  immortal<Logger>().warn("hipsentry [{}] warning: {}\n", this_process_text(), printable(text));
}

void inform(std::string_view text) {
  immortal<Logger>().info("hipsentry [{}] note: {}\n", this_process_text(), printable(text));
}

}  // namespace hipsentry
