// Allocation and release: zero-size-alloc, null-free, double-free, invalid-free and leak.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

Block new_block(const Context& context, Range range, MemoryKind kind) {
  return {.range = range,
          .device = static_cast<int16_t>(context.caller.device),
          .runtime = static_cast<uint8_t>(context.caller.runtime),
          .kind = kind,
          .alloc = context.site};
}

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
      finding->message = alloc.error ? fmt::format("a request for 0 bytes failed with {}", alloc.error->name.text())
                                     : "a request for 0 bytes; the pointer that it gives is null";
      finding->alloc = context.site.stack;
    }
  } else if (alloc.error && alloc.error->cause != Cause::kOutOfMemory) {
    report_failure(context, *alloc.error);
  } else {
    const std::string advice =
        alloc.error ? alloc.advice : "the call returned success, but a null pointer. " + alloc.advice;
    report_out_of_memory(context,
                         {alloc.size, context.caller.device, alloc.kind == MemoryKind::kHost, alloc.capacity, advice});
  }
}

/// Whether the driver's release of this memory will be seen: it was just allocated, or a pool kept it.
bool is_backed(Model& model, Address address) {
  const Block* region = model.driver.live_at(address);
  const FreedBlock* previous = model.blocks.freed_at(address);
  return (region != nullptr && region->range.address == address) ||
         (previous != nullptr && previous->block.range.address == address && previous->keeper == Keeper::kRuntime);
}

void retire(const Context& context, const Block& block) {
  Model& model = context.model;
  ++model.epoch;
  model.discharge(block);
  model.tensors.forget(block.range);
  model.blocks.retire(block, context.site, context.caller, block.backed ? Keeper::kRuntime : Keeper::kNobody);
}

void free_live_block(const Context& context, const Free& free, const Block& block) {
  if (free.address != block.range.address) {
    if (Finding* finding = context.raise(Kind::kInvalidFree)) {
      finding->message = fmt::format("{} is {}, not its start; ROCm up to 6.4 frees the whole block", hex(free.address),
                                     place_text(free.address, block));
      point_at(*finding, free.address, block);
    }
  }
  if (free.stream && block.kind == MemoryKind::kPool) {
    const Stream& stream = context.enqueue(*free.stream);
    check_allocation_ordered(context, block, stream);
    check_uses_ordered(context, block, stream, "freed");
  } else if (free.pools_skip_wait && block.kind == MemoryKind::kPool) {
    check_uses_finished(context, block);
  } else {
    context.waits_for_device(block.device);
  }
  context.call.sequel = Sequel::kFree;
  retire(context, block);
}

[[gnu::noinline]] bool is_in_segment(Model& model, Address address) {
  return model.blocks.live_at(address) != nullptr || model.mappings.live_at(address) != nullptr;
}

[[gnu::noinline]] void mark_graph_pool(Model& model, Range tensor) {
  for (BlockTable* segments : {&model.blocks, &model.mappings})
    segments->each_live_in(tensor, [](Block& segment) { segment.graph_pool = true; });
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
      model.blocks.add(new_block(context, range, alloc.kind));
    }
    return;
  }
  if (alloc.error || !is_usable(range)) return report_null_result(context, alloc);

  Block block = new_block(context, range, alloc.kind);
  block.redirected = alloc.redirected;
  block.backed = is_backed(model, alloc.address);
  if (alloc.stream) {
    const Stream& stream = context.enqueue(*alloc.stream);
    block.stream = stream.id;
    block.device = static_cast<int16_t>(stream.device);
    if (stream.capture != 0) block.kind = MemoryKind::kGraph;
  }
  model.make_room(range);
  model.charge(model.blocks.add(std::move(block)));
  relieve(context, alloc.size);
}

void apply(const Context& context, const Free& free) {
  Model& model = context.model;
  context.call.range = {free.address, 0};
  if (free.unregister) {
    context.call.sequel = Sequel::kUnregister;
    context.waits_for_device(context.caller.device);
    return;
  }
  if (free.address.is_null()) {
    if (Finding* finding = context.raise(Kind::kNullFree))
      finding->message = "a free of a null pointer, which does nothing";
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
    context.call.sequel = Sequel::kUnknownFree;
    return;
  }
  const bool start = freed->block.range.address == free.address;
  if (Finding* finding = context.raise(start ? Kind::kDoubleFree : Kind::kInvalidFree)) {
    finding->message = fmt::format("{} is {} that was already {}", hex(free.address),
                                   place_text(free.address, freed->block), freed_text(*freed, context.site));
    point_at(*finding, free.address, *freed);
  }
}

void finish_free(const Context& context, const OpenCall& call, const std::optional<Error>& error) {
  Model& model = context.model;
  const Address address = call.range.address;
  if (call.sequel == Sequel::kFree && error) {
    if (const Block* block = model.blocks.revive(address, call.site.seq)) model.charge(*block);
  } else if (call.sequel == Sequel::kUnregister && !error) {
    const Block* block = model.blocks.live_at(address);
    if (block != nullptr && block->kind == MemoryKind::kRegistered) model.blocks.take(*block);
  } else if (call.sequel == Sequel::kUnknownFree && error && error->cause == Cause::kInvalidValue) {
    model.summary.flagged_call = call.site.seq;
    if (Finding* finding = context.raise(Kind::kInvalidFree)) {
      finding->message = fmt::format("{} is not a block that the runtime allocated", hex(address));
      finding->address = address;
    }
  }
}

void apply(const Context& context, const Keep& keep) {
  if (FreedBlock* freed = context.model.blocks.freed_at(keep.address)) freed->keeper = keep.keeper;
}

void apply(const Context& context, const RedzoneWritten& written) {
  const FreedBlock* freed = context.model.blocks.freed_at(written.block);
  if (freed == nullptr) return;
  const Block& block = freed->block;
  if (Finding* finding = context.raise(Kind::kOutOfBounds, ~static_cast<uint64_t>(block.alloc.stack) << 32)) {
    finding->message =
        fmt::format("the red zone was written at {}, {}", hex(written.address), place_text(written.address, block));
    point_at(*finding, written.address, *freed);
    finding->use = {};
    for (const Use& use : block.uses) {
      finding->relate("last-use", work_text(context.dictionary, use.site, use.kernel), use.site.stack);
    }
  }
}

[[gnu::hot, gnu::flatten]] void apply(const Context& context, const TensorAlloc& alloc) {
  Model& model = context.model;
  const Range range{alloc.address, alloc.size};
  ++model.summary.tensors;
  // A tensor is forgotten along with its segment, so one outside any known segment would never be. Where another has
  // been, there is a segment.
  if (!is_usable(range) || !(model.tensors.knows(alloc.address) || is_in_segment(model, alloc.address))) return;
  if (!model.graphs.captures.empty()) mark_graph_pool(model, range);
  model.tensors.add(range, context.site, context.caller);
}

[[gnu::hot, gnu::flatten]] void apply(const Context& context, const TensorFree& free) {
  context.model.tensors.retire(free.address, context.site, context.caller);
}

void apply(const Context& context, const DriverAlloc& alloc) {
  Model& model = context.model;
  const Range range{alloc.address, alloc.size};
  if (!is_usable(range)) return;
  ++model.summary.driver_allocations;
  model.make_room(range);
  model.charge(model.driver.add(new_block(context, range, alloc.host ? MemoryKind::kHost : MemoryKind::kDevice)));
}

void apply(const Context& context, const DriverFree& free) {
  Model& model = context.model;
  if (const Block* region = model.driver.live_at(free.address)) {
    model.discharge(*region);
    model.driver.retire(*region, context.site, context.caller, Keeper::kNobody);
  } else if (Block* block = model.blocks.live_at(free.address)) {
    block->backed = false;
    block->dropped = true;
  } else if (FreedBlock* freed = model.blocks.freed_at(free.address)) {
    freed->keeper = Keeper::kNobody;
  }
}

void apply(const Context& context, const DriverUnreserve& unreserve) {
  context.model.blocks.each_freed_in({unreserve.address, unreserve.size}, [](FreedBlock& freed) {
    if (freed.keeper == Keeper::kPoolHeap) freed.keeper = Keeper::kNobody;
  });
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

void report_leaks(const Context& context) {
  struct Leak {
    const Block* first = nullptr;
    uint64_t blocks = 0;
    uint64_t bytes = 0;
  };
  std::map<StackId, Leak> by_site;
  for (const Block& block : context.model.blocks.live()) {
    if (block.kind > MemoryKind::kPool || block.alloc.seq <= context.model.summary.inherited_until) continue;
    Leak& leak = by_site.try_emplace(block.alloc.stack, Leak{&block}).first->second;
    ++leak.blocks;
    leak.bytes += block.range.size;
  }
  for (const auto& [stack, leak] : by_site) {
    if (Finding* finding = context.findings.raise(Kind::kLeak, static_cast<uint64_t>(stack), leak.first->alloc)) {
      finding->message =
          fmt::format("{} in {} still allocated at exit", size_text(leak.bytes), count_text(leak.blocks, "block"));
      point_at(*finding, leak.first->range.address, *leak.first);
      finding->use = {};
      finding->count = leak.blocks;
    }
  }
}

}  // namespace hipsentry
