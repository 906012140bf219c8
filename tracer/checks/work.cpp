// Fills, copies and kernels: each goes on its stream or into a capture, and has its memory checked.
#include "tracer/checks/accesses.h"
#include "tracer/checks/facts.h"

namespace hipsentry {
namespace {

/// Notes the work as running on its stream or, during a capture, as a node.
template <class MakeWork>
Stream& submit(const Context& context, Handle handle, MakeWork make_work, KernelId kernel = {}, uint32_t blocks = 0) {
  Stream& stream = context.enqueue(handle);
  if (stream.capture == 0) {
    context.model.streams.note_work(stream, context.site, kernel, blocks);
  } else {
    capture(context, stream, make_work());
  }
  return stream;
}

void waits_for_stream(const Context& context, const Stream& stream) {
  if (stream.capture != 0) return;
  context.call.waits_for = Scope::kStream;
  context.call.handle = stream.id;
}

}  // namespace

void apply(const Context& context, const Fill& fill) {
  Stream& stream = submit(context, fill.stream, [&] { return NodeWork{.dst = fill.dst}; });
  if (stream.capture != 0) context.model.summary.note_function(Name("a fill in a capture"));
  WorkCheck work(context, stream, {});
  work.check(fill.dst, std::nullopt);
  context.model.summary.last_work = context.site.seq;
  // A synchronous fill does not wait when it starts at the start of plain device memory.
  const Block* block = context.model.blocks.live_at(fill.dst.address);
  if (block == nullptr || work.saw_host || block->range.address != fill.dst.address) waits_for_stream(context, stream);
  context.call.valid =
      block != nullptr && block->in_device_memory() && block->device == stream.device && !fill.dst.strided;
}

void apply(const Context& context, const Copy& copy) {
  Stream& stream = submit(context, copy.stream, [&] { return NodeWork{.dst = copy.dst, .src = copy.src}; });
  WorkCheck work(context, stream, {});
  work.check(copy.dst, copy.src);
  context.model.summary.last_work = context.site.seq;
  // A copy between device blocks never waits, and one with pageable memory always may.
  if (work.saw_pageable || (!copy.async && (work.saw_host || !copy.dst || !copy.src)))
    waits_for_stream(context, stream);
}

void apply(const Context& context, const Launch& launch) {
  Summary& summary = context.model.summary;
  ++summary.launches;
  summary.opaque_launches += launch.opaque ? 1 : 0;
  const auto as_node = [&] { return NodeWork{.kernel = launch.kernel, .args = launch.args}; };
  Stream& stream =
      submit(context, launch.stream, as_node, launch.kernel, launch.grid[0] * launch.grid[1] * launch.grid[2]);
  WorkCheck(context, stream, launch.kernel, launch.args).check_arguments();
  summary.last_work = summary.last_kernel = context.site.seq;
}

void apply(const Context& context, const Share& share) {
  const FreedBlock* freed = context.model.blocks.freed_at(share.address);
  const std::optional<FreedBlock> tensor = context.model.tensors.freed_at(share.address);
  if (freed == nullptr && tensor) freed = &*tensor;
  Block* segment = context.model.blocks.live_at(share.address);
  if (segment != nullptr) segment->shared = true;
  // A framework shares a segment by its start, whichever tensor is there.
  if (freed == nullptr || (segment != nullptr && segment->range.address == share.address)) return;
  if (Finding* finding = context.raise(Kind::kUseAfterFree)) {
    point_at(*finding, share.address, *freed);
    context.describe(*finding, {UseOfFreed{{Pointer::Role::kShared, share.address}, age_of(*freed, context)}});
  }
}

}  // namespace hipsentry
