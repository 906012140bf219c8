// The memory that each graph's nodes use, through capture, editing, instantiation and update.
//
// Captured, cloned and updated nodes have handles that no call shows. When the program edits a node that is not
// known by its handle, the nodes that it might be are forgotten: a stale pointer must never cause an error.
#pragma once

#include <map>
#include <unordered_map>

#include "tracer/model/streams.h"

namespace hipsentry {

/// A tensor that was live when a node came to name it.
struct NamedTensor {
  Range range;
  Site alloc;
  HIPSENTRY_FIELDS(("range", range), ("alloc", alloc))
};

/// The free of such a tensor. It may be long before the next launch, when the history of tensors no longer has it.
struct TensorDeath {
  uint64_t made = 0;
  Site free;
  HIPSENTRY_LINE("state.death", ("made", made), ("free", free))
};

struct Node {
  Handle graph{};
  Handle handle{};  ///< Zero if not known. The nodes of a child graph all have the child's node's.
  Site site;
  NodeWork work;
  bool disabled = false;
  bool nested = false;  ///< Part of a child graph, whose own nodes can be edited under other handles.
  std::vector<NamedTensor> tensors;
  HIPSENTRY_LINE("state.node", ("graph", graph), ("handle", handle), ("site", site), ("work", work),
                 ("disabled", disabled), ("nested", nested), ("tensors", tensors))
};

struct Graph {
  Handle handle{};
  bool executable = false;
  std::optional<Use> launch;                  ///< The latest.
  uint64_t clean_at = 0;                      ///< The Model::epoch at which a launch last found nothing wrong.
  std::map<Handle, std::vector<Node>> nodes;  ///< By their handles. Saved a line each.
  bool has_unknown_nodes = false;

  // Worked out from the nodes, and valid for as long as `clean_at` is.
  std::vector<Touch> touches;
  std::vector<NodeOrder> order;

  /// Those that are enabled, in the order of their making.
  std::vector<const Node*> running_nodes() const;
  HIPSENTRY_LINE("state.graph", ("handle", handle), ("executable", executable), ("launch", launch))
};

/// Its nodes collect in a graph whose handle is the sequence number of the call that began it, with the top bit set.
struct Capture {
  Site begin;
  bool broken = false;

  Handle graph() const { return Handle{begin.seq | uint64_t{1} << 63}; }
  HIPSENTRY_LINE("state.capture", ("begin", begin), ("broken", broken))
};

class Graphs {
 public:
  explicit Graphs(size_t most_deaths) : most_deaths_(most_deaths) {}

  Graph* find(Handle handle);
  void add_node(Node node);
  /// Adds the child's nodes to the graph, all under one handle.
  void add_child(Handle graph, Handle node, Handle child);
  void apply(const GraphNode& edit, const Site& site, std::vector<NamedTensor> tensors);
  void apply(const GraphNodeEnable& edit);
  void apply(const GraphCopy& copy);
  void destroy(Handle handle);

  /// Takes back the node that a call, which then failed, added to a capture.
  void drop_captured(uint64_t seq);
  void end_capture(uint64_t capture, std::optional<Handle> graph);

  HIPSENTRY_RARE void note_death(const TensorDeath& death);
  /// The free of the tensor that the call `made` made, or null.
  const Site* death_of(uint64_t made) const;

  /// Whether a graph has been given a node since the call `seq`, and some graph is still there.
  bool may_name_memory_from(uint64_t seq) const {
    return !captures.empty() || (latest_node_ > seq && !graphs_.empty());
  }

  template <class Sink>
  void save(Sink& sink) const {
    for (const auto& [seq, capture] : captures) sink(capture);
    for (const auto& [handle, graph] : graphs_) {
      sink(graph);
      for (const auto& [node, parts] : graph.nodes) {
        for (const Node& part : parts) sink(part);
      }
    }
    for (const auto& [made, free] : deaths_) sink(TensorDeath{made, free});
  }
  void restore(Graph graph);

  std::map<uint64_t, Capture> captures;

 private:
  Graph& get(Handle handle);
  /// Removes the node's work from the graph, or everything that might be the node's.
  static void erase_node(Graph& graph, Handle node);

  std::unordered_map<Handle, Graph> graphs_;
  std::unordered_map<Handle, Handle> owners_;  ///< The graph that each known node was added to.
  std::map<uint64_t, Site> deaths_;
  size_t most_deaths_;
  uint64_t latest_node_ = 0;
};

}  // namespace hipsentry
