#include "shim/record/helper_threads.h"

#include <linux/close_range.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "shim/record/messages.h"
#include "shim/record/recorder.h"

namespace hipsentry {

namespace {

/// Never more than there are.
std::atomic<uint64_t> helpers = 0;

void run_as_helper(const std::function<void()>& work) {
  pthread_setname_np(pthread_self(), "hipsentry");
  ++helpers;
  try {
    work();
  } catch (const std::bad_alloc&) {
    Recorder::give_up();
  }
  --helpers;
}

/// It then no longer has the program's file.
bool main_thread_has_ended() {
  char letter = 0;
  return readlink("/proc/self/exe", &letter, 1) < 0 && errno == ENOENT;
}

template <class StartThread>
std::optional<std::string> try_to(StartThread start_thread) {
  try {
    start_thread();
    return std::nullopt;
  } catch (const std::exception& failure) {
    return std::string("cannot start a helper thread: ") + failure.what();
  }
}

}  // namespace

void start_helper_thread(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::optional<std::string> problem = try_to([&] {
    std::thread([work = std::move(work), before] {
      run_as_helper(work);
      // If this is the last thread, it goes on to run the program's exit handlers.
      if (main_thread_has_ended()) pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }).detach();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (problem) warn(*problem);
}

void start_kept_helper_thread(std::function<void()> work) {
  start_helper_thread([work = std::move(work)] {
    if (const auto problem = try_to([&] { std::thread(run_as_helper, work).join(); })) warn(*problem);
  });
}

bool only_helpers_are_left() {
  constexpr uint64_t kOtherEntries = 3;  // The main thread's, `.` and `..`.
  if (!main_thread_has_ended()) return false;
  const uint64_t before = helpers;
  struct stat threads {};
  if (stat("/proc/self/task", &threads) != 0) return false;
  return threads.st_nlink == std::min(before, helpers.load()) + kOtherEntries;
}

void forget_helper_threads() { helpers = 0; }

bool leave_programs_descriptors() { return syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) == 0; }

void Chores::post(Chore chore) {
  if (state_ == State::kUnneeded) state_ = State::kNeeded;
  if (!std::exchange(waiting_, std::move(chore))) sem_post(&posted_);
}

bool Chores::take_need_for_thread() {
  if (!need_a_thread()) return false;
  state_ = State::kStarted;
  return true;
}

void Chores::start_thread() {
  start_kept_helper_thread([this] { serve(); });  // Without it, the writer does its own work.
}

void Chores::start_child() {
  state_ = State::kUnneeded;
  waiting_ = {};
  sem_init(&posted_, 0, 0);
}

void Chores::serve() {
  if (!leave_programs_descriptors()) return;
  while (const Chore chore = next()) {
    try {
      chore();
    } catch (const std::bad_alloc&) {  // The writer will meet this too, and can tell the user.
    }
  }
}

Chore Chores::next() {
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  ++deadline.tv_sec;
  sem_clockwait(&posted_, CLOCK_MONOTONIC, &deadline);
  const CallLock lock;
  sem_trywait(&posted_);  // A chore may have come just as the wait ran out.
  if (!waiting_) state_ = State::kUnneeded;
  return std::exchange(waiting_, {});
}

}  // namespace hipsentry
