#include "shim/record/call.h"

#include "shim/hip/abi.h"
#include "shim/record/watchdog.h"

namespace hipsentry {
namespace {

Runtime& runtime_on(Route& route, Runtime& (*runtime_of)(const void* function)) {
  Runtime* runtime = route.runtime.load(std::memory_order_acquire);
  if (runtime == nullptr) route.runtime = runtime = &runtime_of(route.function);
  return *runtime;
}

}  // namespace

int32_t Runtime::current_device() {
  if (this_thread().device_of != this) [[unlikely]]
    remember_device(ask_device());
  return this_thread().device;
}

void Runtime::remember_device(int32_t device) const {
  this_thread().device = device;
  this_thread().device_of = this;
}

Error Runtime::error_named(int status, const char* name) {
  Cause cause = Cause::kOther;
  if (status == Call::kInvalidValue || status == hip::kInvalidDevicePointer) cause = Cause::kInvalidValue;
  if (status == Call::kOutOfMemory) cause = Cause::kOutOfMemory;
  if (status >= hip::kCaptureUnsupported && status <= hip::kCaptureWrongThread) cause = Cause::kBreaksCapture;
  if (status == hip::kCaptureInvalidated) cause = Cause::kCaptureBroken;
  const auto& sticky = hip::kStickyErrors;
  if (status == hip::kLaunchFailure || std::find(sticky.begin(), sticky.end(), status) != sticky.end())
    cause = Cause::kGpuFailed;
  return {status, Name(name != nullptr ? name : "an error"), cause};
}

Recorded BasicCall::record(Event&& event) {
  Recorder* recorder = Recorder::attached();
  return recorder != nullptr ? recorder->record(origin_, std::move(event)) : Recorded{};
}

void BasicCall::record_for_device(int32_t device, Event&& event) {
  const int32_t current = std::exchange(origin_.caller.device, device);
  record(std::move(event));
  origin_.caller.device = current;
}

int BasicCall::give_up() {
  if (in_real_function_) throw;  // The exception is the runtime's own, and the program's to see.
  Recorder::give_up();
  return result_ ? *result_ : forward_();
}

[[gnu::hot]] LayerCall::LayerCall(Hook& hook, Route& route, Forward forward) : BasicCall(hook, route, forward) {
  origin_.caller.tid = thread_id();
  if (const Call* outer = this_thread().call) [[unlikely]] {
    origin_.caller = outer->origin().caller;
    origin_.stack = outer->origin().stack;
  }
}

[[gnu::hot]] Call::Call(Hook& hook, Route& route, Forward forward, Runtime& (*runtime_of)(const void* function))
    : BasicCall(hook, route, forward),
      runtime_(runtime_on(route, runtime_of)),
      per_thread_stream_(hook.per_thread_stream) {
  origin_.caller = {.tid = thread_id(), .runtime = runtime_.index()};
  this_thread().call = this;
  origin_.caller.device = runtime_.current_device();
}

[[gnu::hot]] Call::~Call() { this_thread().call = nullptr; }

[[gnu::hot]] int Call::watched(Forward perform) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr || recorder->options().hang_timeout.count() == 0) return forwarding(perform);
  if (!origin_.stack) [[unlikely]]
    recorder->capture_stack(origin_);
  const WatchedCall watch(origin_);
  return forwarding(perform);
}

[[gnu::hot]] int Call::conclude(int status) {
  if (likely(status == kSuccess) && likely(!awaits_return_)) return status;
  if (awaits_return_ || status != kNotReady) record_return(status);
  return status;
}

void Call::record_return(int status) {
  Return result{.call = seq_, .error = error_of(status)};
  if (refused_) result.error->cause = Cause::kRefused;
  record(result);
}

std::optional<Error> Call::error_of(int status) const {
  return status == kSuccess ? std::nullopt : std::optional(runtime_.describe(status));
}

[[gnu::hot]] Handle Call::stream(const void* handle) const {
  constexpr Handle kLegacyStream{1};
  const Handle stream = handle_of(handle);
  if (stream != kNullStream && stream != kLegacyStream) return stream;
  if (likely(!per_thread_stream_)) return kNullStream;
  return stream == kNullStream || !runtime_.honours_legacy_stream() ? kPerThreadStream : kNullStream;
}

bool Call::is_capturing(Handle stream) const {
  Recorder* recorder = Recorder::attached();
  return recorder == nullptr || recorder->inspect([&](Model& model) {
    const Stream* known = model.streams.find(Streams::id_of(origin_.caller, stream));
    return known != nullptr && known->capture != 0;
  });
}

bool Call::any_capture() {
  Recorder* recorder = Recorder::attached();
  return recorder == nullptr || recorder->inspect([](const Model& model) { return !model.graphs.captures.empty(); });
}

const Options& Call::options() {
  Recorder* recorder = Recorder::attached();
  return recorder != nullptr ? recorder->options() : immortal<Options>();
}

void record_alone(Name api, Event&& event, bool with_stack) {
  Recorder* recorder = Recorder::attached();
  if (recorder == nullptr || this_thread().fork_shields > 0) return;
  Origin origin{.api = api, .caller = {.tid = thread_id()}};
  if (!with_stack) origin.stack = StackId{};
  try {
    recorder->record(origin, std::move(event));
  } catch (const std::bad_alloc&) {
    Recorder::give_up();
  }
}

}  // namespace hipsentry
