#include "tracer/model/block_table.h"

namespace hipsentry {

Block& BlockTable::add(Block&& block) {
  const Range range = block.range;
  occupy(range);
  Index::Place place = index_.seek(range.address);
  while (reaches(place, range)) {
    const Index::Span old = index_[place];
    if (old.owner->live) {
      erase(*old.owner);
      place = index_.seek(range.address);
    } else {
      place = cut(place, range);
    }
  }
  Life& life = pool_.take();
  life.spans = 1;
  life.live = true;
  life.whole = range.end() - range.address == range.size;
  index_.insert(place, {range.address, range.end(), &life});
  shortcuts_[narrow_shortcut_for(range.address)] = &life;
  return life.record.block = std::move(block);
}

void BlockTable::take(const Block& block) { erase(life_of(block)); }

void BlockTable::retire(const Block& block, const Site& site, const Caller& caller, Keeper keeper) {
  Life& life = life_of(block);
  life.live = false;
  life.record.free = site;
  life.record.freed_by = caller;
  life.record.keeper = keeper;
  append_to_history(life);
}

void BlockTable::remember(FreedBlock freed, const std::vector<Range>& unowned) {
  Life& life = pool_.take() = {.record = std::move(freed)};
  append_to_history(life);
  const Range whole = life.record.block.range;
  for (const Range& part : unowned) {
    const Index::Place place = index_.seek(part.address);
    if (part.size == 0 || !whole.covers(part) || reaches(place, part)) continue;
    index_.insert(place, {part.address, part.end(), &life});
    occupy(part);
    ++life.spans;
  }
}

void BlockTable::remember(Block&& live) {
  if (live.range.end() > live.range.address && first_live_in(live.range) == nullptr) add(std::move(live));
}

Block* BlockTable::revive(Address address, uint64_t seq) {
  FreedBlock* freed = freed_at(address);
  if (freed == nullptr || freed->free.seq != seq || first_live_in(freed->block.range) != nullptr) return nullptr;
  Block block = freed->block;
  freed->block.range.size = 0;  // It stays in the history, where it now matches nothing.
  return &add(std::move(block));
}

void BlockTable::reuse(Range range) {
  for (Index::Place place = index_.seek(range.address); range.size != 0 && reaches(place, range);)
    place = index_[place].owner->live ? index_.next(place) : cut(place, range);
}

Block* BlockTable::live_below(Address address, Address floor) {
  Index::Place place = index_.seek(address);
  if (index_.holds(place) && index_[place].start <= address) place = index_.next(place);
  while (!Index::is_first(place)) {
    const Index::Span span = index_[place = index_.previous(place)];
    if (span.end <= floor) break;
    if (span.owner->live) return &span.owner->record.block;
  }
  return nullptr;
}

Block* BlockTable::first_live_in(Range range) {
  for (Index::Place place = index_.seek(range.address); reaches(place, range); place = index_.next(place)) {
    if (index_[place].owner->live) return &index_[place].owner->record.block;
  }
  return nullptr;
}

FreedBlock* BlockTable::first_freed_in(Range range) {
  for (Index::Place place = index_.seek(range.address); reaches(place, range); place = index_.next(place)) {
    if (!index_[place].owner->live) return &index_[place].owner->record;
  }
  return nullptr;
}

std::vector<std::reference_wrapper<const Block>> BlockTable::live() const {
  std::vector<std::reference_wrapper<const Block>> blocks;
  for (Index::Place place; index_.holds(place); place = index_.next(place)) {
    if (index_[place].owner->live) blocks.emplace_back(index_[place].owner->record.block);
  }
  return blocks;
}

void BlockTable::each_freed(const FreedVisitor& visit) const {
  for (const FreedBlock& freed : history_) visit(freed, unowned_parts(freed));
}

std::vector<Range> BlockTable::unowned_parts(const FreedBlock& freed) const {
  if (is_archived(freed)) return {};
  const Life& life = life_of(freed.block);
  std::vector<Range> parts;
  for (Address from = freed.block.range.address; parts.size() < life.spans; from = parts.back().end()) {
    const Index::Span part = index_[next_span_of(life, from)];
    parts.push_back({part.start, part.end - part.start});
  }
  return parts;
}

/// The block must be one that the table has given out.
BlockTable::Life& BlockTable::life_of(const Block& block) const {
  const uint64_t offset = Address::of(&nobody_.record.block) - Address::of(&nobody_);
  return *reinterpret_cast<Life*>(Address::of(&block).value - offset);
}

[[gnu::hot]] BlockTable::Life* BlockTable::owner_by_address(Address address) {
  if (address - bounds_.address >= bounds_.size) return nullptr;
  Life* life = shortcuts_[narrow_shortcut_for(address)];
  if (!life->has(address)) life = search(address);
  const Address granule{address.value / kGranule * kGranule};
  if (life != nullptr && life->has(granule) && life->has(granule + (kGranule - 1)))
    shortcuts_[wide_shortcut_for(address)] = life;
  return life;
}

BlockTable::Life* BlockTable::search(Address address) {
  const Index::Place place = index_.seek(address);
  if (!index_.holds(place) || index_[place].start > address) return nullptr;
  return shortcuts_[narrow_shortcut_for(address)] = index_[place].owner;
}

/// Whether there is a span at the place, and it starts before the range's end.
bool BlockTable::reaches(Index::Place place, Range range) const {
  return index_.holds(place) && index_[place].start < range.end();
}

/// Takes the range out of a freed block's span. Returns the place of the next span that ends above the range's start.
BlockTable::Index::Place BlockTable::cut(Index::Place place, Range range) {
  const Index::Span span = index_[place];
  Life& life = *span.owner;
  life.record.keeper = Keeper::kNobody;
  life.whole = false;
  const Index::Span below{span.start, range.address, &life};
  const Index::Span above{range.end(), span.end, &life};
  if (below.start < below.end) {
    index_.replace(place, below);
    if (above.start >= above.end) return index_.next(place);
    ++life.spans;
    return index_.insert(index_.next(place), above);
  }
  if (above.start < above.end) {
    index_.replace(place, above);
    return place;
  }
  if (--life.spans == 0) {
    archive(life);
    pool_.give_back(life);
  }
  return index_.erase(place);
}

/// There must be one.
BlockTable::Index::Place BlockTable::next_span_of(const Life& life, Address from) const {
  Index::Place place = index_.seek(from);
  while (index_[place].owner != &life) place = index_.next(place);
  return place;
}

void BlockTable::occupy(Range range) {
  bounds_ = bounds_.joined(range);
  const uint64_t further = (range.end() - 1).value / kGranule - range.address.value / kGranule;
  for (uint64_t granule = 0; granule <= std::min<uint64_t>(further, kShortcuts); ++granule) {
    Life*& shortcut = shortcuts_[wide_shortcut_for(range.address + granule * kGranule)];
    if (shortcut == &nobody_) shortcut = &several_;
  }
}

void BlockTable::erase(Life& life) {
  for (; life.spans > 0; --life.spans) index_.erase(next_span_of(life, life.record.block.range.address));
  life.whole = false;
  pool_.give_back(life);
}

void BlockTable::append_to_history(Life& life) {
  life.number = frees_++ & kNumberMask;
  history_.emplace_back(life.record);
  if (history_.size() <= history_limit_) return;
  const FreedBlock& oldest = history_.front();
  history_.pop_front();
  if (!is_archived(oldest)) erase(life_of(oldest.block));
}

void BlockTable::archive(Life& life) {
  archive_.reserve(2 * history_limit_);  // It must never move.
  if (archive_.size() < 2 * history_limit_) archive_.emplace_back();
  FreedBlock& kept = archive_[next_archived_++ % (2 * history_limit_)] = std::move(life.record);
  kept.keeper = Keeper::kNobody;
  history_[history_.size() - ((frees_ - life.number) & kNumberMask)] = kept;
}

bool BlockTable::is_archived(const FreedBlock& freed) const {
  return Address::of(&freed) - Address::of(archive_.data()) < archive_.size() * sizeof(FreedBlock);
}

}  // namespace hipsentry
