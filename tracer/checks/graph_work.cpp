// A graph's nodes: the tensors that they are made with, and what each launch does with them.
//
// A launch counts as one step of its stream. Its waits come before all of its work, and its records after.
#include <set>

#include "tracer/checks/accesses.h"

namespace hipsentry {
namespace {

/// From now on, the free of one of these has all graphs checked again.
std::vector<NamedTensor> tensors_named_by(const Context& context, const NodeWork& work) {
  Model& model = context.model;
  const KernelPointers pointers(context, work.kernel, work.args);
  std::vector<NamedTensor> tensors;
  const auto add = [&](Address address, const Argument* argument) {
    const Block* segment = model.live_at(address);
    if (segment == nullptr || (segment->graph_pool && segment->kind != MemoryKind::kHost)) return;
    if (argument != nullptr && pointers.trust_in(*argument, *segment) == Trust::kGuess) return;
    const std::optional<Block> tensor = model.tensors.live_at(address);
    if (!tensor) return;
    model.tensors.mark_in_graph(address);
    tensors.push_back({tensor->range, tensor->alloc});
  };
  if (work.dst) add(work.dst->address, nullptr);
  if (work.src) add(work.src->address, nullptr);
  for (const Argument& argument : work.args) add(argument.address, &argument);
  return tensors;
}

/// A graph names the same weights and the same scratch memory over and over. The last of each stays.
void drop_repeats(std::vector<Touch>& touches) {
  const auto key = [](const Touch& touch) {
    const Access& access = touch.access;
    return std::tuple(touch.block, touch.trust, touch.trust == Trust::kGuess ? Address{} : access.address,
                      access.range.size, access.effect, access.exact, access.doubt);
  };
  std::set<decltype(key(touches.front()))> seen;
  const auto is_repeat = [&](const Touch& touch) { return !seen.insert(key(touch)).second; };
  touches.erase(touches.begin(), std::remove_if(touches.rbegin(), touches.rend(), is_repeat).base());
}

/// The result holds until something is freed or edited.
void check_nodes(const Context& context, Stream& stream, Graph& graph) {
  graph.touches.clear();
  graph.order.clear();
  for (const Node* node : graph.running_nodes()) {
    if (node->work.order) graph.order.push_back(*node->work.order);
    WorkCheck work(context, stream, *node, graph.touches);
    work.check(node->work.dst, node->work.src);
    work.check_arguments();
  }
  drop_repeats(graph.touches);
  graph.clean_at = context.findings.raised().empty() ? context.model.epoch : 0;
}

void replay(const Context& context, Stream& stream, const Graph& graph) {
  using enum NodeOrder::Action;
  Streams& streams = context.model.streams;
  for (const NodeOrder& node : graph.order) {
    if (node.action == kWait) wait_on_stream(streams, stream, node.event);
  }
  for (const Touch& touch : graph.touches) {
    Block* block = context.model.live_at(touch.block);
    if (block == nullptr) continue;
    Access* access = place_for_access(context, stream, touch.trust);
    if (access != nullptr) *access = touch.access;
    use_block(context, stream, *block, touch.access.kernel, touch.trust, access, touch.tensor_made);
  }
  for (const NodeOrder& node : graph.order) {
    if (node.action == kRecord && node.event) streams.extend_event(*node.event, stream);
    // Its function is not wrapped, since the program can read that back. So it may tell the host at any moment.
    if (node.action == kCallHost) streams.finish_stream(stream, context.site.seq);
  }
}

}  // namespace

void capture(const Context& context, const Stream& stream, NodeWork work) {
  Graphs& graphs = context.model.graphs;
  std::vector<NamedTensor> tensors = tensors_named_by(context, work);
  graphs.add_node({.graph = graphs.captures[stream.capture].graph(),
                   .site = context.site,
                   .work = std::move(work),
                   .tensors = std::move(tensors)});
}

void apply(const Context& context, const GraphNode& edit) {
  context.model.graphs.apply(edit, context.site, tensors_named_by(context, edit.work));
}

void apply(const Context& context, const GraphLaunch& launch) {
  Model& model = context.model;
  Stream& stream = context.enqueue(launch.stream);
  if (stream.capture != 0)
    return model.graphs.add_child(model.graphs.captures[stream.capture].graph(), {}, launch.graph);
  model.streams.note_work(stream, context.site);
  model.summary.last_work = model.summary.last_kernel = context.site.seq;
  Graph* graph = model.graphs.find(launch.graph);
  if (graph == nullptr) return;
  const bool same_stream = graph->launch && graph->launch->stream == stream.id;
  graph->launch = Use{stream.id, context.site};
  if (!same_stream || graph->clean_at != model.epoch) check_nodes(context, stream, *graph);
  replay(context, stream, *graph);
}

}  // namespace hipsentry
