#include "tracer/model/tensor_table.h"

namespace hipsentry {

void TensorTable::add(Range range, const Site& site, const Caller& caller, bool during_capture) {
  owners_.add(range) = {site, static_cast<int16_t>(caller.device), static_cast<uint8_t>(caller.runtime),
                        during_capture};
}

TensorTable::Retired TensorTable::retire(Address address, const Site& site, const Caller& caller) {
  Owners::Span* span = owners_.span_at(address);
  if (span == nullptr || span->start != address || !Owners::is_live(*span)) return {};
  const Allocation& allocation = span->owner.live;
  owners_.retire(*span, {span->range(), allocation, site, caller});
  return {span->range().size, allocation.site.seq, allocation.in_graph};
}

void TensorTable::mark_filled(Range range) {
  owners_.first_in(range, [](Owners::Span& span) {
    if (Owners::is_live(span)) span.owner.live.filled = true;
    return false;
  });
}

std::optional<Block> TensorTable::first_live_in(Range range) {
  const Owners::Span* span = owners_.first_in(range, Owners::is_live);
  return span != nullptr ? std::optional(block_of(*span)) : std::nullopt;
}

std::optional<FreedBlock> TensorTable::first_freed_in(Range range) {
  const Owners::Span* span = owners_.first_in(range, Owners::is_freed);
  return span != nullptr ? std::optional(block_of(owners_.freed_owner(*span))) : std::nullopt;
}

void TensorTable::each_live_in(Range range, const std::function<void(const Block&)>& visit) {
  owners_.first_in(range, [&](const Owners::Span& span) {
    if (Owners::is_live(span)) visit(block_of(span));
    return false;
  });
}

std::vector<Block> TensorTable::live() const {
  std::vector<Block> tensors;
  owners_.each_live([&](const Owners::Span& span) { tensors.push_back(block_of(span)); });
  return tensors;
}

std::vector<FreedBlock> TensorTable::latest_freed_in(Range range, size_t most) const {
  std::vector<FreedBlock> tensors;
  for (auto one = owners_.history().rbegin(); one != owners_.history().rend() && tensors.size() < most; ++one) {
    if (one->range.overlaps(range)) tensors.push_back(block_of(*one));
  }
  std::reverse(tensors.begin(), tensors.end());
  return tensors;
}

std::optional<FreedBlock> TensorTable::freed_that_lived_at(Address address, uint64_t seq) const {
  const auto lived_there = [&](const FreedTensor& one) {
    return one.range.overlaps({address, 1}) && one.allocation.site.seq < seq && seq < one.free.seq;
  };
  const auto found = std::find_if(owners_.history().rbegin(), owners_.history().rend(), lived_there);
  return found != owners_.history().rend() ? std::optional(block_of(*found)) : std::nullopt;
}

void TensorTable::each_freed(const FreedVisitor& visit) const {
  owners_.each_freed(
      [&](const FreedTensor& tensor, const std::vector<Range>& parts) { visit(block_of(tensor), parts); });
}

void TensorTable::remember(const FreedBlock& freed, const std::vector<Range>& unowned) {
  const Block& block = freed.block;
  owners_.restore_freed({block.range, allocation_of(block), freed.free, freed.freed_by}, block.range, unowned);
}

void TensorTable::remember(const Block& live) {
  if (!is_usable(live.range) || first_live_in(live.range)) return;
  owners_.add(live.range) = allocation_of(live);
}

TensorTable::Allocation TensorTable::allocation_of(const Block& block) {
  return {block.alloc, block.device, block.runtime, block.graph_pool, block.in_graph, block.filled};
}

Block TensorTable::block_of(Range range, const Allocation& allocation) {
  return {.range = range,
          .device = allocation.device,
          .runtime = allocation.runtime,
          .kind = MemoryKind::kTensor,
          .graph_pool = allocation.during_capture,
          .in_graph = allocation.in_graph,
          .filled = allocation.filled,
          .alloc = allocation.site};
}

FreedBlock TensorTable::block_of(const FreedTensor& tensor) {
  return {block_of(tensor.range, tensor.allocation), tensor.free, tensor.freed_by};
}

}  // namespace hipsentry
