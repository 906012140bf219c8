#include "shim/record/helper_threads.h"

#include <linux/close_range.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "shim/record/recorder.h"

namespace hipsentry {

std::optional<std::string> start_helper_thread(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::optional<std::string> problem;
  try {
    std::thread([work = std::move(work)] {
      pthread_setname_np(pthread_self(), "hipsentry");
      try {
        work();
      } catch (const std::bad_alloc&) {
        Recorder::give_up();
      }
    }).detach();
  } catch (const std::exception& failure) {
    problem = failure.what();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return problem;
}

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
  // The last thread of a process runs its exit handlers, and needs its descriptors. So one that has them outlives the
  // worker. Without either, the writer does its own work.
  start_helper_thread([this] {
    pthread_t worker{};
    const auto work = [](void* chores) -> void* {
      static_cast<Chores*>(chores)->serve();
      return nullptr;
    };
    if (pthread_create(&worker, nullptr, work, this) == 0) pthread_join(worker, nullptr);
  });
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
