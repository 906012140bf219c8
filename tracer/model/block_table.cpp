#include "tracer/model/block_table.h"

namespace hipsentry {

Block& BlockTable::add(Block&& block) {
  const Range range = block.range;
  auto made = std::make_unique<Block>(std::move(block));
  each_live_in(range, [&](const Block& old) { remove_from_recent(old); });
  each_freed_in(range, [](FreedBlock& freed) { freed.held_by = HeldBy::kNobody; });
  return *(owners_.add(range) = std::move(made));
}

void BlockTable::take(const Block& block) {
  remove_from_recent(block);
  owners_.clear(block.range);
}

void BlockTable::retire(const Block& block, const Site& site, const Caller& caller, HeldBy held_by) {
  remove_from_recent(block);
  Owners::Span& span = *owners_.span_at(block.range.address);
  owners_.retire(span, {std::move(*span.owner.live), site, caller, held_by});
  span.owner.live.reset();
}

Block* BlockTable::revive(Address address, uint64_t seq) {
  FreedBlock* freed = freed_at(address);
  if (freed == nullptr || freed->free.seq != seq || first_live_in(freed->block.range) != nullptr) return nullptr;
  Block block = freed->block;
  freed->block.range.size = 0;  // It stays in the history, where it now matches nothing.
  return &add(std::move(block));
}

void BlockTable::reuse(Range range) {
  const Address end = range.end();
  for (Address next = range.address; next < end;) {
    const Owners::Span* span = owners_.first_in({next, end - next}, Owners::is_freed);
    if (span == nullptr) return;
    owners_.freed_owner(*span).held_by = HeldBy::kNobody;
    const Address start = std::max(span->start, next);
    next = std::min(span->end, end);
    owners_.clear({start, next - start});
  }
}

FreedBlock* BlockTable::freed_at(Address address) {
  const Owners::Span* span = owners_.span_at(address);
  return span != nullptr && Owners::is_freed(*span) ? &owners_.freed_owner(*span) : nullptr;
}

FreedBlock* BlockTable::first_freed_in(Range range) {
  const Owners::Span* span = owners_.first_in(range, Owners::is_freed);
  return span != nullptr ? &owners_.freed_owner(*span) : nullptr;
}

void BlockTable::each_freed_in(Range range, const std::function<void(FreedBlock&)>& visit) {
  owners_.first_in(range, [&](const Owners::Span& span) {
    if (Owners::is_freed(span)) visit(owners_.freed_owner(span));
    return false;
  });
}

std::vector<std::reference_wrapper<const Block>> BlockTable::live() const {
  std::vector<std::reference_wrapper<const Block>> blocks;
  owners_.each_live([&](const Owners::Span& span) { blocks.emplace_back(*span.owner.live); });
  return blocks;
}

void BlockTable::remember(FreedBlock freed, const std::vector<Range>& unowned) {
  const Range whole = freed.block.range;
  owners_.restore_freed(std::move(freed), whole, unowned);
}

void BlockTable::remember(Block&& live) {
  if (live.range.end() > live.range.address && first_live_in(live.range) == nullptr) add(std::move(live));
}

Block* BlockTable::find_live(Address address) {
  const Owners::Span* span = owners_.span_at(address);
  if (span == nullptr || !Owners::is_live(*span)) return nullptr;
  return recent_[index_in_recent(address, unit_of(*block_in(span)))] = block_in(span);
}

void BlockTable::remove_from_recent(const Block& block) {
  const uint64_t unit = unit_of(block);
  const uint64_t units = block.range.size / unit + 2;
  if (units >= kRecent) return std::fill(recent_.begin(), recent_.end(), nullptr);
  for (uint64_t i = 0; i < units; ++i) {
    Block*& recent = recent_[index_in_recent(block.range.address + i * unit, unit)];
    if (recent == &block) recent = nullptr;
  }
}

}  // namespace hipsentry
