#include "tracer/model/graphs.h"

#include <algorithm>
#include <utility>

namespace hipsentry {
namespace {

/// A node that gives order is kept in any case, since the order that it may no longer give can cause no error.
bool may_be_any_node(const Node& node) { return (node.handle == Handle{} || node.nested) && !node.work.order; }

template <class Test>
void erase_nodes_if(Graph& graph, Test test) {
  for (auto& [handle, parts] : graph.nodes) std::erase_if(parts, test);
  std::erase_if(graph.nodes, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace

std::vector<const Node*> Graph::running_nodes() const {
  std::vector<const Node*> running;
  for (const auto& [node, parts] : nodes) {
    for (const Node& part : parts) {
      if (!part.disabled) running.push_back(&part);
    }
  }
  std::stable_sort(running.begin(), running.end(),
                   [](const Node* a, const Node* b) { return a->site.seq < b->site.seq; });
  return running;
}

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
  latest_node_ = std::max(latest_node_, node.site.seq);
  Graph& graph = get(node.graph);
  if (!graph.executable && node.handle != Handle{}) owners_[node.handle] = node.graph;
  graph.has_unknown_nodes |= may_be_any_node(node);
  graph.nodes[node.handle].push_back(std::move(node));
}

void Graphs::add_child(Handle graph, Handle node, Handle child) {
  const Graph* source = find(child);
  if (source == nullptr || child == graph) return;
  for (const Node* part : source->running_nodes())
    add_node({.graph = graph,
              .handle = node,
              .site = part->site,
              .work = part->work,
              .nested = true,
              .tensors = part->tensors});
}

void Graphs::erase_node(Graph& graph, Handle node) {
  graph.clean_at = 0;
  if (graph.nodes.erase(node) == 0 && std::exchange(graph.has_unknown_nodes, false))
    erase_nodes_if(graph, may_be_any_node);
}

void Graphs::apply(const GraphNode& edit, const Site& site, std::vector<NamedTensor> tensors) {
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
    const auto known = graph.nodes.find(edit.node);
    disabled = known != graph.nodes.end() && known->second.front().disabled;
    erase_node(graph, edit.node);
  }
  add_node({.graph = graph.handle,
            .handle = edit.node,
            .site = site,
            .work = edit.work,
            .disabled = disabled,
            .tensors = std::move(tensors)});
  if (edit.child) add_child(graph.handle, edit.node, *edit.child);
}

void Graphs::apply(const GraphNodeEnable& edit) {
  Graph& graph = get(edit.graph);
  if (const auto known = graph.nodes.find(edit.node); known != graph.nodes.end()) {
    known->second.front().disabled = !edit.enabled;
  } else if (!edit.enabled) {
    erase_node(graph, edit.node);
    add_node({.graph = edit.graph, .handle = edit.node, .disabled = true});
  }
}

void Graphs::apply(const GraphCopy& copy) {
  const Graph* from = find(copy.from);
  auto nodes = from != nullptr ? from->nodes : decltype(from->nodes){};
  Graph& to = get(copy.to);
  // An update leaves nodes disabled, and there is no telling which of the new nodes those are.
  const bool update = copy.executable && !copy.same_nodes;
  erase_nodes_if(to, [&](const Node& node) { return !update || !node.disabled; });
  to.executable = copy.executable;
  const bool any_disabled = !to.nodes.empty();
  for (auto& [handle, parts] : nodes) {
    for (Node& node : parts) {
      node.graph = copy.to;
      if (!copy.same_nodes) node.handle = {};
      if (!any_disabled || node.work.order) add_node(std::move(node));
    }
  }
}

void Graphs::destroy(Handle handle) {
  const auto graph = graphs_.extract(handle);
  if (!graph || graph.mapped().executable) return;
  for (const auto& [node, parts] : graph.mapped().nodes) owners_.erase(node);
}

void Graphs::drop_captured(uint64_t seq) {
  for (const auto& [begin, capture] : captures) {
    auto& nodes = get(capture.graph()).nodes;
    const auto captured = nodes.find(Handle{});
    if (captured == nodes.end()) continue;
    std::vector<Node>& parts = captured->second;
    const auto is_older = [&](const Node& node) { return node.site.seq < seq; };
    const auto newer = std::find_if(parts.rbegin(), parts.rend(), is_older).base();
    parts.erase(std::remove_if(newer, parts.end(), [&](const Node& node) { return node.site.seq == seq; }),
                parts.end());
    if (parts.empty()) nodes.erase(captured);
  }
}

void Graphs::end_capture(uint64_t capture, std::optional<Handle> graph) {
  const auto ended = captures.extract(capture);
  if (!ended) return;
  auto collected = graphs_.extract(ended.mapped().graph());
  if (!graph || !collected) return;
  for (Node& node : collected.mapped().nodes[Handle{}]) {
    node.graph = *graph;
    add_node(std::move(node));
  }
}

void Graphs::note_death(const TensorDeath& death) {
  if (!deaths_.empty() && deaths_.size() >= most_deaths_) deaths_.erase(deaths_.begin());
  deaths_[death.made] = death.free;
}

const Site* Graphs::death_of(uint64_t made) const {
  const auto found = deaths_.find(made);
  return found != deaths_.end() ? &found->second : nullptr;
}

void Graphs::restore(Graph graph) {
  const Handle handle = graph.handle;
  graphs_[handle] = std::move(graph);
}

}  // namespace hipsentry
