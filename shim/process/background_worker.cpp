#include "shim/process/background_worker.h"

#include <utility>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

void BackgroundWorker::post(Task task) {
  if (state_ == State::kUnneeded) state_ = State::kNeeded;
  if (!std::exchange(waiting_, std::move(task))) sem_post(&posted_);
}

bool BackgroundWorker::take_need_for_thread() {
  if (!needs_a_thread()) return false;
  state_ = State::kStarted;
  return true;
}

void BackgroundWorker::start_thread(HelperThreads& threads) {
  threads.start_with_companion([this] { serve(); });
}

void BackgroundWorker::start_child() {
  state_ = State::kUnneeded;
  waiting_ = {};
  sem_init(&posted_, 0, 0);
}

void BackgroundWorker::serve() {
  if (!leave_programs_descriptors()) return;
  while (const Task task = next()) {
    try {
      task();
    } catch (const std::bad_alloc&) {  // Any task may be left undone.
    }
  }
}

BackgroundWorker::Task BackgroundWorker::next() {
  timespec deadline{};
  // glibc 2.28 has no sem_clockwait. A change of this clock only alters when the idle thread ends.
  clock_gettime(CLOCK_REALTIME, &deadline);
  ++deadline.tv_sec;
  sem_timedwait(&posted_, &deadline);
  const CallLock lock;
  sem_trywait(&posted_);  // A task may have come just as the wait ran out.
  if (!waiting_) state_ = State::kUnneeded;
  return std::exchange(waiting_, {});
}

}  // namespace hipsentry
