// The calls on streams, events and whole graphs whose parameters HIP and the CUDA driver have in common.
#pragma once

#include "shim/hip/abi.h"
#include "shim/record/stream_callback.h"

namespace hipsentry {

inline int create_stream(Call& call, void** stream, unsigned flags) {
  return call.then([&] { return StreamCreate{handle_of(*stream), (flags & hip::kStreamNonBlocking) != 0}; });
}

inline int create_priority_stream(Call& call, void** stream, unsigned flags, int /*priority*/) {
  return create_stream(call, stream, flags);
}

inline int record_event(Call& call, void* event, void* stream) {
  return call.then([&] { return EventRecord{handle_of(event), call.stream(stream)}; });
}

inline int record_event_with_flags(Call& call, void* event, void* stream, unsigned /*flags*/) {
  return record_event(call, event, stream);
}

inline int destroy_event(Call& call, void* event) { return call.submit(EventDestroy{handle_of(event)}); }

inline int wait_for_event(Call& call, void* stream, void* event, unsigned /*flags*/) {
  return call.then([&] { return StreamWait{call.stream(stream), handle_of(event)}; });
}

inline int wait_for_the_unseen(Call& call, const void* stream) {
  return call.then([&] { return StreamWait{.stream = call.stream(stream)}; });
}

inline int synchronize_device(Call& call) { return call.submit(Sync{Scope::kDevice}); }
inline int synchronize_stream(Call& call, void* stream) {
  return call.submit(Sync{Scope::kStream, call.stream(stream)});
}
inline int synchronize_event(Call& call, void* event) { return call.submit(Sync{Scope::kEvent, handle_of(event)}); }

inline int query_stream(Call& call, void* stream) {
  return call.then([&] { return Sync{Scope::kStream, call.stream(stream), true}; });
}

inline int query_event(Call& call, void* event) {
  return call.then([&] { return Sync{Scope::kEvent, handle_of(event), true}; });
}

/// It succeeds only once the later event has happened.
inline int time_events(Call& call, float* /*milliseconds*/, void* /*start*/, void* stop) {
  return query_event(call, stop);
}

inline int add_callback(Call& call, void* stream, void (*function)(void*, int, void*), void* data, unsigned flags) {
  return WrappedCallback<void*, int>::submit(call, stream, function, data, flags);
}

inline int launch_host_function(Call& call, void* stream, void (*function)(void*), void* data) {
  return WrappedCallback<>::submit(call, stream, function, data);
}

inline int begin_capture(Call& call, void* stream, int /*mode*/) {
  return call.then([&] { return CaptureBegin{call.stream(stream)}; });
}

inline int end_capture(Call& call, void* stream, void** graph) {
  const int status = call.observe();
  // A broken capture ends too, but not one that the call was refused for.
  if (status != Call::kInvalidValue && status != hip::kCaptureWrongThread) {
    const bool made = status == Call::kSuccess && graph != nullptr;
    call.record(CaptureEnd{call.stream(stream), made ? std::optional(handle_of(*graph)) : std::nullopt});
  }
  return status;
}

inline int instantiate(Call& call, void** executable, void* graph, uint64_t /*flags_or_parameters*/) {
  return call.then([&] {
    return GraphCopy{.from = handle_of(graph), .to = handle_of(*executable), .executable = true, .same_nodes = true};
  });
}

inline int update_executable(Call& call, void* executable, void* graph, void* /*result*/) {
  return call.then(
      [&] { return GraphCopy{.from = handle_of(graph), .to = handle_of(executable), .executable = true}; });
}

inline int clone_graph(Call& call, void** clone, void* graph) {
  return call.then([&] { return GraphCopy{.from = handle_of(graph), .to = handle_of(*clone)}; });
}

inline int enable_node(Call& call, void* executable, void* node, unsigned enabled) {
  return call.then([&] { return GraphNodeEnable{handle_of(executable), handle_of(node), enabled != 0}; });
}

inline int destroy_graph(Call& call, void* graph) { return call.submit(GraphDestroy{handle_of(graph)}); }

inline int launch_graph(Call& call, void* executable, void* stream) {
  return call.submit(GraphLaunch{handle_of(executable), call.stream(stream)});
}

inline int change_context(Call& call, void* /*context*/) {
  const int status = call.observe();
  Runtime::forget_device();
  return status;
}

}  // namespace hipsentry
