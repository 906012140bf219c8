// The memory that each graph's nodes use, through capture, editing, instantiation and update.
//
// Captured, cloned and updated nodes have handles that no call shows. When the program edits a node that is not
// known by its handle, the nodes that it might be are forgotten: a stale pointer must never cause an error.
#pragma once

#include <map>
#include <unordered_map>

#include "tracer/model/streams.h"

namespace hipsentry {

struct Node {
  Handle graph{};
  Handle handle{};  ///< Zero if not known. The nodes of a child graph all have the child's node's.
  Site site;
  NodeWork work;
  bool disabled = false;
  bool nested = false;  ///< Part of a child graph, whose own nodes can be edited under other handles.
  HIPSENTRY_LINE("state.node", graph, handle, site, work, disabled, nested)
};

struct Graph {
  Handle handle{};
  bool executable = false;
  std::optional<Use> launch;  ///< The latest.
  uint64_t clean_at = 0;      ///< The Model::epoch at which a launch last found nothing wrong.
  std::vector<Node> nodes;    ///< Saved a line each.
  HIPSENTRY_LINE("state.graph", handle, executable, launch)
};

/// Its nodes collect in a graph whose handle is the sequence number of the call that began it.
struct Capture {
  Site begin;
  bool broken = false;

  Handle graph() const { return Handle{begin.seq | uint64_t{1} << 63}; }
  HIPSENTRY_LINE("state.capture", begin, broken)
};

class Graphs {
 public:
  Graph* find(Handle handle);
  void add_node(Node node);
  void apply(const GraphNode& edit, const Site& site);
  void apply(const GraphNodeEnable& edit);
  void apply(const GraphCopy& copy);
  void destroy(Handle handle);

  /// Takes back the node that a call, which then failed, added to a capture.
  void drop_captured(uint64_t seq);
  void end_capture(uint64_t capture, std::optional<Handle> graph);

  const std::unordered_map<Handle, Graph>& all() const { return graphs_; }

  template <class Sink>
  void save(Sink& sink) const {
    for (const auto& [seq, capture] : captures) sink(capture);
    for (const auto& [handle, graph] : graphs_) {
      sink(graph);
      for (const Node& node : graph.nodes) sink(node);
    }
  }
  void restore(Graph graph);

  std::map<uint64_t, Capture> captures;

 private:
  Graph& get(Handle handle);
  /// Removes the node's work from the graph, or everything that might be the node's.
  static void erase_node(Graph& graph, Handle node);

  std::unordered_map<Handle, Graph> graphs_;
  std::unordered_map<Handle, Handle> owners_;  ///< The graph that each known node was added to.
};

}  // namespace hipsentry
