#include "tracer/model/model.h"

namespace hipsentry {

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

void Model::note_start_of(const Block& block) {
  if (is_for_gpu(block) && !block.has_tensors) memory.note_allocation(block.range.size);
}

void Model::note_end_of(const Block& block) {
  memory.before_free(*this);
  if (!block.has_tensors) return memory.note_free(is_for_gpu(block) ? block.range.size : 0);
  tensors.each_live_in(block.range, [&](const Block& tensor) { memory.note_free(tensor.range.size); });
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
                 [&](AccessState& saved) { streams.restore(saved); },
                 [&](CommonOrder& saved) { streams.restore(saved); },
                 [&](TensorDeath& saved) { graphs.note_death(saved); },
                 [&](DestroyedHandle& saved) { destroyed.add(saved); },
                 [&](Reservation& saved) { vmm.reservations[saved.range.address] = saved; },
                 [&](Physical& saved) { vmm.add(saved); },
                 [&](Mapping& saved) { vmm.mappings[saved.address] = saved; },
                 [&](Capture& saved) { graphs.captures[saved.begin.seq] = saved; },
                 [&](Graph& saved) { graphs.restore(std::move(saved)); },
                 [&](Node& saved) { graphs.add_node(std::move(saved)); },
                 [&](OpenCall& saved) { open_calls[saved.caller.tid] = saved; },
                 [&](MemoryLevel& saved) { memory.level = saved; },
                 [&](MemoryPeak& saved) { memory.peak = std::move(saved); },
                 [&](MemorySample& saved) { memory.samples.push_back(std::move(saved)); },
                 [&](Labels& saved) { labels[saved.tid] = saved; },
             },
             state);
}

}  // namespace hipsentry
