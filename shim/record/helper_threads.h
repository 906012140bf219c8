// The shim's own threads. They take none of the program's signals.
#pragma once

#include <semaphore.h>

#include <functional>

#include "tracer/format/trace_writer.h"

namespace hipsentry {

/// Call with no lock held. If no thread can be started, the user is told.
void start_helper_thread(std::function<void()> work);

/// For work that leaves the program's descriptors. The last thread of a process runs its exit handlers, and needs
/// them, so a second thread that keeps them outlives the worker.
void start_kept_helper_thread(std::function<void()> work);

/// Whether all the program's threads have ended, so that the process would end but for the helpers.
bool only_helpers_are_left();

/// For a forked child, which has none of its parent's threads.
void forget_helper_threads();

/// Gives the calling thread a table of descriptors of its own, which is empty. The program can then neither close a
/// file that the thread has open, nor have its own taken for it. False before Linux 5.9.
bool leave_programs_descriptors();

/// The trace writer's chores, and the thread that does them. It starts with a chore and ends when none has come for a
/// second, so that it keeps no process alive. A chore that is still waiting when the next comes is dropped.
class Chores {
 public:
  Chores() { sem_init(&posted_, 0, 0); }

  /// Call these under the CallLock.
  void post(Chore chore);
  bool need_a_thread() const { return state_ == State::kNeeded; }
  /// True once, and then the caller must start the thread.
  bool take_need_for_thread();

  /// Call with no lock held.
  void start_thread();

  /// For a forked child, which has none of its parent's threads.
  void start_child();

 private:
  enum class State : uint8_t { kUnneeded, kNeeded, kStarted };

  void serve();
  /// Empty if it is time to end.
  Chore next();

  State state_ = State::kUnneeded;
  Chore waiting_;
  sem_t posted_{};
};

}  // namespace hipsentry
