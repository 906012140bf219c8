// All that is known about one process. The checks read it and update it; a checkpoint is all of it, as lines.
#pragma once

#include "tracer/model/block_table.h"
#include "tracer/model/destroyed_handles.h"
#include "tracer/model/graphs.h"
#include "tracer/model/memory_history.h"
#include "tracer/model/summary.h"
#include "tracer/model/tensor_table.h"
#include "tracer/model/virtual_memory.h"

namespace hipsentry {

enum class Layer : uint8_t { kBlock, kMapping, kTensor, kDriver };
constexpr auto enum_names(Layer /*layer*/) { return names("block", "mapping", "tensor", "driver"); }

struct LiveState {
  Layer layer = Layer::kBlock;
  Block block;
  HIPSENTRY_LINE("state.live", ("layer", layer), ("block", block))
};

struct FreedState {
  Layer layer = Layer::kBlock;
  FreedBlock freed;
  std::vector<Range> unowned;
  HIPSENTRY_LINE("state.freed", ("layer", layer), ("freed", freed), ("unowned", unowned))
};

/// What is left to do when a blocking call returns. The virtual memory calls come last.
enum class PendingEffect : uint8_t {
  kNone,
  kFree,
  kUnknownFree,
  kUnregister,
  kRelease,
  kAddressFree,
  kMap,
  kUnmap,
  kAccess
};
constexpr auto enum_names(PendingEffect /*effect*/) {
  return names("none", "free", "unknown-free", "unregister", "release", "address-free", "map", "unmap", "access");
}

/// A call that has begun and not returned.
struct OpenCall {
  Site site;
  Caller caller;
  PendingEffect effect = PendingEffect::kNone;
  std::optional<Scope> waits_for;
  Handle handle{};  ///< The stream or event that it waits for, or the physical allocation that it names.
  Range range;
  std::vector<Grant> grants;
  bool valid = false;  ///< The checks have seen all that the call's success depends on, and found it in order.
  HIPSENTRY_LINE("state.call", ("site", site), ("caller", caller), ("sequel", effect), ("waits_for", waits_for),
                 ("handle", handle), ("range", range), ("grants", grants), ("valid", valid))
};

struct Labels {
  uint32_t tid = 0;
  std::vector<std::string> open;
  uint64_t unrecorded = 0;  ///< Ranges nested too deep to keep.
  HIPSENTRY_LINE("state.labels", ("tid", tid), ("open", open), ("unrecorded", unrecorded))
};

using State = std::variant<Summary, LiveState, FreedState, Stream, Marker, Reservation, Physical, Mapping, Capture,
                           Graph, Node, OpenCall, Labels, AccessState, CommonOrder, TensorDeath, DestroyedHandle,
                           MemoryLevel, MemoryPeak, MemorySample>;

/// How many freed blocks of each layer are remembered, unless the trace's size limit asks for fewer.
constexpr size_t kDefaultHistory = 8192;

struct Model {
  explicit Model(size_t history)
      : blocks(history),
        mappings(history),
        tensors(history),
        driver(history),
        streams(history),
        graphs(history),
        destroyed(history) {}

  BlockTable blocks;
  BlockTable mappings;
  TensorTable tensors;
  BlockTable driver;  ///< The driver's allocations that are no block's: the runtime's own, or another API's.
  VirtualMemory vmm;
  Streams streams;
  Graphs graphs;
  DestroyedHandles destroyed;
  Summary summary;
  MemoryHistory memory;
  std::unordered_map<uint32_t, OpenCall> open_calls;  ///< By thread.
  std::unordered_map<uint32_t, Labels> labels;        ///< By thread.

  /// Advances whenever an address may have stopped being usable.
  uint64_t epoch = 1;

  /// Gives the visitor the layer's table, which is one of two types.
  template <class Visitor>
  auto with_table(Layer layer, Visitor visit) {
    if (layer == Layer::kTensor) return visit(tensors);
    return visit(layer == Layer::kBlock ? blocks : layer == Layer::kMapping ? mappings : driver);
  }

  /// Whether a word with this value could be a pointer to GPU memory, live or freed.
  bool knows(Address address) {
    return blocks.knows(address) || mappings.knows(address) || vmm.reservation_at(address) != nullptr;
  }

  /// The block or else the mapping that has the address, or had it last. Null if there is none.
  Block* live_at(Address address) {
    Block* block = blocks.live_at(address);
    return block != nullptr ? block : mappings.live_at(address);
  }
  FreedBlock* freed_at(Address address) {
    FreedBlock* block = blocks.freed_at(address);
    return block != nullptr ? block : mappings.freed_at(address);
  }

  bool has_seen_memory() const {
    return blocks.bounds().size != 0 || mappings.bounds().size != 0 || !vmm.reservations.empty();
  }

  /// Gives the range to a new owner. Whatever still claims it must have been released unseen.
  void make_room(Range range);

  /// These tell the memory's history of a block or a mapping. Call the second while it is live; its tensors go with it.
  void note_start_of(const Block& block);
  void note_end_of(const Block& block);

  /// Counts the block's bytes as used, or stops counting them.
  void charge(const Block& block);
  void discharge(const Block& block);

  template <class Sink>
  void save(Sink& sink) {
    sink(summary);
    for (const Layer layer : {Layer::kBlock, Layer::kMapping, Layer::kTensor, Layer::kDriver}) {
      with_table(layer, [&](const auto& table) {
        for (const Block& block : table.live()) sink(LiveState{layer, block});
        table.each_freed([&](const FreedBlock& freed, const std::vector<Range>& unowned) {
          sink(FreedState{layer, freed, unowned});
        });
      });
    }
    vmm.save(sink);
    streams.save(sink);
    graphs.save(sink);
    destroyed.save(sink);
    memory.save(sink);
    for (const auto& [tid, call] : open_calls) sink(call);
    for (const auto& [tid, open] : labels) sink(open);
  }

  void restore(State state);
};

/// Lets std::visit take one lambda for each alternative.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace hipsentry
