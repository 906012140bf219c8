// The calls on streams, events and whole graphs whose parameters HIP and the CUDA driver have in common.
#pragma once

#include "shim/hooks/calls.h"
#include "shim/hooks/stream_callback.h"
#include "shim/rocm/hip_abi.h"

namespace hipsentry {

inline int create_stream(Call& call, void** stream, unsigned flags) {
  return call.then([&] { return StreamCreate{handle_of(*stream), (flags & hip::kStreamNonBlocking) != 0}; });
}

inline int create_priority_stream(Call& call, void** stream, unsigned flags, int /*priority*/) {
  return create_stream(call, stream, flags);
}

/// `perform` calls the real function.
template <class Perform>
int destroy_stream(ApiCall& call, void* stream, Perform perform) {
  call.check_handle(HandleKind::kStream, stream, true);
  if (call.has_stale_handle()) return call.observe();
  if (stream != nullptr && !call.is_capturing(handle_of(stream)))
    call.memory().fences.before_destroying(handle_of(stream));
  // Once this is recorded, the fences no longer know the stream.
  {
    const auto streams_stay = call.memory().fences.keep_out();
    call.announce(StreamDestroy{handle_of(stream)});
  }
  return call.complete(perform);
}

/// For a call that only asks about a stream. Failure is an answer, so it is not recorded.
inline int ask_about_stream(Call& call, void* stream, void* /*answer*/) {
  call.stream(stream);
  return call.has_stale_handle() ? call.observe() : call.forward();
}

inline int create_event(Call& call, void** event, unsigned /*flags*/) {
  const int status = call.observe();
  if (status == kSuccess) call.note_new_handle(HandleKind::kEvent, *event);
  return status;
}

inline int record_event_with_flags(Call& call, void* event, void* stream, unsigned flags) {
  constexpr unsigned kExternal = 1;
  call.check_handle(HandleKind::kEvent, event);
  const EventRecord record{handle_of(event), call.stream(stream), (flags & kExternal) != 0};
  return call.then([&] { return record; });
}

inline int record_event(Call& call, void* event, void* stream) {
  return record_event_with_flags(call, event, stream, 0);
}

inline int destroy_event(Call& call, void* event) {
  call.check_handle(HandleKind::kEvent, event, true);
  return call.submit(EventDestroy{handle_of(event)});
}

inline int wait_for_event(Call& call, void* stream, void* event, unsigned /*flags*/) {
  call.check_handle(HandleKind::kEvent, event);
  const StreamWait wait{call.stream(stream), handle_of(event)};
  return call.then([&] { return wait; });
}

inline int wait_for_the_unseen(Call& call, const void* stream) {
  const StreamWait wait{.stream = call.stream(stream)};
  return call.then([&] { return wait; });
}

inline int synchronize_device(Call& call) { return call.submit(Sync{Scope::kDevice}); }
inline int synchronize_stream(Call& call, void* stream) {
  return call.submit(Sync{Scope::kStream, call.stream(stream)});
}

inline int synchronize_event(Call& call, void* event) {
  call.check_handle(HandleKind::kEvent, event);
  return call.submit(Sync{Scope::kEvent, handle_of(event)});
}

inline int query_stream(Call& call, void* stream) {
  const Sync sync{Scope::kStream, call.stream(stream), true};
  return call.then([&] { return sync; });
}

inline int query_event(Call& call, void* event) {
  call.check_handle(HandleKind::kEvent, event);
  return call.then([&] { return Sync{Scope::kEvent, handle_of(event), true}; });
}

/// It succeeds only once the later event has happened.
inline int time_events(Call& call, float* /*milliseconds*/, void* start, void* stop) {
  call.check_handle(HandleKind::kEvent, start);
  return query_event(call, stop);
}

inline int add_callback(Call& call, void* stream, void (*function)(void*, int, void*), void* data, unsigned flags) {
  return WrappedCallback<void*, int>::submit(call, stream, function, data, flags);
}

inline int launch_host_function(Call& call, void* stream, void (*function)(void*), void* data) {
  return WrappedCallback<>::submit(call, stream, function, data);
}

inline int begin_capture(ApiCall& call, void* stream, int /*mode*/) {
  const CaptureBegin begin{call.stream(stream)};
  call.memory().slots.before_capture(call.log());
  const auto streams_stay = call.memory().fences.keep_out();
  return call.then([&] { return begin; });
}

inline int end_capture(Call& call, void* stream, void** graph) {
  call.stream(stream);
  const int status = call.observe();
  // A broken capture ends too, but not one that the call was refused for.
  if (status != kInvalidValue && status != kCaptureWrongThread) {
    const bool made = status == kSuccess && graph != nullptr;
    call.record(CaptureEnd{call.stream(stream), made ? std::optional(handle_of(*graph)) : std::nullopt});
  }
  return status;
}

/// For a graph that is not an executable one.
inline void check_graph(Call& call, const void* graph, bool destroys = false) {
  if (call.gpu().shows_every_graph()) call.check_handle(HandleKind::kGraph, graph, destroys);
}

inline int instantiate(Call& call, void** executable, void* graph, uint64_t /*flags_or_parameters*/) {
  check_graph(call, graph);
  return call.then([&] {
    return GraphCopy{.from = handle_of(graph), .to = handle_of(*executable), .executable = true, .same_nodes = true};
  });
}

inline int update_executable(Call& call, void* executable, void* graph, void* /*result*/) {
  call.check_handle(HandleKind::kGraph, executable);
  check_graph(call, graph);
  return call.then(
      [&] { return GraphCopy{.from = handle_of(graph), .to = handle_of(executable), .executable = true}; });
}

inline int clone_graph(Call& call, void** clone, void* graph) {
  check_graph(call, graph);
  return call.then([&] { return GraphCopy{.from = handle_of(graph), .to = handle_of(*clone)}; });
}

inline int enable_node(Call& call, void* executable, void* node, unsigned enabled) {
  call.check_handle(HandleKind::kGraph, executable);
  return call.then([&] { return GraphNodeEnable{handle_of(executable), handle_of(node), enabled != 0}; });
}

inline int destroy_graph(Call& call, void* graph) {
  check_graph(call, graph, true);
  return call.submit(GraphDestroy{handle_of(graph)});
}

inline int destroy_executable(Call& call, void* executable) {
  call.check_handle(HandleKind::kGraph, executable, true);
  return call.submit(GraphDestroy{handle_of(executable)});
}

inline int launch_graph(Call& call, void* executable, void* stream) {
  call.check_handle(HandleKind::kGraph, executable);
  return call.submit(GraphLaunch{handle_of(executable), call.stream(stream)});
}

inline int change_context(Call& call, void* /*context*/) {
  const int status = call.observe();
  Call::forget_device();
  return status;
}

}  // namespace hipsentry
