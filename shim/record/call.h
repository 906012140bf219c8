// One call through a hook. A hook's body says which event the call is; this does the rest.
#pragma once

#include "shim/interpose/hook.h"
#include "shim/interpose/loaded_object.h"
#include "shim/record/recorder.h"

namespace hipsentry {

constexpr int kNotSupported = 801;

/// A loaded copy of a GPU API.
class Runtime {
 public:
  Runtime(uint32_t index, const LoadedObject& library) : index_(index), library_(library) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  uint32_t index() const { return index_; }
  const LoadedObject& library() const { return library_; }

  /// Calls the runtime directly, past every hook. The arguments must have the parameters' types. Up to ROCm 6.4 any
  /// call sets the last error, so make these before the program's own call.
  template <class... Args>
  int invoke(const char* name, Args... args) const {
    void* function = library_.symbol(name);
    return function != nullptr ? reinterpret_cast<int (*)(Args...)>(function)(args...) : kNotSupported;
  }

  /// The calling thread's device. It is asked of the runtime again only after `forget_device`.
  int32_t current_device();
  static void forget_device() { this_thread().device_of = nullptr; }
  void remember_device(int32_t device) const;

  /// Leaves the thread's last error alone.
  virtual Error describe(int status) const = 0;

  /// Fails a call that is not forwarded: returns "invalid value", and makes that the thread's last error.
  virtual int refuse() const = 0;

  /// Whether a call whose default stream is the thread's own still means the null stream by the legacy handle.
  virtual bool honours_legacy_stream() const { return false; }

 protected:
  static Error error_named(int status, const char* name);

 private:
  virtual int32_t ask_device() const = 0;

  uint32_t index_;
  LoadedObject library_;
};

/// A call of any layer. The real function is called exactly once, unless the call is refused or a policy replaces it.
class BasicCall {
 public:
  BasicCall(Hook& hook, Route& route, Forward forward)
      : route_(route), forward_(forward), origin_{.api = hook.name()} {}
  BasicCall(const BasicCall&) = delete;
  BasicCall& operator=(const BasicCall&) = delete;

  int forward() { return forwarding(forward_); }
  const void* function() const { return route_.function; }

  /// Calls the real function with other arguments, which must have its parameters' types.
  template <class... Args>
  int forward_with(Args... args) {
    return forwarding([&] { return reinterpret_cast<int (*)(Args...)>(route_.function.load())(args...); });
  }

  /// Does nothing in a process that is not being recorded.
  Recorded record(Event&& event);
  template <Frequent E>
  Recorded record(E&& event) {
    Recorder* recorder = Recorder::attached();
    return likely(recorder != nullptr) ? recorder->record(origin_, std::forward<E>(event)) : Recorded{};
  }

  void record_for_device(int32_t device, Event&& event);

  /// Call while handling std::bad_alloc. Turns the shim off, and finishes the call.
  [[gnu::cold, gnu::noinline]] int give_up();

 protected:
  ~BasicCall() = default;

  template <class Function>
  int forwarding(Function function) {
    in_real_function_ = true;
    const int status = function();
    in_real_function_ = false;
    result_ = status;
    return status;
  }

  Route& route_;
  Forward forward_;
  Origin origin_;

 private:
  bool in_real_function_ = false;
  std::optional<int> result_;
};

/// A call of a layer above or below the GPU API, which is recorded even inside an API call.
class LayerCall : public BasicCall {
 public:
  static constexpr int kMissing = 0x1000;
  static bool is_wanted() { return this_thread().fork_shields == 0; }

  LayerCall(Hook& hook, Route& route, Forward forward);

  void set_device(int32_t device) { origin_.caller.device = device; }
  /// For an event whose stack would tell nothing.
  void omit_stack() { origin_.stack = StackId{}; }
};

/// A call of the GPU API itself. Its status codes are HIP's, which for those named here are CUDA's too.
class Call : public BasicCall {
 public:
  static constexpr int kSuccess = 0;
  static constexpr int kInvalidValue = 1;
  static constexpr int kOutOfMemory = 2;
  static constexpr int kNotReady = 600;
  static constexpr int kMissing = kNotSupported;
  static bool is_wanted() {
    return likely(this_thread().call == nullptr) && likely(this_thread().fork_shields == 0) &&
           likely(Recorder::attach() != nullptr);
  }

  Call(Hook& hook, Route& route, Forward forward, Runtime& (*runtime_of)(const void* function));
  ~Call();

  /// Records the event, and forwards the call unless it is refused.
  template <class E>
  int submit(E&& event) {
    return submit(std::forward<E>(event), forward_);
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
    awaits_return_ = awaits_return(event);
    const Recorded recorded = record(std::forward<E>(event));
    seq_ = recorded.seq;
    refused_ |= recorded.refuse;
  }
  int complete() { return complete(forward_); }
  template <class Perform>
  int complete(Perform perform) {
    return conclude(likely(!refused_) ? watched(perform) : runtime_.refuse());
  }

  /// Forwards the call and, if it succeeds, records what `describe` returns.
  template <class Describe>
  int then(Describe describe) {
    const int status = watched(forward_);
    if (status == kSuccess) record(describe());
    return conclude(status);
  }

  /// Forwards the call, and records it only if it fails.
  int observe() { return conclude(watched(forward_)); }

  /// For a call whose event follows it and carries its own error: records that it has begun, and performs it.
  template <class Perform>
  int enter(Perform perform) {
    record(Enter{});
    return watched(perform);
  }
  int enter() { return enter(forward_); }

  std::optional<Error> error_of(int status) const;

  /// The stream that a handle means in this call. Without a handle, the call's default stream.
  Handle stream(const void* handle = nullptr) const;
  bool is_capturing(Handle stream) const;
  static bool any_capture();

  uint64_t seq() const { return seq_; }
  int32_t device() const { return origin_.caller.device; }
  const Origin& origin() const { return origin_; }
  Runtime& runtime() const { return runtime_; }
  static const Options& options();

 private:
  int watched(Forward perform);
  template <class Perform>
  int watched(Perform perform) {
    return watched(Forward(&perform));
  }
  int conclude(int status);
  [[gnu::noinline]] void record_return(int status);

  Runtime& runtime_;
  bool per_thread_stream_;
  uint64_t seq_ = 0;
  bool awaits_return_ = false;
  bool refused_ = false;
};

/// A way to record from outside any call, such as a callback.
void record_alone(Name api, Event&& event, bool with_stack);

}  // namespace hipsentry
