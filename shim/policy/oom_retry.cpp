#include "shim/policy/oom_retry.h"

#include <map>

namespace hipsentry {
namespace {

struct StreamsToNudge {
  bool anything_held = false;
  std::map<StreamId, int32_t> devices;
};

StreamsToNudge streams_to_nudge(Model& model, const Caller& caller) {
  StreamsToNudge found;
  for (const FreedBlock& freed : model.blocks.history()) {
    if (freed.keeper != Keeper::kRuntime || freed.block.kind == MemoryKind::kPool) continue;
    found.anything_held = true;
    for (const Use& use : freed.block.uses) {
      const Stream* stream = model.streams.find(use.stream);
      if (stream == nullptr || stream->capture != 0 || stream->runtime != caller.runtime) continue;
      const Handle handle = Streams::handle_of(use.stream);
      // Another thread's default stream has no handle here, and the null stream would join any capture.
      const bool reachable = Streams::id_of({caller.tid, stream->device, caller.runtime}, handle) == use.stream;
      if (reachable && (handle != kNullStream || model.graphs.captures.empty()))
        found.devices[use.stream] = stream->device;
    }
  }
  return found;
}

}  // namespace

std::unique_lock<std::timed_mutex> keep_retries_out() {
  if (Call::options().oom_retry.count() == 0) return {};
  // This lock is held across calls of the runtime, so no wait for it may be endless.
  return {immortal<std::timed_mutex>(), std::chrono::seconds(1)};
}

bool nudge_streams(const HipCall& call) {
  Recorder* recorder = Recorder::attached();
  const auto streams_stay = keep_retries_out();
  if (recorder == nullptr || !streams_stay) return recorder != nullptr;
  const StreamsToNudge streams =
      recorder->inspect([&](Model& model) { return streams_to_nudge(model, call.origin().caller); });
  for (const auto& [stream, device] : streams.devices) {
    const OnDevice on_device(call, device);
    void* event = nullptr;
    if (call.runtime().invoke("hipEventCreateWithFlags", &event, hip::kEventDisableTiming) != Call::kSuccess) continue;
    call.runtime().invoke("hipEventRecord", event, Streams::handle_of(stream));
    call.runtime().invoke("hipEventDestroy", event);
  }
  return streams.anything_held;
}

}  // namespace hipsentry
