#include "tools/analysis/history.h"

#include <fmt/format.h>

#include <utility>

#include "tracer/base/text.h"
#include "tracer/report/phrases.h"

namespace hipsentry {

bool History::concerns(Range range) const {
  range.size = std::max<uint64_t>(range.size, 1);
  return range.overlaps(page_) ||
         std::any_of(owners_.begin(), owners_.end(), [&](Range owner) { return owner.overlaps(range); });
}

void History::add(Entry entry) {
  constexpr size_t kMostEntries = 200;
  for (auto earlier = entries_.rbegin(); entry.is_use && earlier != entries_.rend() && earlier->is_use; ++earlier) {
    if (earlier->site.stack != entry.site.stack || earlier->text != entry.text) continue;
    ++earlier->count;
    return;
  }
  entries_.push_back(std::move(entry));
  if (entries_.size() <= kMostEntries) return;
  entries_.pop_front();
  ++dropped_;
}

void History::own(const Site& site, std::string_view event, const Block& block) {
  if (!block.range.overlaps(page_)) return;
  // Within a segment, only the tensor that is there now matters, not the whole segment.
  std::erase_if(owners_, [&](Range owner) { return owner.overlaps(block.range); });
  owners_.push_back(block.range);
  add({site, event, fmt::format("made {} at {}", block_text(block), hex(block.range.address)), block.range});
}

void History::use(const Record& record, std::string text, Range range) {
  if (concerns(range))
    add({.site = record.site, .event = tag_of(record.event), .text = std::move(text), .range = range, .is_use = true});
}

void History::start_from_checkpoint(const Record& first) {
  Model& model = replay_.checker.model();
  const auto start_from = [&](auto& table) {
    for (const FreedBlock& freed : table.history()) {
      if (freed.block.range.size == 0 || !freed.block.range.overlaps(page_)) continue;
      own(freed.block.alloc, Alloc::kTag, freed.block);
      if (freed.free.seq < first.site.seq)
        add({freed.free, Free::kTag, "freed " + hex(freed.block.range.address), freed.block.range});
    }
    table.each_live_in(page_, [&](const Block& block) {
      if (block.alloc.seq < first.site.seq) own(block.alloc, Alloc::kTag, block);
    });
  };
  for (const Layer layer : {Layer::kBlock, Layer::kMapping, Layer::kTensor}) model.with_table(layer, start_from);
}

void History::observe(const Record& record) {
  if (!std::exchange(started_, true)) start_from_checkpoint(record);
  const std::string_view tag = tag_of(record.event);
  const auto made = [&](Address address, uint64_t size, MemoryKind kind) {
    own(record.site, tag, {.range = {address, size}, .kind = kind});
  };
  const auto happened = [&](std::string_view what, Address address, uint64_t size) {
    if (!concerns({address, size})) return;
    add({record.site, tag,
         size == 0 ? fmt::format("{} {}", what, hex(address))
                   : fmt::format("{} {} at {}", what, size_text(size), hex(address)),
         Range{address, size}});
  };
  const auto moved = [&](std::string_view what, const std::optional<Operand>& operand) {
    if (operand && concerns(operand->range()))
      use(record, fmt::format("{} {} at {}", what, size_text(operand->size), hex(operand->address)), operand->range());
  };
  std::visit(Overloaded{
                 [&](const Alloc& alloc) { made(alloc.address, alloc.address.is_null() ? 0 : alloc.size, alloc.kind); },
                 [&](const TensorAlloc& alloc) { made(alloc.address, alloc.size, MemoryKind::kTensor); },
                 [&](const VmmMap& map) { made(map.address, map.size, MemoryKind::kMapping); },
                 [&](const DriverAlloc& alloc) {
                   if (Range{alloc.address, alloc.size}.overlaps(page_)) {
                     owners_ = {{alloc.address, alloc.size}};
                     happened("the driver allocated", alloc.address, alloc.size);
                   }
                 },
                 [&](const Free& free) { happened("freed", free.address, 0); },
                 [&](const TensorFree& free) {
                   const auto freed = replay_.checker.model().tensors.freed_at(free.address);
                   if (freed && freed->block.range.overlaps(page_)) happened("dropped the tensor at", free.address, 0);
                 },
                 [&](const DriverFree& free) { happened("the driver released", free.address, 0); },
                 [&](const DeviceReset&) {
                   if (!owners_.empty()) add({record.site, tag, "reset the device"});
                 },
                 [&](const VmmReserve& reserve) { happened("reserved", reserve.address, reserve.size); },
                 [&](const VmmFree& free) { happened("gave up the reservation of", free.address, free.size); },
                 [&](const VmmUnmap& unmap) { happened("unmapped", unmap.address, unmap.size); },
                 [&](const VmmAccess& access) { happened("set the access to", access.address, access.size); },
                 [&](const Fault& fault) { happened("the GPU faulted at", fault.address, 0); },
                 [&](const Fill& fill) { moved("filled", fill.dst); },
                 [&](const Copy& copy) {
                   moved("read", copy.src);
                   moved("wrote", copy.dst);
                 },
                 [&](const Launch& launch) {
                   for (const Argument& argument : launch.args) {
                     if (!concerns({argument.address, 1})) continue;
                     use(record,
                         fmt::format("gave {} to {} {} argument {}", hex(argument.address),
                                     replay_.dictionary.kernel_name(launch.kernel), argument.in ? "inside" : "as",
                                     argument.index + 1),
                         {argument.address, 0});
                   }
                 },
                 [&](const Return& result) {
                   if (result.error && !entries_.empty() && entries_.back().site.seq == result.call)
                     entries_.back().text += fmt::format(", which failed with {}", result.error->name.text());
                 },
                 [](const auto&) {},
             },
             record.event);
}

History::Status History::status() const {
  Model& model = replay_.checker.model();
  for (const Range where : {Range{address_, 1}, page_}) {
    const auto status_in = [&](auto& table) -> std::optional<Status> {
      if (const auto block = table.first_live_in(where)) {
        return Status{address_ < block->range.end() ? "live" : "past-end",
                      place_text(address_, *block) + " that is live", block->range};
      }
      if (const auto freed = table.first_freed_in(where)) {
        return Status{
            "freed", fmt::format("{} that was freed by {}", place_text(address_, freed->block), freed->free.api.text()),
            freed->block.range};
      }
      return std::nullopt;
    };
    for (const Layer layer : {Layer::kTensor, Layer::kBlock, Layer::kMapping, Layer::kDriver}) {
      if (const std::optional<Status> found = model.with_table(layer, status_in)) return *found;
    }
  }
  if (const Reservation* reservation = model.vmm.reservation_at(address_))
    return {"reserved", "reserved, with nothing mapped", reservation->range};
  const Block* below = model.blocks.live_below(address_);
  if (below != nullptr && page_.address - below->range.end() < kPageSize)
    return {"past-end", place_text(address_, *below) + " that is live", below->range};
  return {"unknown", "in no block that is live or remembered"};
}

}  // namespace hipsentry
