#include "shim/memory/managed_blocks.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

void ManagedBlocks::put(const ManagedBlock& block) {
  if (block.system_ram != 0) any_redirected_ = true;
  if (block.is_placed()) any_placed_ = true;
  const Lock lock(mutex_);
  blocks_.insert_or_assign(block.range.address, block);
}

std::optional<ManagedBlock> ManagedBlocks::find(Address start) const {
  const Lock lock(mutex_);
  const auto found = blocks_.find(start);
  return found != blocks_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<ManagedBlock> ManagedBlocks::take(Address start) {
  const Lock lock(mutex_);
  const auto found = blocks_.extract(start);
  return found ? std::optional(found.mapped()) : std::nullopt;
}

std::optional<ManagedBlock> ManagedBlocks::covering(Range range) const {
  const Lock lock(mutex_);
  const auto after = blocks_.upper_bound(range.address);
  if (after == blocks_.begin()) return std::nullopt;
  const ManagedBlock& block = std::prev(after)->second;
  const Address end =
      block.is_placed() ? block.memory.end() : block.range.address + std::max(block.range.size, block.system_ram);
  return range.end() <= end ? std::optional(block) : std::nullopt;
}

bool ManagedBlocks::has(const void* pointer, ManagedBlock::State state) const {
  const std::optional<ManagedBlock> block = covering({Address::of(pointer), 1});
  return block && block->state == state;
}

bool ManagedBlocks::is_redirected(Range range) const {
  if (!any_redirected_) return false;
  const std::optional<ManagedBlock> block = covering(range);
  return block && block->system_ram != 0;
}

std::optional<ManagedBlock> ManagedBlocks::placed_at(const void* pointer) const {
  const std::optional<ManagedBlock> block = any_placed_ ? covering({Address::of(pointer), 1}) : std::nullopt;
  return block && block->is_placed() && block->state == ManagedBlock::State::kLive ? block : std::nullopt;
}

void ManagedBlocks::filter(const std::function<bool(ManagedBlock&)>& keeps) {
  const Lock lock(mutex_);
  for (auto entry = blocks_.begin(); entry != blocks_.end();)
    entry = keeps(entry->second) ? std::next(entry) : blocks_.erase(entry);
}

}  // namespace hipsentry
