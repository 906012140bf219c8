// Streams, events, waits and callbacks.
#include "shim/hip/runtime.h"
#include "shim/hip/stream_calls.h"
#include "shim/policy/oom_retry.h"
#include "shim/policy/pool_hold.h"

namespace hipsentry {

HIP_HOOK(hipStreamCreate, (void** stream)) { return create_stream(call, stream, 0); }
HIP_HOOK(hipExtStreamCreateWithCUMask, (void** stream, uint32_t /*count*/, const void* /*mask*/)) {
  return create_stream(call, stream, 0);
}

HIP_HOOK(hipStreamDestroy, (void* stream)) {
  const auto streams_stay = keep_retries_out();
  return call.submit(StreamDestroy{handle_of(stream)}, [&] {
    return pools_are_in_use() ? destroy_stream_of_held_blocks(call, handle_of(stream)) : call.forward();
  });
}

HIP_HOOK(hipStreamWaitValue64,
         (void* stream, void* /*at*/, uint64_t /*value*/, unsigned /*flags*/, uint64_t /*mask*/)) {
  return wait_for_the_unseen(call, stream);
}
HIPSENTRY_ALIAS(hipStreamWaitValue32, hipStreamWaitValue64)

HIP_HOOK(hipStreamBatchMemOp, (void* stream, unsigned /*count*/, void* /*operations*/, unsigned /*flags*/)) {
  return wait_for_the_unseen(call, stream);
}

HIP_HOOK(hipWaitExternalSemaphoresAsync,
         (const void* /*semaphores*/, const void* /*parameters*/, unsigned /*count*/, void* stream)) {
  return wait_for_the_unseen(call, stream);
}

HIPSENTRY_SAME_CALL(HipCall, hipStreamCreateWithFlags, create_stream)
HIPSENTRY_SAME_CALL(HipCall, hipStreamCreateWithPriority, create_priority_stream)
HIPSENTRY_SAME_CALL(HipCall, hipEventRecordWithFlags, record_event_with_flags)
HIPSENTRY_SAME_CALL(HipCall, hipEventDestroy, destroy_event)
HIPSENTRY_SAME_CALL(HipCall, hipDeviceSynchronize, synchronize_device)
HIPSENTRY_SAME_CALL(HipCall, hipEventSynchronize, synchronize_event)
HIPSENTRY_SAME_CALL(HipCall, hipEventQuery, query_event)
HIPSENTRY_SAME_CALL(HipCall, hipEventElapsedTime, time_events)
HIPSENTRY_SAME_TWINS(HipCall, hipEventRecord, _spt, record_event)
HIPSENTRY_SAME_TWINS(HipCall, hipStreamWaitEvent, _spt, wait_for_event)
HIPSENTRY_SAME_TWINS(HipCall, hipStreamSynchronize, _spt, synchronize_stream)
HIPSENTRY_SAME_TWINS(HipCall, hipStreamQuery, _spt, query_stream)
HIPSENTRY_SAME_TWINS(HipCall, hipStreamAddCallback, _spt, add_callback)
HIPSENTRY_SAME_TWINS(HipCall, hipLaunchHostFunc, _spt, launch_host_function)

}  // namespace hipsentry
