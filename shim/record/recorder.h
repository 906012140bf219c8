// The process's one recorder: it numbers events, writes them to the trace, checks them, and announces findings.
#pragma once

#include <atomic>
#include <optional>

#include "shim/interpose/fork_shield.h"
#include "shim/record/helper_threads.h"
#include "shim/record/stack_table.h"
#include "shim/record/trace_clock.h"
#include "tracer/checks/checker.h"
#include "tracer/format/trace_writer.h"
#include "tracer/options.h"
#include "tracer/system/keep_errno.h"

namespace hipsentry {

/// Who an event comes from. The stack is captured for the first event and kept for later ones.
struct Origin {
  Name api;
  Caller caller;
  std::optional<StackId> stack;
};

struct Recorded {
  uint64_t seq = 0;
  bool refuse = false;  ///< The event is an error, and the policy is not to forward the call.
};

/// Thread-safe. The CallLock is held for the model's update and the trace's append, which gives one order that a replay
/// can follow, and for nothing slow.
class Recorder {
 public:
  /// Starts recording if this process has not yet. Null if it must not: it is set-uid, or the shim has given up.
  static Recorder* attach() {
    Recorder* recorder = attached();
    return recorder != nullptr ? recorder : start();
  }
  /// Null until this process has made a GPU call.
  static Recorder* attached() { return active.load(std::memory_order_acquire); }
  /// The host has run out of memory. From now on, every call passes straight through.
  static void give_up();

  const Options& options() const { return options_; }

  Recorded record(Origin& origin, Event&& event);
  template <Frequent E>
  [[gnu::hot, gnu::noinline, gnu::flatten]] Recorded record(Origin& origin, E&& event) {
    return record_any(origin, event);
  }
  /// For an origin that has no stack yet.
  [[gnu::noinline]] void capture_stack(Origin& origin);
  KernelId kernel(const std::string& name);

  /// The model knows no memory outside these. They take no lock.
  Address lowest() const { return lowest_.load(std::memory_order_relaxed); }
  Address highest() const { return highest_.load(std::memory_order_relaxed); }

  /// Lets a policy look at the model, under the lock.
  template <class Reader>
  auto inspect(Reader read) {
    const CallLock lock;
    return read(checker_.model());
  }

  /// Records the end of the process. More events may follow.
  void record_exit(int status, bool abrupt);
  void sync_to_disk();

 private:
  enum class Standing : uint8_t { kPending, kShown, kSuppressed };

  Recorder();
  [[gnu::cold, gnu::noinline]] static Recorder* start();
  void open_trace();
  template <class E>
  Recorded record_any(Origin& origin, E& event);
  [[gnu::always_inline]] static CallPaths::Start start_of(const Origin& origin) {
    return likely(!origin.stack) ? StackTable::here() : CallPaths::Start{};
  }
  /// Gives the origin its stack. Call under the lock, which it may give up for a while.
  [[gnu::noinline]] Site begin_event(Origin& origin, const CallPaths::Start& start);
  void publish_bounds();
  static void after_fork(bool sound);
  /// Stores what the event has raised, and tells the user. True if the call is to be refused. Call under the lock,
  /// which it gives up for a while.
  [[gnu::cold, gnu::noinline]] bool respond(bool is_fault);
  /// Prints a new finding, unless it is suppressed. True if that was an error.
  bool announce(size_t index);

  static std::atomic<Recorder*> active;

  std::atomic<Address> lowest_ = Address{UINT64_MAX};
  std::atomic<Address> highest_ = Address{};
  TraceClock clock_;
  std::optional<TraceWriter> writer_;
  std::string complaint_;
  Chores chores_;
  Options options_;
  std::vector<Suppression> suppressions_;
  Dictionary dictionary_;
  StackTable stacks_{dictionary_};
  std::unordered_map<size_t, KernelId> kernels_;
  Checker checker_;
  std::vector<Standing> standings_;
  pid_t pid_ = 0;
};

// The order of the steps gives each prefetch something to hide behind.
template <class E>
Recorded Recorder::record_any(Origin& origin, E& event) {
  const KeepErrno keep_errno;
  checker_.prefetch_shortcuts(event);
  const CallPaths::Start start = start_of(origin);
  const CallLock lock;
  checker_.prefetch_blocks(event);
  const Site site = begin_event(origin, start);
  if constexpr (std::is_same_v<E, Launch>) checker_.sift(event.args);
  bool is_fault = false;
  if constexpr (!Frequent<E>) {
    if (auto* launch = std::get_if<Launch>(&event)) checker_.sift(launch->args);
    if (auto* node = std::get_if<GraphNode>(&event)) checker_.sift(node->work.args);
    is_fault = std::holds_alternative<Fault>(event);
  }
  writer_->write(site, origin.caller, event);
  const bool silent = checker_.check(site, origin.caller, event).empty();
  stacks_.prefetch_next();
  if (!Frequent<E>) publish_bounds();  // None of the frequent ones adds memory.
  if (silent && complaint_.empty() && !chores_.need_a_thread()) [[likely]]
    return {site.seq};
  return {site.seq, respond(is_fault)};
}

}  // namespace hipsentry
