#include "shim/record/call.h"

namespace hipsentry {
namespace {

struct KnownDevice {
  const GpuRuntime* runtime = nullptr;
  int32_t device = 0;
};
constinit thread_local KnownDevice known_device;

}  // namespace

int RecordedCall::finish_unchecked() {
  rethrow_if_not_ours();
  recorder_.run_out_of_memory();
  return finish();
}

void Call::begin(Hook& hook, const GpuRuntime& gpu, uint32_t runtime_index, WorkObserver* observer) {
  in_progress = this;
  gpu_ = &gpu;
  observer_ = observer;
  per_thread_stream_ = hook.per_thread_stream;
  if (known_device.runtime != gpu_) remember_device(gpu.current_device());
  origin_.api = hook.name();
  origin_.caller = {thread_id(), known_device.device, runtime_index};
}

void Call::remember_device(int32_t device) const { known_device = {gpu_, device}; }

void Call::forget_device() { known_device = {}; }

std::optional<Watchdog::WatchedCall> Call::start_watch() {
  Watchdog* watchdog = recorder_.watchdog();
  if (watchdog == nullptr || !recorder_.is_recording()) return std::nullopt;
  if (!origin_.stack) recorder_.capture_stack(origin_);
  return std::optional<Watchdog::WatchedCall>(std::in_place, *watchdog, origin_);
}

int Call::forward_watched() {
  return watched([this] { return forward(); });
}

void Call::begin_work(Handle stream, const std::vector<Address>& named) {
  if (has_stale_handle_) return;
  if (!work_stream_) observer_->count_submitting(1);
  work_stream_ = stream;
  observer_->before_work(log(), stream, named);
}

int Call::conclude(int status) {
  if (work_stream_ && status == kSuccess) observer_->after_work(log(), *work_stream_, seq_);
  if (awaits_return_ || (status != kSuccess && status != kNotReady)) record_return(status);
  return status;
}

void Call::record_return(int status) {
  Return result{.call = seq_, .error = gpu_->error_of(status)};
  if (refused_) result.error->cause = Cause::kRefused;
  record(result);
}

bool Call::is_destroyed(HandleKind kind, const void* handle) {
  return recorder_.has_seen_destroyed(kind) &&
         log().ask(false, [&](const Model& model) { return model.destroyed.find(kind, handle_of(handle)) != nullptr; });
}

void Call::check_handle(HandleKind kind, const void* handle, bool destroys) {
  if (handle_of(handle) <= kPerThreadStream || result_ || has_stale_handle_ || !is_destroyed(kind, handle)) return;
  has_stale_handle_ = true;
  announce(StaleHandle{kind, handle_of(handle), destroys});
}

void Call::note_new_handle(HandleKind kind, const void* handle) {
  if (is_destroyed(kind, handle)) record(HandleReuse{kind, handle_of(handle)});
}

Handle Call::stream(const void* handle) {
  constexpr Handle kLegacyStream{1};
  const Handle stream = handle_of(handle);
  if (stream != kNullStream && stream != kLegacyStream) {
    if (recorder_.has_seen_destroyed(HandleKind::kStream)) check_handle(HandleKind::kStream, handle);
    return stream;
  }
  if (!per_thread_stream_) return kNullStream;
  return stream == kNullStream || !gpu_->honours_legacy_stream() ? kPerThreadStream : kNullStream;
}

bool Call::is_capturing(Handle stream) {
  return log().ask(true, [&](Model& model) {
    const Stream* known = model.streams.find(Streams::id_of(origin_.caller, stream));
    return known != nullptr && known->capture != 0;
  });
}

}  // namespace hipsentry
