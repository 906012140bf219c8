#include "tracer/model/model.h"

namespace hipsentry {

Range Model::bounds() const {
  const Range all = blocks.bounds().joined(mappings.bounds());
  if (vmm.reservations.empty()) return all;
  return all.joined(vmm.reservations.begin()->second.range).joined(vmm.reservations.rbegin()->second.range);
}

void Model::make_room(Range range) {
  if (blocks.first_freed_in(range) != nullptr) ++summary.reuses;
  for (BlockTable* layer : {&blocks, &driver}) {
    layer->each_live_in(range, [&](const Block& block) {
      discharge(block);
      if (layer == &blocks) tensors.forget(block.range);
      layer->take(block);
    });
    layer->reuse(range);
  }
  mappings.reuse(range);
  tensors.forget(range);
}

void Model::charge(const Block& block) {
  if (block.redirected) summary.device(block.device).redirected.add(block.range.size, summary.last.seq);
  if (block.in_device_memory()) summary.device(block.device).used.add(block.range.size, summary.last.seq);
}

void Model::discharge(const Block& block) {
  if (block.redirected) summary.device(block.device).redirected.subtract(block.range.size);
  if (block.in_device_memory()) summary.device(block.device).used.subtract(block.range.size);
}

void Model::restore(State state) {
  std::visit(Overloaded{
                 [&](Summary& saved) { summary = std::move(saved); },
                 [&](LiveState& saved) {
                   with_table(saved.layer, [&](auto& table) { table.remember(std::move(saved.block)); });
                 },
                 [&](FreedState& saved) {
                   with_table(saved.layer, [&](auto& table) { table.remember(std::move(saved.freed), saved.unowned); });
                 },
                 [&](Stream& saved) { streams.restore(std::move(saved)); },
                 [&](Marker& saved) { streams.restore(std::move(saved)); },
                 [&](Reservation& saved) { vmm.reservations[saved.range.address] = saved; },
                 [&](Physical& saved) { vmm.add(saved); },
                 [&](Mapping& saved) { vmm.mappings[saved.address] = saved; },
                 [&](Capture& saved) { graphs.captures[saved.begin.seq] = saved; },
                 [&](Graph& saved) { graphs.restore(std::move(saved)); },
                 [&](Node& saved) { graphs.add_node(std::move(saved)); },
                 [&](OpenCall& saved) { open_calls[saved.caller.tid] = saved; },
                 [&](Labels& saved) { labels[saved.tid] = saved; },
             },
             state);
}

}  // namespace hipsentry
