// Streams, events, waits and captures, and the stream-race that follows from them.
#include "tracer/checks/facts.h"

namespace hipsentry {
namespace {

/// The surest one. Without a stream, any use that the host has not waited for counts.
const Use* unordered_use(Model& model, const Block& block, const Stream* stream) {
  const Use* surest = nullptr;
  for (const Use& use : block.uses) {
    const Point point{use.stream, use.site.seq};
    if (stream != nullptr ? model.streams.is_ordered(point, *stream) : model.streams.is_settled(point)) continue;
    if (!use.suspect) return &use;
    if (surest == nullptr || use.likely) surest = &use;
  }
  if (surest == nullptr || surest->likely) return surest;
  if (model.blocks.knows(block.range.address - 1)) ++model.summary.doubtful_ends;
  return nullptr;
}

/// `stream` is the one that releases the block, or null for the host.
void check_release(const Context& context, const Block& block, const Stream* stream) {
  const Use* use = unordered_use(context.model, block, stream);
  if (use == nullptr) return;
  const Uncertainty uncertainty = use->suspect ? Uncertainty::kStructWord : Uncertainty::kNone;
  Finding* finding = context.raise(Kind::kStreamRace, uncertainty);
  if (finding == nullptr) return;
  point_at(*finding, block.range.address, block);
  finding->use = use->site.stack;
  finding->free = context.site.stack;
  context.describe(*finding,
                   {ReleaseInUse{*use, stream != nullptr ? std::optional(stream->id) : std::nullopt, uncertainty}});
}

}  // namespace

void check_uses_ordered(const Context& context, const Block& block, const Stream& stream) {
  check_release(context, block, &stream);
}

void check_uses_finished(const Context& context, const Block& block) { check_release(context, block, nullptr); }

void check_allocation_ordered(const Context& context, const Block& block, const Stream& stream,
                              Uncertainty uncertainty) {
  static const Name on_two_streams("a pool block on two streams");
  if (block.stream != stream.id) context.model.summary.note_function(on_two_streams);
  if (context.model.streams.is_ordered({block.stream, block.alloc.seq}, stream)) return;
  if (Finding* finding = context.raise(Kind::kStreamRace, uncertainty)) {
    point_at(*finding, block.range.address, block);
    context.describe(*finding, {UseBeforeAllocation{stream.id, block.alloc.api, block.stream, uncertainty}});
  }
}

void apply(const Context& context, const Callback& callback) {
  Stream& stream = context.enqueue(callback.stream);
  if (stream.capture != 0) return capture(context, stream, {.order = NodeOrder{NodeOrder::Action::kCallHost}});
  context.model.streams.note_work(stream, context.site);
  context.model.streams.add_callback(stream);
}

void apply(const Context& context, const CallbackRun& run) { context.model.streams.finish_callback(run.call); }

void apply(const Context& context, const StreamCreate& create) {
  context.model.streams.create(context.caller, create.stream, create.nonblocking, context.site.seq);
  context.model.destroyed.reuse(HandleKind::kStream, create.stream);
}

// HIP waits for a stream's work before it destroys the stream. The handle may be reused before the call returns.
void apply(const Context& context, const StreamDestroy& destroy) {
  context.model.streams.destroy(destroy.stream);
  context.model.destroyed.add({HandleKind::kStream, destroy.stream, context.site});
  end_orphaned_captures(context.model);
}

void end_orphaned_captures(Model& model) {
  for (auto next = model.graphs.captures.begin(); next != model.graphs.captures.end();) {
    const uint64_t capture = next++->first;
    const auto takes_part = [&](const auto& entry) { return entry.second.capture == capture; };
    if (std::none_of(model.streams.all().begin(), model.streams.all().end(), takes_part))
      model.graphs.end_capture(capture, std::nullopt);
  }
}

void apply(const Context& context, const EventRecord& record) {
  const Stream& stream = context.enqueue(record.stream);
  if (stream.capture != 0 && record.external)
    return capture(context, stream, {.order = NodeOrder{NodeOrder::Action::kRecord, record.handle}});
  context.model.streams.record_event(record.handle, stream);
}

void apply(const Context& context, const EventDestroy& destroy) {
  context.model.streams.destroy_event(destroy.handle);
  context.model.destroyed.add({HandleKind::kEvent, destroy.handle, context.site});
}

void apply(const Context& context, const StreamWait& wait) {
  Streams& streams = context.model.streams;
  Stream& stream = context.enqueue(wait.stream);
  const Marker* event = wait.handle ? streams.event(*wait.handle) : nullptr;
  if (event != nullptr && context.model.graphs.captures.contains(event->capture)) {
    if (stream.capture == 0) stream.capture = event->capture;
  } else if (stream.capture != 0) {
    capture(context, stream, {.order = NodeOrder{NodeOrder::Action::kWait, wait.handle}});
  } else {
    wait_on_stream(streams, stream, wait.handle);
  }
}

void wait_on_stream(Streams& streams, Stream& stream, std::optional<Handle> event) {
  if (!event) return streams.wait_for_everything(stream);
  if (const Marker* marker = streams.event(*event)) streams.wait_for(stream, marker->clock);
}

void apply(const Context& context, const Sync& sync) {
  context.call.waits_for = sync.scope;
  context.call.handle = sync.scope == Scope::kStream ? context.enqueue(sync.handle).id : sync.handle;
  if (sync.polled) finish_wait(context, context.call);
}

void finish_wait(const Context& context, const OpenCall& call) {
  Streams& streams = context.model.streams;
  if (call.waits_for == Scope::kDevice) {
    streams.finish_device(call.caller.device, call.caller.runtime, call.site.seq);
  } else if (call.waits_for == Scope::kEvent) {
    streams.finish_event(call.handle, call.site.seq);
  } else if (const Stream* stream = call.waits_for ? streams.find(call.handle) : nullptr) {
    streams.finish_stream(*stream, call.site.seq);
  }
}

void apply(const Context& context, const CaptureBegin& begin) {
  context.model.streams.get(context.caller, begin.stream, context.site.seq).capture = context.site.seq;
  context.model.graphs.captures[context.site.seq] = {.begin = context.site};
}

void apply(const Context& context, const CaptureEnd& end) {
  if (end.graph) context.model.destroyed.reuse(HandleKind::kGraph, *end.graph);
  const uint64_t begin = context.model.streams.get(context.caller, end.stream, context.site.seq).capture;
  if (begin == 0) return;
  context.model.streams.end_capture(begin);
  context.model.graphs.end_capture(begin, end.graph);
}

}  // namespace hipsentry
