// One call through a hook. A hook's body says which event the call is; these classes do the rest.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/interpose/hook.h"
#include "shim/record/recorder_log.h"
#include "shim/record/work_observer.h"

namespace hipsentry {

/// A call of any function. The real function is called exactly once, unless the call is refused or a policy replaces
/// it.
class ForwardedCall {
 public:
  ForwardedCall(Route& route, Forward forward) : route_(route), forward_(forward) {}
  ForwardedCall(const ForwardedCall&) = delete;
  ForwardedCall& operator=(const ForwardedCall&) = delete;

  int forward() { return call_real(forward_); }
  const void* function() const { return route_.function; }

  /// Calls the real function with other arguments, which must have its parameters' types.
  template <class... Args>
  int forward_with(Args... args) {
    return call_real([&] { return reinterpret_cast<int (*)(Args...)>(route_.function.load())(args...); });
  }

 protected:
  ~ForwardedCall() = default;

  /// Call while handling std::bad_alloc. Rethrows it if it is the runtime's own, since that is the program's to see.
  void rethrow_if_not_ours() const {
    if (in_real_function_) throw;
  }
  /// The call's result, for which the real function is called if it has not been yet.
  int finish() { return result_ ? *result_ : forward_(); }

  Route& route_;
  std::optional<int> result_;

 private:
  template <class Function>
  int call_real(Function function) {
    in_real_function_ = true;
    result_ = function();
    in_real_function_ = false;
    return *result_;
  }

  Forward forward_;
  bool in_real_function_ = false;
};

/// A call that can record events.
class RecordedCall : public ForwardedCall {
 public:
  RecordedCall(Recorder& recorder, Route& route, Forward forward)
      : ForwardedCall(route, forward), recorder_(recorder) {}

  template <class E>
  Recorded record(E&& event) {
    return recorder_.record(origin_, std::forward<E>(event));
  }

  RecorderLog log() { return RecorderLog(recorder_, &origin_); }
  const Origin& origin() const { return origin_; }
  Recorder& recorder() const { return recorder_; }

  /// Call while handling std::bad_alloc. Turns the shim off, and finishes the call.
  HIPSENTRY_RARE int finish_unchecked();

 protected:
  ~RecordedCall() = default;

  Recorder& recorder_;
  Origin origin_;
};

/// A call of a GPU runtime's API.
class Call : public RecordedCall {
 public:
  static constexpr int kMissing = kNotSupported;

  using RecordedCall::RecordedCall;
  ~Call() {
    if (work_stream_) observer_->count_submitting(-1);
    in_progress = nullptr;
  }

  /// The calling thread's call, or null. The runtime's own calls of its API inside that pass straight through.
  static inline constinit thread_local Call* in_progress = nullptr;

  /// Records the event, and forwards the call unless it is refused.
  template <class E>
  int submit(E&& event) {
    announce(std::forward<E>(event));
    return complete();
  }

  /// The same, with `perform` in place of the real function.
  template <class E, class Perform>
  int submit(E&& event, Perform perform) {
    announce(std::forward<E>(event));
    return complete(perform);
  }

  /// For a call that is several events: announce each, then complete it.
  template <class E>
  void announce(E&& event) {
    if constexpr (StreamWork<std::decay_t<E>>) {
      if (observer_ != nullptr) begin_work(event.stream, addresses_in(event));
    }
    awaits_return_ = awaits_return(event);
    const Recorded recorded = record(std::forward<E>(event));
    seq_ = recorded.seq;
    refused_ |= recorded.refuse;
  }
  int complete() { return conclude(forward_watched()); }
  template <class Perform>
  int complete(Perform perform) {
    return conclude(watched(perform));
  }

  /// Forwards the call and, if it succeeds, records what `describe` returns.
  template <class Describe>
  int then(Describe describe) {
    const int status = forward_watched();
    if (status == kSuccess) record(describe());
    return conclude(status);
  }

  /// Forwards the call, and records it only if it fails.
  int observe() { return conclude(forward_watched()); }

  /// For a call whose event follows it and carries its own error: records that it has begun, and forwards it.
  int enter() {
    record(Enter{});
    return forward_watched();
  }

  /// Runs `perform`, which stands for the real function, where the watchdog can see it; unless the call is refused.
  template <class Perform>
  int watched(Perform perform) {
    if (refused_) return refuse();
    const std::optional<Watchdog::WatchedCall> watch = start_watch();
    return *(result_ = perform());
  }

  /// Call before forwarding. A handle that has been destroyed is an error, and the runtime may crash on it.
  void check_handle(HandleKind kind, const void* handle, bool destroys = false);
  /// For a handle that the call has given out, if no other event says so.
  void note_new_handle(HandleKind kind, const void* handle);

  /// The stream that a handle means in this call, which it also checks. Without a handle, the call's default stream.
  Handle stream(const void* handle = nullptr);
  bool is_capturing(Handle stream);

  bool has_stale_handle() const { return has_stale_handle_; }
  bool was_refused() const { return refused_; }
  uint64_t seq() const { return seq_; }
  int32_t device() const { return origin_.caller.device; }
  const GpuRuntime& gpu() const { return *gpu_; }

  /// A thread's device is asked of the runtime once, and again only after `forget_device`.
  void remember_device(int32_t device) const;
  static void forget_device();

 protected:
  void begin(Hook& hook, const GpuRuntime& gpu, uint32_t runtime_index, WorkObserver* observer);

 private:
  std::optional<Watchdog::WatchedCall> start_watch();
  int forward_watched();
  HIPSENTRY_RARE void begin_work(Handle stream, const std::vector<Address>& named);
  bool is_destroyed(HandleKind kind, const void* handle);
  int refuse() { return *(result_ = gpu_->refuse()); }
  int conclude(int status);
  HIPSENTRY_RARE void record_return(int status);

  const GpuRuntime* gpu_ = nullptr;
  WorkObserver* observer_ = nullptr;
  std::optional<Handle> work_stream_;  ///< Of the work that the observer has been told of.
  uint64_t seq_ = 0;
  bool per_thread_stream_ = false;
  bool awaits_return_ = false;
  bool refused_ = false;
  bool has_stale_handle_ = false;
};

}  // namespace hipsentry
