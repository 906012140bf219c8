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
  start_helper_thread([this] { serve(); });  // Without it, the writer does its own work.
}

void Chores::start_child() {
  state_ = State::kUnneeded;
  waiting_ = {};
  sem_init(&posted_, 0, 0);
}

void Chores::serve() {
  if (!leave_programs_descriptors()) return;
  for (;;) {
    sem_wait(&posted_);
    Chore chore;
    {
      const CallLock lock;
      chore.swap(waiting_);
    }
    try {
      if (chore) chore();
    } catch (const std::bad_alloc&) {  // The writer will meet this too, and can tell the user.
    }
  }
}

}  // namespace hipsentry
