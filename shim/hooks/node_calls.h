// The calls on a graph's nodes whose parameters HIP and the CUDA driver have in common.
#pragma once

#include "shim/record/call.h"
#include "shim/rocm/hip_abi.h"

namespace hipsentry {

/// Which node a call adds or edits.
struct NodeTarget {
  std::optional<Handle> graph;
  void* const* node;
  bool added;
};

inline NodeTarget new_node(void* const* node, const void* graph) { return {handle_of(graph), node, true}; }
inline NodeTarget in_graph(void* const& node) { return {std::nullopt, &node, false}; }
inline NodeTarget in_executable(const void* executable, void* const& node) {
  return {handle_of(executable), &node, false};
}

inline void check_graph_of(Call& call, NodeTarget target) {
  const bool is_executable = target.graph && !target.added;
  if (is_executable || (target.graph && call.gpu().shows_every_graph()))
    call.check_handle(HandleKind::kGraph, Address{static_cast<uint64_t>(*target.graph)}.pointer());
}

inline int set_node(Call& call, NodeTarget target, NodeWork work, std::optional<Handle> child = {}) {
  check_graph_of(call, target);
  if (work.order && work.order->event)
    call.check_handle(HandleKind::kEvent, Address{static_cast<uint64_t>(*work.order->event)}.pointer());
  return call.then([&] {
    return GraphNode{target.graph, handle_of(*target.node), target.added, std::move(work), child};
  });
}

/// The order that a node of any type gives, if it gives any.
inline std::optional<NodeOrder> order_of(const hip::GraphNodeParams* node) {
  using enum NodeOrder::Action;
  using Params = hip::GraphNodeParams;
  if (node == nullptr) return std::nullopt;
  if (node->type == Params::kHost) return NodeOrder{kCallHost};
  if (node->type == Params::kRecordEvent) return NodeOrder{kRecord, handle_of(node->event)};
  if (node->type == Params::kWaitEvent) return NodeOrder{kWait, handle_of(node->event)};
  if (node->type == Params::kWaitSemaphore) return NodeOrder{kWait};
  return std::nullopt;
}

template <NodeOrder::Action kAction>
int add_event_node(Call& call, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/, void* event) {
  return set_node(call, new_node(node, graph), {.order = NodeOrder{kAction, handle_of(event)}});
}

template <NodeOrder::Action kAction>
int set_event_in_graph(Call& call, void* node, void* event) {
  return set_node(call, in_graph(node), {.order = NodeOrder{kAction, handle_of(event)}});
}

template <NodeOrder::Action kAction>
int set_event_in_executable(Call& call, void* executable, void* node, void* event) {
  return set_node(call, in_executable(executable, node), {.order = NodeOrder{kAction, handle_of(event)}});
}

/// A host function, or a wait for a semaphore or a value.
template <NodeOrder::Action kAction>
int add_order_node(Call& call, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
                   const void* /*parameters*/) {
  return set_node(call, new_node(node, graph), {.order = NodeOrder{kAction}});
}

}  // namespace hipsentry
