// Allocation and release: zero-size-alloc, null-free, double-free and invalid-free.
#include <utility>

#include "tracer/checks/facts.h"
#include "tracer/checks/private_pools.h"

namespace hipsentry {
namespace {

void note_duration(const Context& context, uint64_t size) {
  constexpr int64_t kSlow = 100'000'000;
  constexpr size_t kSlowestKept = 5;
  const auto entered = context.model.open_calls.extract(context.caller.tid);
  if (!entered) return;
  const int64_t duration = context.site.time - entered.mapped().site.time;
  if (duration < kSlow) return;
  auto& slowest = context.model.summary.slow_allocations;
  const auto faster =
      std::find_if(slowest.begin(), slowest.end(), [&](const auto& one) { return one.duration < duration; });
  slowest.insert(faster, {context.site, size, duration});
  if (slowest.size() > kSlowestKept) slowest.pop_back();
}

void report_null_result(const Context& context, const Alloc& alloc) {
  context.model.summary.null_allocation = {context.site, alloc.size};
  if (alloc.size == 0) {
    if (Finding* finding = context.raise(Kind::kZeroSizeAlloc)) {
      context.describe(*finding, {ZeroSizeRequest{alloc.error}});
      finding->alloc = context.site.stack;
    }
  } else if (alloc.error && alloc.error->cause != Cause::kOutOfMemory) {
    report_failure(context, *alloc.error);
  } else {
    report_out_of_memory(context, {.size = alloc.size,
                                   .device = context.caller.device,
                                   .host = alloc.kind == MemoryKind::kHost,
                                   .capacity = alloc.capacity,
                                   .advice = alloc.advice,
                                   .claimed_success = !alloc.error});
  }
}

/// Whether the driver's release of this memory will be seen: it was just allocated, or a pool kept it.
bool is_backed(Model& model, Address address) {
  const Block* region = model.driver.live_at(address);
  const FreedBlock* previous = model.blocks.freed_at(address);
  return (region != nullptr && region->range.address == address) ||
         (previous != nullptr && previous->block.range.address == address && previous->held_by == HeldBy::kRuntime);
}

void retire(const Context& context, const Block& block) {
  Model& model = context.model;
  ++model.epoch;
  model.note_end_of(block);
  if (block.shared) model.summary.freed_after_export += block.range.size;
  model.discharge(block);
  model.tensors.forget(block.range);
  model.blocks.retire(block, context.site, context.caller, block.backed ? HeldBy::kRuntime : HeldBy::kNobody);
}

void free_live_block(const Context& context, const Free& free, const Block& block) {
  if (free.address != block.range.address) {
    if (Finding* finding = context.raise(Kind::kInvalidFree)) {
      point_at(*finding, free.address, block);
      context.describe(*finding, {FreeInsideBlock{}});
    }
  }
  if (free.stream && block.kind == MemoryKind::kPool) {
    const Stream& stream = context.enqueue(*free.stream);
    check_allocation_ordered(context, block, stream);
    check_uses_ordered(context, block, stream);
  } else if (free.pools_skip_wait && block.kind == MemoryKind::kPool) {
    check_uses_finished(context, block);
  } else {
    context.waits_for_device(block.device);
  }
  context.call.effect = PendingEffect::kFree;
  context.call.valid = block.kind == MemoryKind::kDevice && !free.stream && context.site.api == Name("hipFree");
  retire(context, block);
}

/// The block or tensor that the event is about, live or freed. A live one has no free.
std::optional<FreedBlock> owner_of_redzone(Model& model, const RedzoneWritten& written) {
  const auto is_it = [&](const Block& block) {
    return block.range.address == written.block && (!written.made || block.alloc.seq == *written.made);
  };
  if (const Block* live = model.blocks.live_at(written.block); live != nullptr && is_it(*live))
    return FreedBlock{*live};
  const auto& history = model.blocks.history();
  const auto freed =
      std::find_if(history.rbegin(), history.rend(), [&](const FreedBlock& one) { return is_it(one.block); });
  if (freed != history.rend()) return *freed;
  if (const std::optional<Block> live = model.tensors.live_at(written.block); live && is_it(*live))
    return FreedBlock{*live};
  for (const FreedBlock& tensor : model.tensors.latest_freed_in({written.block, 1}, SIZE_MAX)) {
    if (is_it(tensor.block)) return tensor;
  }
  return std::nullopt;
}

/// False if the tensor is in none.
HIPSENTRY_RARE bool mark_segments(Model& model, Range tensor) {
  if (model.live_at(tensor.address) == nullptr) return false;
  for (BlockTable* segments : {&model.blocks, &model.mappings}) {
    segments->each_live_in(tensor, [&](Block& segment) {
      if (!std::exchange(segment.has_tensors, true) && is_for_gpu(segment)) model.memory.note_free(segment.range.size);
    });
  }
  return true;
}

}  // namespace

void apply(const Context& context, const Alloc& alloc) {
  Model& model = context.model;
  note_duration(context, alloc.size);
  const Range range{alloc.address, alloc.size};
  if (alloc.kind == MemoryKind::kGlobal || alloc.kind == MemoryKind::kRegistered) {
    if (alloc.error) report_failure(context, *alloc.error);
    if (alloc.error || !is_usable(range)) return;
    model.blocks.reuse(range);
    model.mappings.reuse(range);
    if (alloc.kind == MemoryKind::kRegistered && model.blocks.first_live_in(range) == nullptr) {
      model.blocks.add(context.new_block(range, alloc.kind));
    }
    return;
  }
  if (alloc.error || !is_usable(range)) return report_null_result(context, alloc);

  Block block = context.new_block(range, alloc.kind);
  block.redirected = alloc.redirected;
  block.guarded = alloc.guarded;
  block.for_tensors = alloc.for_tensors;
  block.backed = is_backed(model, alloc.address);
  const bool is_programs =
      alloc.kind == MemoryKind::kDevice || alloc.kind == MemoryKind::kPool || alloc.kind == MemoryKind::kManaged;
  if (is_programs && !alloc.for_tensors) {
    ++model.summary.blocks;
    model.summary.guarded_blocks += alloc.guarded ? 1 : 0;
  }
  if (alloc.stream) {
    const Stream& stream = context.enqueue(*alloc.stream);
    block.stream = stream.id;
    block.device = static_cast<int16_t>(alloc.owner.value_or(stream.device));
    if (stream.capture != 0) block.kind = MemoryKind::kGraph;
  }
  model.make_room(range);
  model.note_start_of(block);
  model.charge(model.blocks.add(std::move(block)));
  note_successful_allocation(context, alloc.size);
}

void apply(const Context& context, const Free& free) {
  Model& model = context.model;
  context.call.range = {free.address, 0};
  if (free.unregister) {
    context.call.effect = PendingEffect::kUnregister;
    context.waits_for_device(context.caller.device);
    return;
  }
  if (free.address.is_null()) {
    if (Finding* finding = context.raise(Kind::kNullFree)) context.describe(*finding, {FreeOfNull{}});
    return;
  }
  // A captured free becomes a node, and a graph's blocks come back at its next launch.
  if (free.stream && model.streams.get(context.caller, *free.stream, context.site.seq).capture != 0) return;
  const Block* block = model.blocks.live_at(free.address);
  if (block != nullptr && block->kind == MemoryKind::kGraph) return;
  if (block != nullptr && block->kind != MemoryKind::kRegistered) return free_live_block(context, free, *block);

  const FreedBlock* freed = model.blocks.freed_at(free.address);
  if (freed == nullptr) {
    // It may come from a call that is not hooked, so the runtime's answer decides.
    context.call.effect = PendingEffect::kUnknownFree;
    return;
  }
  const bool start = freed->block.range.address == free.address;
  if (Finding* finding = context.raise(start ? Kind::kDoubleFree : Kind::kInvalidFree)) {
    point_at(*finding, free.address, *freed);
    context.describe(*finding, {FreeOfFreed{age_of(*freed, context)}});
  }
}

void finish_free(const Context& context, const OpenCall& call, const std::optional<Error>& error) {
  Model& model = context.model;
  const Address address = call.range.address;
  if (call.effect == PendingEffect::kFree && error) {
    if (const Block* block = model.blocks.revive(address, call.site.seq)) {
      model.charge(*block);
      model.note_start_of(*block);
    }
  } else if (call.effect == PendingEffect::kUnregister && !error) {
    const Block* block = model.blocks.live_at(address);
    if (block != nullptr && block->kind == MemoryKind::kRegistered) model.blocks.take(*block);
  } else if (call.effect == PendingEffect::kUnknownFree && error && error->cause == Cause::kInvalidValue) {
    model.summary.flagged_call = call.site.seq;
    if (Finding* finding = context.raise(Kind::kInvalidFree)) {
      finding->address = address;
      context.describe(*finding, {FreeOfUnknown{}});
    }
  }
}

void apply(const Context& context, const HolderChange& change) {
  if (FreedBlock* freed = context.model.blocks.freed_at(change.address)) freed->held_by = change.held_by;
}

void apply(const Context& context, const RedzoneWritten& written) {
  const std::optional<FreedBlock> freed = owner_of_redzone(context.model, written);
  if (!freed) return;
  const Block& block = freed->block;
  if (Finding* finding = context.raise(Kind::kOutOfBounds, ~static_cast<uint64_t>(block.alloc.stack) << 32)) {
    point_at(*finding, written.address, *freed);
    finding->use = {};
    context.describe(*finding, {RedzoneChanged{block.guarded || block.kind == MemoryKind::kTensor}});
  }
}

void apply(const Context& context, const TensorAlloc& alloc) {
  Model& model = context.model;
  const Range range{alloc.address, alloc.size};
  ++model.summary.tensors;
  if (alloc.guarded) ++model.summary.guarded_tensors;
  // A tensor is forgotten along with its segment, so one outside any known segment would never be. Where another has
  // been, there is a segment.
  if (!is_usable(range) || !(model.tensors.knows(alloc.address) || mark_segments(model, range))) return;
  const bool during_capture = !model.graphs.captures.empty();
  if (during_capture) mark_private_pool(model, range);
  model.tensors.add(range, context.site, context.caller, during_capture);
  model.memory.note_allocation(alloc.size);
}

void apply(const Context& context, const TensorFree& free) {
  Model& model = context.model;
  model.memory.before_free(model);
  const TensorTable::Retired tensor = model.tensors.retire(free.address, context.site, context.caller);
  model.memory.note_free(tensor.size);
  if (tensor.in_graph) {
    model.graphs.note_death({tensor.made, context.site});
    ++model.epoch;
  }
}

void apply(const Context& context, const DeviceReset& /*reset*/) {
  Model& model = context.model;
  const Caller& caller = context.caller;
  model.blocks.each_live_in({{}, UINT64_MAX}, [&](const Block& block) {
    const bool of_device = block.kind == MemoryKind::kDevice || block.kind == MemoryKind::kPool;
    if (of_device && block.device == caller.device && block.runtime == caller.runtime) retire(context, block);
  });
  model.streams.destroy_all(caller);
  end_orphaned_captures(model);
}

}  // namespace hipsentry
