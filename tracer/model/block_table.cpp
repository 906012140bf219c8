#include "tracer/model/block_table.h"

namespace hipsentry {
namespace {

constexpr unsigned kShortcutBits = 14;
size_t shortcut_index(Address address) { return address.value * 0x9e3779b97f4a7c15 >> (64 - kShortcutBits); }

}  // namespace

Block& BlockTable::add(Block block) {
  reuse(block.range);
  const Address address = block.range.address;
  return live_.insert_or_assign(address, std::move(block)).first->second;
}

Block BlockTable::take(const Block& block) {
  ++generation_;
  return std::move(live_.extract(block.range.address).mapped());
}

FreedBlock& BlockTable::retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper) {
  FreedBlock& freed = remember({take(block), site, caller, keeper}, {});
  unowned_.insert_or_assign(freed.block.range.address, Part{freed.block.range.end(), &freed});
  return freed;
}

FreedBlock& BlockTable::remember(FreedBlock freed, const std::vector<Range>& unowned) {
  while (!history_.empty() && history_.size() >= history_limit_) forget_oldest();
  FreedBlock& kept = history_.emplace_back(std::move(freed));
  for (const Range& part : unowned) {
    // A part outside the block could not be found again when the block is forgotten.
    if (kept.block.range.contains(part.address)) unowned_.insert_or_assign(part.address, Part{part.end(), &kept});
  }
  return kept;
}

Block* BlockTable::revive(Address address, uint64_t seq) {
  FreedBlock* freed = freed_at(address);
  if (freed == nullptr || freed->free.seq != seq || first_live_in(freed->block.range) != nullptr) return nullptr;
  Block& block = add(freed->block);
  freed->block.range.size = 0;  // It stays in the history, where it now matches nothing.
  freed->keeper = Keeper::kNobody;
  return &block;
}

void BlockTable::reuse(Range range) {
  auto part = unowned_.upper_bound(range.address);
  if (part != unowned_.begin() && std::prev(part)->second.end > range.address) --part;
  while (part != unowned_.end() && part->first < range.end()) {
    const Part whole = part->second;
    if (part->first < range.address) {
      (part++)->second.end = range.address;
    } else {
      part = unowned_.erase(part);
    }
    if (whole.end > range.end()) unowned_.emplace_hint(part, range.end(), whole);
    whole.freed->keeper = Keeper::kNobody;
  }
}

Block* BlockTable::live_at(Address address) {
  constexpr size_t kWorthShortcuts = 256;
  Shortcut unused;
  Shortcut* shortcut = &unused;
  if (live_.size() >= kWorthShortcuts) {
    shortcuts_.resize(size_t{1} << kShortcutBits);
    shortcut = &shortcuts_[shortcut_index(address)];
    if (shortcut->generation == generation_ && shortcut->block->range.contains(address)) return shortcut->block;
  }
  Block* block = live_below(address);
  if (block == nullptr || !block->range.contains(address)) return nullptr;
  *shortcut = {block, generation_};
  return block;
}

void BlockTable::prefetch(Address address) const {
  if (shortcuts_.empty()) return;
  const Shortcut& shortcut = shortcuts_[shortcut_index(address)];
  if (shortcut.generation != generation_ || shortcut.block->uses.empty()) return;
  const Use& use = shortcut.block->uses.front();
  __builtin_prefetch(&use, 1);
  __builtin_prefetch(&use.suspect, 1);
}

Block* BlockTable::live_below(Address address) {
  const auto after = live_.upper_bound(address);
  return after == live_.begin() ? nullptr : &std::prev(after)->second;
}

Block* BlockTable::first_live_in(Range range) {
  const auto after = live_.upper_bound(range.address);
  if (after != live_.begin() && std::prev(after)->second.range.overlaps(range)) return &std::prev(after)->second;
  return after != live_.end() && after->first < range.end() ? &after->second : nullptr;
}

FreedBlock* BlockTable::first_freed_in(Range range) {
  const auto after = unowned_.upper_bound(range.address);
  if (after != unowned_.begin() && std::prev(after)->second.end > range.address) return std::prev(after)->second.freed;
  return after != unowned_.end() && after->first < range.end() ? after->second.freed : nullptr;
}

std::vector<Range> BlockTable::unowned_parts(const FreedBlock& freed) const {
  std::vector<Range> parts;
  const Range whole = freed.block.range;
  for (auto part = unowned_.lower_bound(whole.address); part != unowned_.end() && part->first < whole.end(); ++part) {
    if (part->second.freed == &freed) parts.push_back({part->first, part->second.end - part->first});
  }
  return parts;
}

void BlockTable::forget_oldest() {
  const FreedBlock& oldest = history_.front();
  const Range whole = oldest.block.range;
  for (auto part = unowned_.lower_bound(whole.address); part != unowned_.end() && part->first <= whole.end();) {
    part = part->second.freed == &oldest ? unowned_.erase(part) : std::next(part);
  }
  history_.pop_front();
}

}  // namespace hipsentry
