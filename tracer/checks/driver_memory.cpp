// What the runtime takes from the driver and gives back, below the program's own calls.
#include "tracer/checks/checks.h"

namespace hipsentry {
namespace {

/// HIP 6.3 can release a block twice in one free. By the second time, the address may be another thread's.
bool releases_anothers_block(const Context& context, Address address) {
  Model& model = context.model;
  const auto open = model.open_calls.find(context.caller.tid);
  if (open == model.open_calls.end() || open->second.effect != PendingEffect::kFree) return false;
  const Block* region = model.driver.live_at(address);
  if (region != nullptr) return address == open->second.range.address && region->alloc.seq > open->second.site.seq;
  const Block* block = model.blocks.live_at(address);
  return block != nullptr && block->backed && block->range.address == address;
}

}  // namespace

void apply(const Context& context, const DriverAlloc& alloc) {
  Model& model = context.model;
  const Range range{alloc.address, alloc.size};
  if (!is_usable(range)) return;
  ++model.summary.driver_allocations;
  model.make_room(range);
  model.charge(model.driver.add(context.new_block(range, alloc.host ? MemoryKind::kHost : MemoryKind::kDevice)));
}

void apply(const Context& context, const DriverFree& free) {
  Model& model = context.model;
  if (releases_anothers_block(context, free.address) && !model.summary.released_live_block)
    model.summary.released_live_block = context.site;
  if (const Block* region = model.driver.live_at(free.address)) {
    model.discharge(*region);
    model.driver.retire(*region, context.site, context.caller, HeldBy::kNobody);
  } else if (Block* block = model.blocks.live_at(free.address)) {
    block->backed = false;
    block->dropped = true;
  } else if (FreedBlock* freed = model.blocks.freed_at(free.address)) {
    freed->held_by = HeldBy::kNobody;
  }
}

void apply(const Context& context, const DriverUnreserve& unreserve) {
  context.model.blocks.each_freed_in({unreserve.address, unreserve.size}, [](FreedBlock& freed) {
    if (freed.held_by == HeldBy::kPoolHeap) freed.held_by = HeldBy::kNobody;
  });
}

}  // namespace hipsentry
