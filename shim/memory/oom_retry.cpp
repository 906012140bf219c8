#include "shim/memory/oom_retry.h"

#include <map>
#include <thread>

namespace hipsentry {
namespace {

struct StreamsHoldingMemory {
  bool anything_held = false;
  std::map<StreamId, int32_t> devices;
};

StreamsHoldingMemory streams_holding_memory(Model& model, const Caller& caller) {
  StreamsHoldingMemory found;
  for (const FreedBlock& freed : model.blocks.history()) {
    if (freed.held_by != HeldBy::kRuntime || freed.block.kind == MemoryKind::kPool) continue;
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

std::unique_lock<std::timed_mutex> OomRetry::keep_out() {
  if (!is_on()) return {};
  // This lock is held across calls of the runtime, so no wait for it may be endless. ThreadSanitizer does not
  // see a lock that is taken with a deadline on the steady clock.
  return {streams_, std::chrono::system_clock::now() + std::chrono::seconds(1)};
}

/// Releases the last command of each live, non-capturing stream that used a block which the runtime still holds. False
/// if it holds none.
bool OomRetry::release_last_commands(const EventLog& log) {
  const auto streams_stay = keep_out();
  if (!streams_stay) return true;
  const Caller caller = log.caller();
  const auto streams =
      log.ask(StreamsHoldingMemory{}, [&](Model& model) { return streams_holding_memory(model, caller); });
  for (const auto& [stream, device] : streams.devices) {
    const OnDevice on_device(gpu_, caller.device, device);
    gpu_.release_last_command(Streams::handle_of(stream));
  }
  return streams.anything_held;
}

void OomRetry::repeat(const EventLog& log, const std::function<bool()>& succeeds) {
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  for (auto pause = std::chrono::milliseconds(1);; pause = std::min(2 * pause, std::chrono::milliseconds(50))) {
    const bool anything_held = release_last_commands(log);
    std::this_thread::sleep_for(pause);
    if (succeeds() || !anything_held || std::chrono::steady_clock::now() >= deadline) return;
  }
}

}  // namespace hipsentry
