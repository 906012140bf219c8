#include "shim/memory/address_hold.h"

#include "shim/interpose/fork_shield.h"
#include "shim/memory/inaccessible.h"

namespace hipsentry {
namespace {

constexpr uint64_t kMostHeldBytes = uint64_t{4} << 40;  // A thirty-second of the address space.

Range pages_of(Range block) { return {block.address.page(), round_up(block.end() - block.address.page(), kPageSize)}; }
void unmap_pages_of(Range block) { munmap(pages_of(block).address.pointer(), pages_of(block).size); }

}  // namespace

AddressHold::~AddressHold() {
  for (const Range& range : oldest_first_) unmap_pages_of(range);
}

void AddressHold::hold(Address address) {
  if (most_ranges_ == 0) return;
  const std::optional<FreedBlock> freed = log_.freed_at(address);
  if (!freed || freed->block.range.address != address || freed->held_by != HeldBy::kNobody) return;
  // A guarded block has its first page to itself, wherever it starts.
  if (address.page() != address && !freed->block.guarded) return;
  const uint64_t size = freed->block.range.size;
  if (size == 0 || size > kMostHeldBytes || address_space_is_limited()) return;

  const Range range = freed->block.range;
  const Lock lock(mutex_);
  if (!map_inaccessible(pages_of(range))) return;
  log_.record(HolderChange{address, HeldBy::kAddressHold});
  oldest_first_.push_back(range);
  bytes_ += pages_of(range).size;
  while (oldest_first_.size() > most_ranges_ || bytes_ > kMostHeldBytes) {
    const Range oldest = oldest_first_.front();
    oldest_first_.pop_front();
    bytes_ -= pages_of(oldest).size;
    log_.record(HolderChange{oldest.address, HeldBy::kNobody});
    unmap_pages_of(oldest);
  }
}

}  // namespace hipsentry
