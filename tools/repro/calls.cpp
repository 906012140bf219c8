#include "tools/repro/calls.h"

#include "tools/analysis/inputs.h"
#include "tools/analysis/replaying.h"

namespace hipsentry {
namespace {

std::vector<Record> records_to_rebuild(Model& model) {
  std::vector<Record> records;
  const auto add = [&](const Site& site, int32_t device, Event event) {
    records.push_back({site, {.tid = 1, .device = device}, std::move(event)});
  };
  const auto allocate = [&](const Block& block) {
    const bool tensor = block.kind == MemoryKind::kTensor;
    const MemoryKind kind = block.kind == MemoryKind::kPool ? MemoryKind::kDevice : block.kind;
    add(block.alloc, block.device,
        tensor ? Event(TensorAlloc{block.range.address, block.range.size})
               : Alloc{block.range.address, block.range.size, kind});
  };
  for (const auto& [id, stream] : model.streams.all()) {
    if (Streams::handle_of(id) == id) add({}, stream.device, StreamCreate{id, stream.nonblocking});
  }
  for (const auto& [address, reservation] : model.vmm.reservations)
    add(reservation.site, 0, VmmReserve{address, reservation.range.size});
  for (const auto& [id, physical] : model.vmm.physicals())
    add(physical.create, physical.device, VmmCreate{physical.handle, physical.size, physical.device});
  for (const Block& block : model.mappings.live()) {
    const Address address = block.range.address;
    const Mapping& rights = model.vmm.mappings[address];
    const Physical* physical = model.vmm.physical(rights.physical);
    const uint64_t device = Mapping::bit(block.device);
    add(block.alloc, block.device,
        VmmMap{address, block.range.size, physical != nullptr ? physical->handle : Handle{}});
    if (rights.access.seq != 0) {
      add(rights.access, block.device,
          VmmAccess{address,
                    block.range.size,
                    {{block.device, (rights.readers & device) != 0, (rights.writers & device) != 0}}});
    }
  }
  const auto allocate_all = [&](const auto& table) {
    for (const Block& block : table.live()) allocate(block);
    table.each_freed([&](const FreedBlock& freed, const std::vector<Range>& unowned) {
      if (unowned.empty()) return;
      const Block& block = freed.block;
      allocate(block);
      add(freed.free, block.device,
          block.kind == MemoryKind::kTensor ? Event(TensorFree{block.range.address}) : Free{block.range.address});
    });
  };
  allocate_all(model.blocks);
  allocate_all(model.tensors);
  std::stable_sort(records.begin(), records.end(),
                   [](const Record& a, const Record& b) { return a.site.seq < b.site.seq; });
  return records;
}

bool is_captured(const Record& record, Model& model) {
  return !model.graphs.captures.empty() &&
         std::visit(
             [&](const auto& event) {
               std::optional<Handle> handle;
               if constexpr (requires { event.stream; }) handle = event.stream;
               const Stream* stream = handle ? model.streams.find(Streams::id_of(record.caller, *handle)) : nullptr;
               return stream != nullptr && stream->capture != 0;
             },
             record.event);
}

}  // namespace

std::vector<TracedCall> read_calls(const Trace& trace, uint64_t until, const std::function<bool(Record&)>& keep,
                                   const std::function<void(std::vector<TracedCall>&)>& thin_out) {
  constexpr size_t kMany = 10'000;
  std::vector<TracedCall> calls;
  size_t next_thinning = kMany;
  const auto offer = [&](Record record) {
    if (!keep(record)) return;
    const std::optional<Error> error = error_in(record.event);
    calls.push_back({std::move(record), error});
    if (!thin_out || calls.size() < next_thinning) return;
    thin_out(calls);
    next_thinning = 2 * calls.size() + kMany;
  };
  Replay start(trace);
  start.run({.until = 0});
  for (Record& record : records_to_rebuild(start.checker.model())) offer(std::move(record));

  Replay replay(trace);
  run_replay(replay, {.until = until, .observe = [&](const Record& record) {
                        const auto* result = std::get_if<Return>(&record.event);
                        if (result == nullptr && !is_captured(record, replay.checker.model())) offer(record);
                        if (result == nullptr || !result->error) return;
                        for (auto call = calls.rbegin(); call != calls.rend() && call->record.site.seq >= result->call;
                             ++call) {
                          if (call->record.site.seq == result->call) call->error = result->error;
                          if (result->call == 0) break;
                        }
                      }});
  return calls;
}

}  // namespace hipsentry
