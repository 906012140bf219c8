// A thread for tasks that are only worth doing soon.
#pragma once

#include <semaphore.h>

#include "shim/process/helper_threads.h"

namespace hipsentry {

/// The thread starts with a task and ends when none has come for a second, so that it keeps no process alive. A task
/// that is still waiting when the next comes is dropped.
class BackgroundWorker {
 public:
  using Task = std::function<void()>;

  BackgroundWorker() { sem_init(&posted_, 0, 0); }

  /// Call these under the CallLock.
  void post(Task task);
  bool needs_a_thread() const { return state_ == State::kNeeded; }
  /// True once, and then the caller must call `start_thread`.
  bool take_need_for_thread();

  /// Call with no lock held.
  void start_thread(HelperThreads& threads);

  /// For a forked child, which has none of its parent's threads.
  void start_child();

 private:
  enum class State : uint8_t { kUnneeded, kNeeded, kStarted };

  void serve();
  /// Empty if it is time to end.
  Task next();

  State state_ = State::kUnneeded;
  Task waiting_;
  sem_t posted_{};
};

}  // namespace hipsentry
