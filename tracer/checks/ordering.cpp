// Streams, events, waits and captures, and the stream-race that follows from them.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

void relate_missing_wait(Finding& finding, StreamId first, StreamId second) {
  finding.relate("missing-wait", fmt::format("record an event on {} and make {} wait for it, or synchronise the first",
                                             Streams::describe(first), Streams::describe(second)));
}

bool names_range(const NodeWork& work, Range range) {
  const auto inside = [&](const Argument& one) {
    return one.passing() != Passing::kWord && range.contains(one.address);
  };
  return (work.dst && work.dst->range().overlaps(range)) || (work.src && work.src->range().overlaps(range)) ||
         std::any_of(work.args.begin(), work.args.end(), inside);
}

/// A repeated graph launch skips its nodes, so the block's own list may hold an older launch than the latest.
/// Without a stream, any use that the host has not waited for counts.
std::optional<Use> unordered_use(Model& model, const Block& block, const Stream* stream) {
  const auto is_unordered = [&](const Use& use) {
    const Point point{use.stream, use.site.seq};
    return !(stream != nullptr ? model.streams.is_ordered(point, *stream) : model.streams.is_done(point));
  };
  const auto races = [&](const Use& use) { return !use.suspect && is_unordered(use); };
  const Use* use = std::find_if(block.uses.begin(), block.uses.end(), races);
  if (use != block.uses.end()) return *use;
  if (block.uses.empty()) return std::nullopt;
  const Address before = block.range.address - 1;
  if (std::any_of(block.uses.begin(), block.uses.end(), is_unordered) &&
      (model.blocks.live_at(before) != nullptr || model.blocks.freed_at(before) != nullptr))
    ++model.summary.doubtful_ends;
  for (const auto& [handle, graph] : model.graphs.all()) {
    if (!graph.launch || !races(*graph.launch)) continue;
    for (const Node& node : graph.nodes) {
      if (!node.disabled && node.site.seq < graph.launch->site.seq && names_range(node.work, block.range))
        return graph.launch;
    }
  }
  return std::nullopt;
}

Finding* report_release_under_use(const Context& context, const Block& block, const Use& use, std::string_view action) {
  Finding* finding = context.raise(Kind::kStreamRace);
  if (finding == nullptr) return nullptr;
  finding->message =
      fmt::format("{} at {} is {} while {} on {} may still be using it", block_text(block), hex(block.range.address),
                  action, work_text(context.dictionary, use.site, use.kernel), Streams::describe(use.stream));
  point_at(*finding, block.range.address, block);
  finding->use = use.site.stack;
  finding->free = context.site.stack;
  return finding;
}

}  // namespace

void check_uses_ordered(const Context& context, const Block& block, const Stream& stream, std::string_view action) {
  const std::optional<Use> use = unordered_use(context.model, block, &stream);
  if (!use) return;
  const std::string action_on_stream = fmt::format("{} on {}", action, Streams::describe(stream.id));
  if (Finding* finding = report_release_under_use(context, block, *use, action_on_stream))
    relate_missing_wait(*finding, use->stream, stream.id);
}

void check_uses_finished(const Context& context, const Block& block) {
  const std::optional<Use> use = unordered_use(context.model, block, nullptr);
  if (Finding* finding = use ? report_release_under_use(context, block, *use, "freed") : nullptr) {
    finding->relate("missing-wait",
                    fmt::format("on this runtime, {} does not wait for a pool's block; synchronise {} first, or free "
                                "the block on that stream",
                                context.site.api.text(), Streams::describe(use->stream)));
  }
}

[[gnu::noinline]] void check_allocation_ordered(const Context& context, const Block& block, const Stream& stream) {
  if (context.model.streams.is_ordered({block.stream, block.alloc.seq}, stream)) return;
  if (Finding* finding = context.raise(Kind::kStreamRace)) {
    finding->message = fmt::format("{} on {} is not ordered after the {} of {} at {} on {}", context.site.api.text(),
                                   Streams::describe(stream.id), block.alloc.api.text(), block_text(block),
                                   hex(block.range.address), Streams::describe(block.stream));
    point_at(*finding, block.range.address, block);
    relate_missing_wait(*finding, block.stream, stream.id);
  }
}

void apply(const Context& context, const Callback& callback) {
  Stream& stream = context.enqueue(callback.stream);
  if (stream.capture != 0) return;
  Streams::note_work(stream, context.site, {});
  context.model.streams.add_callback(stream);
}

void apply(const Context& context, const CallbackRun& run) { context.model.streams.finish_callback(run.call); }

void apply(const Context& context, const StreamCreate& create) {
  context.model.streams.create(context.caller, create.stream, create.nonblocking, context.site.seq);
}

// HIP waits for a stream's work before it destroys the stream. The handle may be reused before the call returns.
void apply(const Context& context, const StreamDestroy& destroy) {
  context.model.streams.destroy(destroy.stream);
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
  context.model.streams.record_event(record.handle, context.enqueue(record.stream));
}

void apply(const Context& context, const EventDestroy& destroy) { context.model.streams.destroy_event(destroy.handle); }

void apply(const Context& context, const StreamWait& wait) {
  Streams& streams = context.model.streams;
  Stream& stream = context.enqueue(wait.stream);
  if (stream.capture != 0) return;
  if (!wait.handle) return streams.wait_for_everything(stream);
  const Marker* event = streams.event(*wait.handle);
  if (event == nullptr) return;
  if (context.model.graphs.captures.contains(event->capture)) stream.capture = event->capture;
  streams.wait_for(stream, event->clock);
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
  const uint64_t capture = context.model.streams.get(context.caller, end.stream, context.site.seq).capture;
  if (capture == 0) return;
  context.model.streams.end_capture(capture);
  context.model.graphs.end_capture(capture, end.graph);
}

}  // namespace hipsentry
