// All that is known about one process. The checks read it and update it; a checkpoint is all of it, as lines.
#pragma once

#include "tracer/model/block_table.h"
#include "tracer/model/graphs.h"
#include "tracer/model/summary.h"
#include "tracer/model/tensor_table.h"
#include "tracer/model/virtual_memory.h"

namespace hipsentry {

enum class Layer : uint8_t { kBlock, kMapping, kTensor, kDriver };
constexpr auto enum_names(Layer /*layer*/) { return names("block", "mapping", "tensor", "driver"); }

struct LiveState {
  Layer layer = Layer::kBlock;
  Block block;
  HIPSENTRY_LINE("state.live", layer, block)
};

struct FreedState {
  Layer layer = Layer::kBlock;
  FreedBlock freed;
  std::vector<Range> unowned;
  HIPSENTRY_LINE("state.freed", layer, freed, unowned)
};

/// What is left to do when a blocking call returns. The virtual memory calls come last.
enum class Sequel : uint8_t { kNone, kFree, kUnknownFree, kUnregister, kRelease, kAddressFree, kMap, kUnmap, kAccess };
constexpr auto enum_names(Sequel /*sequel*/) {
  return names("none", "free", "unknown-free", "unregister", "release", "address-free", "map", "unmap", "access");
}

/// A call that has begun and not returned.
struct OpenCall {
  Site site;
  Caller caller;
  Sequel sequel = Sequel::kNone;
  std::optional<Scope> waits_for;
  Handle handle{};  ///< The stream or event that it waits for, or the physical allocation that it names.
  Range range;
  std::vector<Grant> grants;
  HIPSENTRY_LINE("state.call", site, caller, sequel, waits_for, handle, range, grants)
};

struct Labels {
  uint32_t tid = 0;
  std::vector<std::string> open;
  uint64_t unrecorded = 0;  ///< Ranges nested too deep to keep.
  HIPSENTRY_LINE("state.labels", tid, open, unrecorded)
};

using State = std::variant<Summary, LiveState, FreedState, Stream, Marker, Reservation, Physical, Mapping, Capture,
                           Graph, Node, OpenCall, Labels>;

/// How many freed blocks of each layer are remembered, unless the trace's size limit asks for fewer.
constexpr size_t kDefaultHistory = 8192;

struct Model {
  explicit Model(size_t history) : blocks(history), mappings(history), tensors(history), driver(history) {}

  BlockTable blocks;
  BlockTable mappings;
  TensorTable tensors;
  BlockTable driver;  ///< The driver's allocations that are no block's: the runtime's own, or another API's.
  VirtualMemory vmm;
  Streams streams;
  Graphs graphs;
  Summary summary;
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

  /// It knows no address outside these.
  Range bounds() const;

  /// Gives the range to a new owner. Whatever still claims it must have been released unseen.
  void make_room(Range range);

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
