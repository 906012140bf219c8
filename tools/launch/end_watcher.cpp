#include "tools/launch/end_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <span>
#include <utility>
#include <vector>

#include "tracer/system/small_files.h"

namespace hipsentry {

int64_t microseconds_now() {
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

EndWatcher::EndWatcher(const std::filesystem::path& folder)
    : files_(inotify_init1(IN_CLOEXEC)), stop_(eventfd(0, EFD_CLOEXEC)) {
  if (stop_ < 0 || inotify_add_watch(files_, folder.c_str(), IN_CREATE) < 0) return;
  // The main thread takes the signals, to forward them.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this] { watch(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void EndWatcher::read_new_files() {
  constexpr std::string_view kEnding = ".findings.jsonl";
  alignas(inotify_event) std::array<char, 16 << 10> buffer;
  const ssize_t length = read(files_, buffer.data(), buffer.size());
  for (const char* next = buffer.data(); next < buffer.data() + length;) {
    const auto* event = reinterpret_cast<const inotify_event*>(next);
    next += sizeof *event + event->len;
    const std::string_view name = event->len > 0 ? event->name : "";
    const size_t pid = name.rfind(".pid");
    if (!name.ends_with(kEnding) || pid == std::string_view::npos) continue;
    const std::string process(name.substr(0, name.size() - kEnding.size()));
    constexpr long kPidfdOpen = 434;  // The headers of glibc 2.28 lack it.
    const auto descriptor = static_cast<int>(syscall(kPidfdOpen, leading_number(name.substr(pid + 4)).value_or(0), 0));
    if (descriptor >= 0) processes_[descriptor] = process;
    if (descriptor < 0 && errno == ESRCH) ends_[process] = microseconds_now();
  }
}

void EndWatcher::watch() {
  for (bool is_last = false; !is_last;) {
    std::vector<pollfd> watched = {{stop_, POLLIN}, {files_, POLLIN}};
    for (const auto& [descriptor, process] : processes_) watched.push_back({descriptor, POLLIN});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    for (const pollfd& one : std::span(watched).subspan(2)) {
      if (one.revents == 0) continue;
      ends_[processes_.extract(one.fd).mapped()] = microseconds_now();
      close(one.fd);
    }
    if (watched[1].revents != 0) read_new_files();
    is_last = watched[0].revents != 0;
  }
}

const std::map<std::string, int64_t>& EndWatcher::finish() {
  if (thread_.joinable()) {
    eventfd_write(stop_, 1);
    thread_.join();
  }
  for (const auto& [descriptor, process] : std::exchange(processes_, {})) close(descriptor);
  for (int* descriptor : {&files_, &stop_}) close(std::exchange(*descriptor, -1));
  return ends_;
}

}  // namespace hipsentry
