// Numbers a process's events, writes them to the trace, checks them, and responds to what the checks find.
#pragma once

#include <atomic>
#include <optional>

#include "shim/process/background_worker.h"
#include "shim/record/announcer.h"
#include "shim/record/dictionary_lookups.h"
#include "shim/record/known_addresses.h"
#include "shim/record/trace_clock.h"
#include "shim/record/watchdog.h"
#include "shim/stacks/stack_table.h"
#include "tracer/checks/checker.h"
#include "tracer/system/options.h"
#include "tracer/write/trace_writer.h"

namespace hipsentry {

struct Recorded {
  uint64_t seq = 0;
  bool refuse = false;  ///< The event is an error, and the policy is not to forward the call.
};

/// Thread-safe. The CallLock is held for the model's update and the trace's append, which gives one order that a replay
/// can follow. It must never be destroyed, since calls arrive during and after exit.
class Recorder {
 public:
  Recorder(const Options& options, const Unwinder& unwinder);

  /// Call once in each process, from one thread, and then `start_helper_threads` with no lock held.
  void start(const std::optional<PythonInterpreter>& python);
  void start_helper_threads();
  /// Call in a forked child. It records nothing until it is started again, and then goes on with its parent's model.
  void pause_in_child();
  /// From now on, nothing is recorded and every call passes straight through.
  void stop() { state_ = State::kStopped; }

  bool is_recording() const { return state_.load(std::memory_order_acquire) == State::kRecording; }
  bool has_stopped() const { return state_.load(std::memory_order_acquire) == State::kStopped; }
  /// Stops, and tells the user once. It allocates nothing.
  void run_out_of_memory();

  /// These do nothing unless it is recording.
  [[gnu::noinline]] Recorded record(Origin& origin, Event&& event);
  template <Frequent E>
  HIPSENTRY_FREQUENT Recorded record(Origin& origin, E&& event);
  void with_model(const std::function<void(Model&)>& read);
  /// More events may follow.
  void record_exit(int status, bool abrupt);
  /// Whether there has been a finding that --fail-on names.
  bool has_failed() const;
  /// For hipsentry_findings.
  std::string findings_as_json(bool with_notes) const;
  /// Call in the signal's handler.
  void record_signal(const Signal& signal, const void* place);

  /// Gives the origin its stack, without an event.
  [[gnu::noinline]] void capture_stack(Origin& origin);
  StackTable& stacks() { return stacks_; }
  DictionaryLookups& lookups() { return lookups_; }

  /// The model knows no memory outside these.
  const KnownAddresses& known_addresses() const { return known_addresses_; }

  /// Whether any handle of the kind has been destroyed. It takes no lock.
  bool has_seen_destroyed(HandleKind kind) const {
    return destroyed_[static_cast<size_t>(kind)].load(std::memory_order_relaxed);
  }

  /// Runs, with no lock held, just before an event that says that a GPU has failed. Set it before `start`.
  std::function<void()> before_gpu_failure;

  /// Null without --hang-timeout.
  Watchdog* watchdog() { return watchdog_ ? &*watchdog_ : nullptr; }

 private:
  enum class State : uint8_t { kIdle, kRecording, kStopped };

  template <class E>
  Recorded record_any(Origin& origin, E& event);
  void open_trace();
  /// Stores what the event has raised, and tells the user. True if the call is to be refused. Call under the lock,
  /// which it gives up for a while.
  HIPSENTRY_RARE bool respond(bool is_fault);
  bool turns_out_shown(size_t finding) const;

  /// Runs the task on the calling thread until the program ends, so as to keep no process alive.
  void repeat(std::chrono::nanoseconds interval, const std::function<void()>& task) const;
  void sync_to_disk();

  std::atomic<State> state_ = State::kIdle;
  KnownAddresses known_addresses_;
  std::array<std::atomic<bool>, 3> destroyed_{};
  std::optional<Watchdog> watchdog_;
  TraceClock clock_;
  std::optional<TraceWriter> writer_;  ///< None under --record off. The policies still need the model then.
  std::string complaint_;              ///< From the writer, until it is printed.
  BackgroundWorker worker_;
  const Options& options_;
  Dictionary dictionary_;
  DictionaryLookups lookups_{dictionary_};
  StackTable stacks_;
  Checker checker_;
  Announcer announcer_;
  HelperThreads helpers_;
  pid_t pid_ = 0;
};

}  // namespace hipsentry
