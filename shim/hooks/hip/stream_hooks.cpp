// Streams, events, waits and callbacks.
#include "shim/hooks/calls.h"
#include "shim/hooks/stream_calls.h"

namespace hipsentry {

HOOK(HipCall, hipStreamCreate, void** stream) { return create_stream(call, stream, 0); }
HOOK(HipCall, hipExtStreamCreateWithCUMask, void** stream, uint32_t /*count*/, const void* /*mask*/) {
  return create_stream(call, stream, 0);
}

HOOK(HipCall, hipStreamDestroy, void* stream) {
  const auto streams_stay = call.memory().retry.keep_out();
  return destroy_stream(call, stream, [&] {
    return call.memory().pools.destroy_stream(handle_of(stream), [&] { return call.forward(); });
  });
}

HOOK(HipCall, hipStreamWaitValue64, void* stream, void* /*at*/, uint64_t /*value*/, unsigned /*flags*/,
     uint64_t /*mask*/) {
  return wait_for_the_unseen(call, stream);
}
HOOK_AS(HipCall, hipStreamWaitValue32, on_hipStreamWaitValue64)

HOOK(HipCall, hipStreamBatchMemOp, void* stream, unsigned /*count*/, void* /*operations*/, unsigned /*flags*/) {
  return wait_for_the_unseen(call, stream);
}

HOOK(HipCall, hipWaitExternalSemaphoresAsync, const void* /*semaphores*/, const void* /*parameters*/,
     unsigned /*count*/, void* stream) {
  return wait_for_the_unseen(call, stream);
}

HOOK_AS(HipCall, hipStreamCreateWithFlags, create_stream)
HOOK_AS(HipCall, hipStreamCreateWithPriority, create_priority_stream)
HOOK(HipCall, hipEventCreate, void** event) { return create_event(call, event, 0); }
HOOK(HipCall, hipIpcOpenEventHandle, void** event, hip::IpcHandle /*handle*/) { return create_event(call, event, 0); }

HOOK_AS(HipCall, hipEventCreateWithFlags, create_event)
HOOK_PAIR_AS(HipCall, hipStreamGetFlags, _spt, ask_about_stream)
HOOK_PAIR_AS(HipCall, hipStreamGetPriority, _spt, ask_about_stream)
HOOK_PAIR_AS(HipCall, hipStreamIsCapturing, _spt, ask_about_stream)
HOOK_AS(HipCall, hipEventRecordWithFlags, record_event_with_flags)
HOOK_AS(HipCall, hipEventDestroy, destroy_event)
HOOK_AS(HipCall, hipDeviceSynchronize, synchronize_device)
HOOK_AS(HipCall, hipEventSynchronize, synchronize_event)
HOOK_AS(HipCall, hipEventQuery, query_event)
HOOK_AS(HipCall, hipEventElapsedTime, time_events)
HOOK_PAIR_AS(HipCall, hipEventRecord, _spt, record_event)
HOOK_PAIR_AS(HipCall, hipStreamWaitEvent, _spt, wait_for_event)
HOOK_PAIR_AS(HipCall, hipStreamSynchronize, _spt, synchronize_stream)
HOOK_PAIR_AS(HipCall, hipStreamQuery, _spt, query_stream)
HOOK_PAIR_AS(HipCall, hipStreamAddCallback, _spt, add_callback)
HOOK_PAIR_AS(HipCall, hipLaunchHostFunc, _spt, launch_host_function)

}  // namespace hipsentry
