#include "tracer/model/graphs.h"

#include <algorithm>

namespace hipsentry {
namespace {

bool may_be_any_node(const Node& node) { return node.handle == Handle{} || node.nested; }

}  // namespace

Graph* Graphs::find(Handle handle) {
  const auto found = graphs_.find(handle);
  return found != graphs_.end() ? &found->second : nullptr;
}

Graph& Graphs::get(Handle handle) {
  Graph& graph = graphs_[handle];
  graph.handle = handle;
  graph.clean_at = 0;
  return graph;
}

void Graphs::add_node(Node node) {
  Graph& graph = get(node.graph);
  if (!graph.executable && node.handle != Handle{}) owners_[node.handle] = node.graph;
  graph.nodes.push_back(std::move(node));
}

void Graphs::erase_node(Graph& graph, Handle node) {
  graph.clean_at = 0;
  if (std::erase_if(graph.nodes, [&](const Node& one) { return one.handle == node; }) == 0) {
    std::erase_if(graph.nodes, may_be_any_node);
  }
}

void Graphs::apply(const GraphNode& edit, const Site& site) {
  const auto owner = owners_.find(edit.node);
  if (!edit.graph && owner == owners_.end()) {
    for (auto& [handle, graph] : graphs_) {
      if (!graph.executable) erase_node(graph, edit.node);
    }
    return;
  }
  Graph& graph = get(edit.graph ? *edit.graph : owner->second);
  bool disabled = false;
  if (!edit.added) {
    disabled = std::any_of(graph.nodes.begin(), graph.nodes.end(),
                           [&](const Node& node) { return node.handle == edit.node && node.disabled; });
    erase_node(graph, edit.node);
  }
  add_node({.graph = graph.handle, .handle = edit.node, .site = site, .work = edit.work, .disabled = disabled});
  const Graph* child = edit.child ? find(*edit.child) : nullptr;
  if (child == nullptr || child == &graph) return;
  for (const Node& node : child->nodes) {
    add_node({.graph = graph.handle, .handle = edit.node, .site = node.site, .work = node.work, .nested = true});
  }
}

void Graphs::apply(const GraphNodeEnable& edit) {
  Graph& graph = get(edit.graph);
  const auto node =
      std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& one) { return one.handle == edit.node; });
  if (node != graph.nodes.end()) {
    node->disabled = !edit.enabled;
  } else if (!edit.enabled) {
    erase_node(graph, edit.node);
    add_node({.graph = edit.graph, .handle = edit.node, .disabled = true});
  }
}

void Graphs::apply(const GraphCopy& copy) {
  const Graph* from = find(copy.from);
  std::vector<Node> nodes = from != nullptr ? from->nodes : std::vector<Node>{};
  Graph& to = get(copy.to);
  // An update leaves nodes disabled, and there is no telling which of the new nodes those are.
  const bool update = copy.executable && !copy.same_nodes;
  std::erase_if(to.nodes, [&](const Node& node) { return !update || !node.disabled; });
  to.executable = copy.executable;
  if (!to.nodes.empty()) return;
  for (Node& node : nodes) {
    node.graph = copy.to;
    if (!copy.same_nodes) node.handle = {};
  }
  to.nodes = std::move(nodes);
}

void Graphs::destroy(Handle handle) {
  const auto graph = graphs_.extract(handle);
  if (!graph || graph.mapped().executable) return;
  for (const Node& node : graph.mapped().nodes) owners_.erase(node.handle);
}

void Graphs::drop_captured(uint64_t seq) {
  for (const auto& [begin, capture] : captures) {
    std::erase_if(get(capture.graph()).nodes, [&](const Node& node) { return node.site.seq == seq; });
  }
}

void Graphs::end_capture(uint64_t capture, std::optional<Handle> graph) {
  const auto ended = captures.extract(capture);
  if (!ended) return;
  auto collected = graphs_.extract(ended.mapped().graph());
  if (!graph || !collected) return;
  for (Node& node : collected.mapped().nodes) {
    node.graph = *graph;
    add_node(std::move(node));
  }
}

void Graphs::restore(Graph graph) {
  const Handle handle = graph.handle;
  graphs_[handle] = std::move(graph);
}

}  // namespace hipsentry
