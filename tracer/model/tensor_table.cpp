#include "tracer/model/tensor_table.h"

namespace hipsentry {

void TensorTable::add(Range range, const Site& site, const Caller& caller) {
  provide_spans();
  const Address end = range.end();
  Span* span = &spans_.floor(range.address);
  // A caching allocator starts nearly every tensor where a freed one starts, or what is left of one.
  if (span->start != range.address || is_live(*span)) [[unlikely]] {
    span = &open_span(range);
  } else if (span->end > end) {
    spans_.insert_after(*span, end, span->end, span->owner);
  } else if (span->end < end) {
    vacate_after(*span, end);
    if (end > bounds_.end()) bounds_.size = end - bounds_.address;
  }
  span->end = end;
  span->owner.free = kLive;
  span->owner.birth.site = site;
  span->owner.birth.device = static_cast<int16_t>(caller.device);
  span->owner.birth.runtime = static_cast<uint8_t>(caller.runtime);
}

void TensorTable::retire(Address address, const Site& site, const Caller& caller) {
  Span& span = spans_.floor(address);
  if (span.start != address || !is_live(span) || address >= span.end) [[unlikely]]
    return;
  span.owner.free = frees_;
  Past& past = next_past();
  past.range = {address, span.end - address};
  past.alloc = span.owner.birth.site;
  past.free = site;
  past.freed_by = caller;
  past.device = span.owner.birth.device;
  past.runtime = span.owner.birth.runtime;
}

void TensorTable::forget(Range range) {
  if (range.size == 0 || !range.overlaps(bounds_)) return;
  provide_spans();
  vacate(range);
}

std::optional<Block> TensorTable::first_live_in(Range range) {
  const Span* span = first_in(range, is_live);
  return span != nullptr ? std::optional(block_of(*span)) : std::nullopt;
}

std::optional<FreedBlock> TensorTable::first_freed_in(Range range) {
  const Span* span = first_in(range, [](const Span& one) { return !is_live(one); });
  return span != nullptr ? std::optional(freed_block(span->owner.free)) : std::nullopt;
}

void TensorTable::each_live_in(Range range, const std::function<void(const Block&)>& visit) {
  first_in(range, [&](const Span& span) {
    if (is_live(span)) visit(block_of(span));
    return false;
  });
}

std::vector<Block> TensorTable::live() const {
  std::vector<Block> tensors;
  spans_.each([&](const Span& span) {
    if (is_live(span)) tensors.push_back(block_of(span));
  });
  return tensors;
}

std::vector<FreedBlock> TensorTable::history() const {
  std::vector<FreedBlock> tensors;
  tensors.reserve(ring_size_);
  for (uint64_t free = frees_ - ring_size_; free < frees_; ++free) tensors.push_back(freed_block(free));
  return tensors;
}

std::vector<FreedBlock> TensorTable::latest_freed_in(Range range, size_t most) const {
  std::vector<FreedBlock> tensors;
  for (uint64_t free = frees_; free > frees_ - ring_size_ && tensors.size() < most;) {
    if (ring_[--free % history_limit_].range.overlaps(range)) tensors.insert(tensors.begin(), freed_block(free));
  }
  return tensors;
}

void TensorTable::each_freed(const FreedVisitor& visit) const {
  std::multimap<uint64_t, Range> parts;
  spans_.each([&](const Span& span) {
    if (!is_live(span) && !is_forgotten(span.owner))
      parts.emplace(span.owner.free, Range{span.start, span.end - span.start});
  });
  auto part = parts.begin();
  for (uint64_t free = frees_ - ring_size_; free < frees_; ++free) {
    std::vector<Range> unowned;
    for (; part != parts.end() && part->first == free; ++part) unowned.push_back(part->second);
    visit(freed_block(free), unowned);
  }
}

void TensorTable::remember(const FreedBlock& freed, const std::vector<Range>& unowned) {
  const Block& block = freed.block;
  const uint64_t free = frees_;
  next_past() = {block.range, block.alloc, freed.free, freed.freed_by, block.device, block.runtime};
  for (const Range& part : unowned) {
    if (!is_usable(part) || !block.range.covers(part)) continue;
    if (first_in(part, [](const Span& /*span*/) { return true; }) != nullptr) continue;
    provide_spans();
    open_span(part).owner.free = free;
  }
}

void TensorTable::remember(const Block& live) {
  if (!is_usable(live.range) || first_live_in(live.range)) return;
  add(live.range, live.alloc, {.device = live.device, .runtime = live.runtime});
}

Block TensorTable::block_of(Range range, const Birth& birth) {
  return {.range = range,
          .device = birth.device,
          .runtime = birth.runtime,
          .kind = MemoryKind::kTensor,
          .alloc = birth.site};
}

FreedBlock TensorTable::freed_block(uint64_t free) const {
  const Past& past = ring_[free % history_limit_];
  return {block_of(past.range, {past.alloc, past.device, past.runtime}), past.free, past.freed_by};
}

/// It erases the forgotten spans that it passes, so that no later search has to pass them too.
template <class Test>
const TensorTable::Span* TensorTable::first_in(Range range, Test is_wanted) {
  for (Span* span = &spans_.floor(range.address); span->start < range.end(); span = &spans_.next(*span)) {
    if (span->end > range.address && !is_forgotten(span->owner) && is_wanted(*span)) return span;
    spans_.erase_obsolete_after(*span, [this](const Owner& owner) { return is_forgotten(owner); });
  }
  return nullptr;
}

void TensorTable::provide_spans() {
  spans_.provide([this](const Owner& owner) { return is_forgotten(owner); });
}

TensorTable::Span& TensorTable::open_span(Range range) {
  bounds_ = bounds_.joined(range);
  return spans_.insert_after(vacate(range), range.address, range.end(), {});
}

/// Returns the span before the gap that it leaves.
TensorTable::Span& TensorTable::vacate(Range range) {
  Span* before = &spans_.floor(range.address - 1);
  if (before->end > range.address && is_live(*before)) {
    before = &spans_.floor(before->start - 1);
  } else if (before->end > range.address) {
    if (before->end > range.end()) spans_.insert_after(*before, range.end(), before->end, before->owner);
    before->end = range.address;
  }
  vacate_after(*before, range.end());
  return *before;
}

void TensorTable::vacate_after(Span& before, Address end) {
  for (Span* span = &spans_.next(before); span->start < end; span = &spans_.next(before)) {
    if (span->end > end && !is_live(*span)) return spans_.move_start(*span, end);
    spans_.erase_after(before);
  }
}

TensorTable::Past& TensorTable::next_past() {
  if (next_past_ == ring_size_) [[unlikely]]
    lengthen_ring();
  ++frees_;
  Past& past = ring_[next_past_++];
  prefetch_lines<Intent::kWrite>(reinterpret_cast<const char*>(&past) + 2 * sizeof past, 2);
  return past;
}

void TensorTable::lengthen_ring() {
  if (ring_size_ == history_limit_) {
    next_past_ = 0;
  } else {
    ring_.emplace_back();
    ++ring_size_;
  }
}

}  // namespace hipsentry
