// Streams, events, waits and callbacks.
#include "shim/hip/runtime.h"
#include "shim/policy/oom_retry.h"
#include "shim/record/stream_callback.h"

namespace hipsentry {
namespace {

int create_stream(HipCall& call, void* const* stream, unsigned flags) {
  return call.then([&] { return StreamCreate{handle_of(*stream), (flags & hip::kStreamNonBlocking) != 0}; });
}

int wait_for_the_unseen(HipCall& call, const void* stream) {
  return call.then([&] { return StreamWait{.stream = call.stream(stream)}; });
}

}  // namespace

HIP_HOOK(hipStreamCreate, (void** stream)) { return create_stream(call, stream, 0); }
HIP_HOOK(hipStreamCreateWithFlags, (void** stream, unsigned flags)) { return create_stream(call, stream, flags); }
HIP_HOOK(hipStreamCreateWithPriority, (void** stream, unsigned flags, int /*priority*/)) {
  return create_stream(call, stream, flags);
}
HIP_HOOK(hipExtStreamCreateWithCUMask, (void** stream, uint32_t /*count*/, const void* /*mask*/)) {
  return create_stream(call, stream, 0);
}

HIP_HOOK(hipStreamDestroy, (void* stream)) {
  const auto streams_stay = keep_retries_out();
  return call.submit(StreamDestroy{handle_of(stream)});
}

HIP_HOOK_SPT(hipEventRecord, (void* event, void* stream)) {
  return call.then([&] { return EventRecord{handle_of(event), call.stream(stream)}; });
}

HIP_HOOK(hipEventRecordWithFlags, (void* event, void* stream, unsigned /*flags*/)) {
  return body_of_hipEventRecord(call, event, stream);
}

HIP_HOOK(hipEventDestroy, (void* event)) { return call.submit(EventDestroy{handle_of(event)}); }

HIP_HOOK_SPT(hipStreamWaitEvent, (void* stream, void* event, unsigned /*flags*/)) {
  return call.then([&] { return StreamWait{call.stream(stream), handle_of(event)}; });
}

HIP_HOOK(hipStreamWaitValue32,
         (void* stream, void* /*at*/, uint32_t /*value*/, unsigned /*flags*/, uint32_t /*mask*/)) {
  return wait_for_the_unseen(call, stream);
}

HIP_HOOK(hipStreamWaitValue64,
         (void* stream, void* /*at*/, uint64_t /*value*/, unsigned /*flags*/, uint64_t /*mask*/)) {
  return wait_for_the_unseen(call, stream);
}

HIP_HOOK(hipStreamBatchMemOp, (void* stream, unsigned /*count*/, void* /*operations*/, unsigned /*flags*/)) {
  return wait_for_the_unseen(call, stream);
}

HIP_HOOK(hipWaitExternalSemaphoresAsync,
         (const void* /*semaphores*/, const void* /*parameters*/, unsigned /*count*/, void* stream)) {
  return wait_for_the_unseen(call, stream);
}

HIP_HOOK(hipDeviceSynchronize, ()) { return call.submit(Sync{Scope::kDevice}); }
HIP_HOOK_SPT(hipStreamSynchronize, (void* stream)) { return call.submit(Sync{Scope::kStream, call.stream(stream)}); }
HIP_HOOK(hipEventSynchronize, (void* event)) { return call.submit(Sync{Scope::kEvent, handle_of(event)}); }

HIP_HOOK_SPT(hipStreamQuery, (void* stream)) {
  return call.then([&] { return Sync{Scope::kStream, call.stream(stream), true}; });
}

HIP_HOOK(hipEventQuery, (void* event)) {
  return call.then([&] { return Sync{Scope::kEvent, handle_of(event), true}; });
}

// It succeeds only once the later event has happened.
HIP_HOOK(hipEventElapsedTime, (float* /*milliseconds*/, void* /*start*/, void* stop)) {
  return body_of_hipEventQuery(call, stop);
}

HIP_HOOK_SPT(hipStreamAddCallback, (void* stream, void (*function)(void*, int, void*), void* data, unsigned flags)) {
  return WrappedCallback<void*, int>::submit(call, stream, function, data, flags);
}

HIP_HOOK_SPT(hipLaunchHostFunc, (void* stream, void (*function)(void*), void* data)) {
  return WrappedCallback<>::submit(call, stream, function, data);
}

}  // namespace hipsentry
