#include "shim/process/helper_threads.h"

#include <linux/close_range.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <system_error>
#include <thread>

#include "shim/process/messages.h"

namespace hipsentry {
namespace {

/// The kernel can no longer say which program the process runs once its main thread has ended.
bool main_thread_has_ended() {
  char letter = 0;
  return readlink("/proc/self/exe", &letter, 1) < 0 && errno == ENOENT;
}

template <class StartThread>
void try_to(StartThread start_thread) {
  try {
    start_thread();
  } catch (const std::system_error& failure) {
    warn(std::string("cannot start a helper thread: ") + failure.what());
  }
}

/// A thread that is started meanwhile inherits the mask.
struct AllSignalsBlocked {
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }

  sigset_t before{};
};

}  // namespace

void HelperThreads::run(const std::function<void()>& work) {
  pthread_setname_np(pthread_self(), "hipsentry");
  ++running_;
  try {
    work();
  } catch (const std::bad_alloc&) {
    on_out_of_memory_();
  }
  --running_;
}

void HelperThreads::start(std::function<void()> work) {
  try_to([&] {
    const AllSignalsBlocked blocked;
    std::thread([this, work = std::move(work), programs_mask = blocked.before] {
      run(work);
      // If this is the last thread, it goes on to run the program's exit handlers.
      if (main_thread_has_ended()) pthread_sigmask(SIG_SETMASK, &programs_mask, nullptr);
    }).detach();
  });
}

void HelperThreads::start_with_companion(std::function<void()> work) {
  start([this, work = std::move(work)] { try_to([&] { std::thread([&] { run(work); }).join(); }); });
}

bool HelperThreads::are_all_that_is_left() const {
  constexpr uint64_t kOtherEntries = 3;  // The main thread's, `.` and `..`.
  if (!main_thread_has_ended()) return false;
  const uint64_t before = running_;
  struct stat threads {};
  if (stat("/proc/self/task", &threads) != 0) return false;
  return threads.st_nlink == std::min(before, running_.load()) + kOtherEntries;
}

bool leave_programs_descriptors() { return syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0; }

}  // namespace hipsentry
