#include "tracer/model/block_table.h"

namespace hipsentry {

[[gnu::hot]] Block& BlockTable::add(Block&& block) {
  ++live_count_;
  const Range range = block.range;
  Block& kept = pool_.take() = std::move(block);
  if (range.address < bounds_.address || range.end() > bounds_.end()) widen_bounds(range);
  shortcuts_[shortcut_for(range.address)] = &kept;

  const Index::Span span{range.address, range.end(), Owner(kept)};
  Index::Place place = index_.seek(range.address);
  while (reaches(place, range)) {
    const Index::Span old = index_[place];
    if (Block* stale = old.owner.live()) {
      release(*stale);
      place = index_.erase(place);
    } else if (old.start == span.start && old.end == span.end) {  // A caching allocator's usual case.
      old.owner.freed()->keeper = Keeper::kNobody;
      --old.owner.freed()->parts;
      index_.replace(place, span);
      return kept;
    } else {
      place = cut(place, range);
    }
  }
  index_.insert(place, span);
  return kept;
}

void BlockTable::take(const Block& block) {
  const Index::Place place = index_.seek(block.range.address);
  release(*index_[place].owner.live());
  index_.erase(place);
}

[[gnu::hot]] FreedBlock& BlockTable::retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper) {
  trim_history();
  const Index::Place place = index_.seek(block.range.address);
  const Index::Span span = index_[place];
  FreedBlock& freed = history_.emplace_back(FreedBlock{std::move(*span.owner.live()), site, caller, keeper, 1});
  release(*span.owner.live());
  index_.replace(place, {span.start, span.end, Owner(freed)});
  return freed;
}

FreedBlock& BlockTable::remember(FreedBlock freed, const std::vector<Range>& unowned) {
  trim_history();
  FreedBlock& kept = history_.emplace_back(std::move(freed));
  kept.parts = 0;
  for (const Range& part : unowned) {
    const Index::Place place = index_.seek(part.address);
    const Range whole = kept.block.range;
    if (part.size == 0 || !whole.contains(part.address) || part.end() > whole.end() || reaches(place, part)) continue;
    index_.insert(place, {part.address, part.end(), Owner(kept)});
    widen_bounds(part);
    ++kept.parts;
  }
  return kept;
}

Block* BlockTable::revive(Address address, uint64_t seq) {
  FreedBlock* freed = freed_at(address);
  if (freed == nullptr || freed->free.seq != seq || first_live_in(freed->block.range) != nullptr) return nullptr;
  Block& block = add(Block(freed->block));
  freed->block.range.size = 0;  // It stays in the history, where it now matches nothing.
  return &block;
}

void BlockTable::reuse(Range range) {
  for (Index::Place place = index_.seek(range.address); range.size != 0 && reaches(place, range);)
    place = index_[place].owner.live() != nullptr ? index_.next(place) : cut(place, range);
}

Block* BlockTable::live_below(Address address, Address floor) {
  Index::Place place = index_.seek(address);
  if (index_.holds(place) && index_[place].start <= address) place = index_.next(place);
  while (!Index::is_first(place)) {
    const Index::Span span = index_[place = index_.previous(place)];
    if (span.end <= floor) break;
    if (span.owner.live() != nullptr) return span.owner.live();
  }
  return nullptr;
}

Block* BlockTable::first_live_in(Range range) {
  for (Index::Place place = index_.seek(range.address); reaches(place, range); place = index_.next(place)) {
    if (Block* block = index_[place].owner.live()) return block;
  }
  return nullptr;
}

FreedBlock* BlockTable::first_freed_in(Range range) {
  for (Index::Place place = index_.seek(range.address); reaches(place, range); place = index_.next(place)) {
    if (FreedBlock* freed = index_[place].owner.freed()) return freed;
  }
  return nullptr;
}

std::vector<std::reference_wrapper<const Block>> BlockTable::live() const {
  std::vector<std::reference_wrapper<const Block>> blocks;
  blocks.reserve(live_count_);
  for (Index::Place place; index_.holds(place); place = index_.next(place)) {
    if (const Block* block = index_[place].owner.live()) blocks.emplace_back(*block);
  }
  return blocks;
}

std::vector<Range> BlockTable::unowned_parts(const FreedBlock& freed) const {
  std::vector<Range> parts;
  for (Address from = freed.block.range.address; parts.size() < freed.parts; from = parts.back().end()) {
    const Index::Span part = index_[next_part(index_.seek(from), freed)];
    parts.push_back({part.start, part.end - part.start});
  }
  return parts;
}

[[gnu::hot]] BlockTable::Owner BlockTable::search(Address address) {
  const Index::Place place = index_.seek(address);
  if (!index_.holds(place) || index_[place].start > address) return {};
  const Owner owner = index_[place].owner;
  if (Block* block = owner.live()) shortcuts_[shortcut_for(address)] = block;
  return owner;
}

/// Whether there is a span at the place, and it starts before the range's end.
bool BlockTable::reaches(Index::Place place, Range range) const {
  return index_.holds(place) && index_[place].start < range.end();
}

/// Takes the range out of a freed block's part. Returns the place of the next span that ends above the range's start.
[[gnu::hot]] BlockTable::Index::Place BlockTable::cut(Index::Place place, Range range) {
  const Index::Span whole = index_[place];
  FreedBlock& freed = *whole.owner.freed();
  freed.keeper = Keeper::kNobody;
  const Index::Span below{whole.start, range.address, whole.owner};
  const Index::Span above{range.end(), whole.end, whole.owner};
  if (below.start < below.end) {
    index_.replace(place, below);
    if (above.start >= above.end) return index_.next(place);
    ++freed.parts;
    return index_.insert(index_.next(place), above);
  }
  if (above.start < above.end) {
    index_.replace(place, above);
    return place;
  }
  --freed.parts;
  return index_.erase(place);
}

/// The block must have a part at or after `place`.
BlockTable::Index::Place BlockTable::next_part(Index::Place place, const FreedBlock& freed) const {
  while (index_[place].owner.freed() != &freed) place = index_.next(place);
  return place;
}

void BlockTable::widen_bounds(Range range) {
  shortcuts_.resize(size_t{1} << kShortcutBits);
  const Address start = bounds_.size == 0 ? range.address : std::min(bounds_.address, range.address);
  bounds_ = {start, std::max(bounds_.end(), range.end()) - start};
}

void BlockTable::release(Block& block) {
  block.range.size = 0;
  pool_.give_back(block);
  --live_count_;
}

[[gnu::hot]] void BlockTable::trim_history() {
  while (!history_.empty() && history_.size() >= history_limit_) {
    for (FreedBlock& oldest = history_.front(); oldest.parts > 0; --oldest.parts)
      index_.erase(next_part(index_.seek(oldest.block.range.address), oldest));
    history_.pop_front();
    if (history_.empty()) return;
    // The next one to go has long left the caches.
    const FreedBlock& next = history_.front();
    __builtin_prefetch(&next.block.range, 1);
    __builtin_prefetch(&next.block.device, 1);
    __builtin_prefetch(&next.parts, 1);
  }
}

}  // namespace hipsentry
