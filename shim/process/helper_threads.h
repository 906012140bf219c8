// The shim's own threads. They take none of the program's signals.
#pragma once

#include <atomic>
#include <functional>

namespace hipsentry {

/// Must never be destroyed, since the threads are detached.
class HelperThreads {
 public:
  /// `on_out_of_memory` is called on a helper whose work has thrown std::bad_alloc.
  explicit HelperThreads(std::function<void()> on_out_of_memory) : on_out_of_memory_(std::move(on_out_of_memory)) {}

  /// Call with no lock held. If no thread can be started, the user is told.
  void start(std::function<void()> work);

  /// For work that calls `leave_programs_descriptors`. The last thread of a process runs its exit handlers, which need
  /// the program's descriptors. So a second thread keeps those, and outlives the worker.
  void start_with_companion(std::function<void()> work);

  /// Whether all the program's threads have ended, so that the process would end but for the helpers.
  bool are_all_that_is_left() const;

  /// For a forked child, which has none of its parent's threads.
  void start_child() { running_ = 0; }

 private:
  void run(const std::function<void()>& work);

  std::function<void()> on_out_of_memory_;
  std::atomic<uint64_t> running_ = 0;  ///< Helpers inside `run`. It may undercount, and never overcounts.
};

/// Gives the calling thread a table of descriptors of its own, which is empty. The program can then neither close a
/// file that the thread has open, nor have its own taken for it. False before Linux 5.9.
bool leave_programs_descriptors();

}  // namespace hipsentry
