#include "shim/memory/release.h"

#include "shim/memory/redzones.h"

namespace hipsentry {
namespace {

/// A packed block's device must have been waited for.
int free_placed(RuntimePolicies& policies, const EventLog& log, const ManagedBlock& block) {
  if (block.packed) {
    policies.packed.free(block.memory.address);
  } else if (!policies.gpu.leaves_gaps_around_blocks() && log.any_capture()) {
    policies.slots.free_later(block);
  } else if (const int status = policies.guards.free(block); status != kSuccess) {
    policies.shared.blocks.put(block);
    return status;
  }
  if (!block.packed) policies.guards.vacate(block);
  if (block.stream) policies.slots.count_live(-static_cast<int64_t>(block.memory.size));
  return kSuccess;
}

/// The block leaves the table before it is freed, since afterwards its address may be another's.
int free_now(RuntimePolicies& policies, const EventLog& log, const Free& free, Address start,
             const std::function<int()>& forward) {
  const std::optional<ManagedBlock> block = policies.shared.blocks.take(start);
  if (block && block->is_placed()) return free_placed(policies, log, *block);
  if (!block || block->system_ram == 0) return forward();
  // A redirected block is in no pool, so its free has to wait.
  const int status = free.stream ? policies.gpu.free(start) : forward();
  status == kSuccess ? policies.shared.ram.give_back(block->system_ram) : policies.shared.blocks.put(*block);
  return status;
}

void keep_as_slot(RuntimePolicies& policies, const EventLog& log, ManagedBlock block, GuardSlots::Use use,
                  StreamId stream, uint64_t made) {
  policies.slack.collect(log, block, made, stream);
  policies.guards.vacate(block);
  block.state = ManagedBlock::State::kIdleSlot;
  if (use == GuardSlots::Use::kPoolBlocks) {
    policies.shared.blocks.put(block);
    log.record(HolderChange{block.range.address, HeldBy::kMemoryHold});
  }
  policies.slots.give_back(log, block, use, stream, made);
}

}  // namespace

int release(RuntimePolicies& policies, const EventLog& log, const Free& free, uint64_t seq,
            const std::function<int()>& forward) {
  const GpuRuntime& gpu = policies.gpu;
  std::optional<ManagedBlock> managed = policies.shared.blocks.covering({free.address, 1});
  if (!managed && policies.options.quarantine == 0 && !policies.pools.is_in_use()) return forward();
  // The program has freed this once, so the runtime would have refused.
  using State = ManagedBlock::State;
  if (managed && managed->state != State::kLive && managed->state != State::kHeldInChunk) return gpu.refuse();

  const std::optional<FreedBlock> freed = log.freed_at(free.address);
  if (!freed || freed->free.seq != seq) {
    // Given a piece that has been freed already, the runtime would free its whole chunk.
    return freed && policies.packed.has(free.address) ? gpu.refuse() : forward();
  }
  const Block& block = freed->block;
  if (managed && managed->range.address != block.range.address) managed.reset();  // Its free was not seen.
  const bool placed = managed && managed->is_placed();
  if (block.kind == MemoryKind::kPool && !placed)
    return policies.pools.hold(log, block, free.stream) ? kSuccess : forward();
  if (block.kind == MemoryKind::kPool && free.stream) {
    keep_as_slot(policies, log, *managed, GuardSlots::Use::kPoolBlocks, Streams::id_of(log.caller(), *free.stream),
                 block.alloc.seq);
    return kSuccess;
  }
  const bool packed = managed && managed->packed;
  const bool quarantine = policies.quarantine.accepts(block) && !packed;
  if (!quarantine && !packed && !(managed && managed->redzone > 0))
    return free_now(policies, log, free, block.range.address, forward);

  // A red zone is read, and a block is quarantined or reused, only once the work that may use it has finished.
  const SavedError error(gpu);
  const bool may_wait = !((free.stream || !gpu.leaves_gaps_around_blocks()) && log.any_capture());
  const std::optional<int> waited = may_wait ? gpu.wait_as_a_free_would(block.device) : std::nullopt;
  if (waited && *waited != kSuccess) return *waited;
  if (const std::optional<Address> written = waited && managed ? inspect_redzone(gpu, *managed) : std::nullopt)
    log.record(RedzoneWritten{block.range.address, *written});
  if (waited && quarantine) {
    if (placed) policies.guards.vacate(*managed);
    policies.quarantine.add(log, managed.value_or(ManagedBlock{block.range}));
  }
  error.restore();
  if (waited ? quarantine : packed) return kSuccess;
  return free_now(policies, log, free, block.range.address, forward);
}

void release_guarded_tensor(RuntimePolicies& policies, const EventLog& log, const ManagedBlock& tensor, uint64_t made) {
  keep_as_slot(policies, log, tensor, GuardSlots::Use::kTensors, *tensor.stream, made);
}

}  // namespace hipsentry
