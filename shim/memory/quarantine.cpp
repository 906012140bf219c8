#include "shim/memory/quarantine.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

void Quarantine::add(const EventLog& log, ManagedBlock block) {
  log.record(HolderChange{block.range.address, HeldBy::kQuarantine});
  block.state = ManagedBlock::State::kQuarantined;
  shared_.blocks.put(block);
  {
    const Lock lock(mutex_);
    oldest_first_.push_back(block.range);
    bytes_ += round_up(block.range.size, kPageSize);
  }
  shrink_to(log, round_up(limit_, kPageSize));
}

std::optional<Address> Quarantine::take_oldest_beyond(uint64_t limit) {
  const Lock lock(mutex_);
  if (bytes_ <= limit) return std::nullopt;
  const Range oldest = oldest_first_.front();
  oldest_first_.pop_front();
  bytes_ -= round_up(oldest.size, kPageSize);
  return oldest.address;
}

bool Quarantine::shrink_to(const EventLog& log, uint64_t limit) {
  // Even a legal free would wait for the device, which a capture must not see.
  if (log.any_capture()) return false;
  bool freed_any = false;
  while (const std::optional<Address> address = take_oldest_beyond(limit)) {
    const RelaxedCapture relaxed(gpu_);
    const std::optional<FreedBlock> freed = log.freed_at(*address);
    log.record(HolderChange{*address, freed && freed->block.backed ? HeldBy::kRuntime : HeldBy::kNobody});
    const std::optional<ManagedBlock> block = shared_.blocks.take(*address);
    if (block && block->is_guarded()) {
      guards_.free(*block);
    } else {
      shared_.ram.give_back(block ? block->system_ram : 0);
      gpu_.free(*address);
    }
    shared_.addresses.hold(*address);
    freed_any = true;
  }
  return freed_any;
}

}  // namespace hipsentry
