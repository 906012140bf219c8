// Captures, and the calls that build, edit and launch graphs.
#include "shim/hip/copies.h"
#include "shim/hip/kernels.h"
#include "shim/hip/stream_calls.h"
#include "shim/policy/oom_retry.h"
#include "shim/policy/pool_hold.h"

namespace hipsentry {
namespace {

using hip::CopyKind;

/// Which node a call adds or edits.
struct NodeTarget {
  std::optional<Handle> graph;
  void* const* node;
  bool added;
};

NodeTarget new_node(void* const* node, const void* graph) { return {handle_of(graph), node, true}; }
NodeTarget in_graph(void* const& node) { return {std::nullopt, &node, false}; }
NodeTarget in_executable(const void* executable, void* const& node) { return {handle_of(executable), &node, false}; }

int set_node(HipCall& call, NodeTarget target, NodeWork work, std::optional<Handle> child = {}) {
  return call.then([&] {
    return GraphNode{target.graph, handle_of(*target.node), target.added, std::move(work), child};
  });
}

int set_copy(HipCall& call, NodeTarget target, const CopyOperands& operands) {
  return set_node(call, target, {.dst = operands.dst, .src = operands.src});
}

int set_kernel(HipCall& call, NodeTarget target, const hip::KernelNodeParams* kernel) {
  if (kernel == nullptr) return call.observe();
  return set_node(call, target, kernel_work(kernel_of_stub(call, kernel->function), kernel->arguments, kernel->extra));
}

int set_fill(HipCall& call, NodeTarget target, const hip::MemsetNodeParams* fill) {
  if (fill == nullptr) return call.observe();
  return set_node(
      call, target,
      {.dst = rows_at(fill->destination, fill->pitch, product(fill->width, fill->element_size), fill->height)});
}

int add_allocation(HipCall& call, const hip::AllocNodeParams* alloc) {
  return call.then(
      [&] { return Alloc{.address = Address::of(alloc->pointer), .size = alloc->size, .kind = MemoryKind::kGraph}; });
}

int set_any(HipCall& call, NodeTarget target, const hip::GraphNodeParams* node) {
  using Params = hip::GraphNodeParams;
  if (node == nullptr) return call.observe();
  if (node->type == Params::kKernel) return set_kernel(call, target, &node->kernel);
  if (node->type == Params::kCopy) return set_copy(call, target, operands_of(&node->copy.copy));
  if (node->type == Params::kFill) return set_fill(call, target, &node->fill);
  if (node->type == Params::kChild) return set_node(call, target, {}, handle_of(node->child));
  if (node->type == Params::kAlloc && target.added) return add_allocation(call, &node->alloc);
  return call.observe();
}

}  // namespace

#define NEW_NODE void **node, void *graph, const void * /*dependencies*/, size_t /*count*/

// --- Capture

HIP_HOOK_SPT(hipStreamBeginCapture, (void* stream, int mode)) {
  const auto streams_stay = keep_retries_out();
  const auto events_stay = keep_pool_hold_out();
  return begin_capture(call, stream, mode);
}

HIP_HOOK(hipStreamBeginCaptureToGraph, (void* stream, void* /*graph*/, const void* /*dependencies*/,
                                        const void* /*edges*/, size_t /*count*/, int mode)) {
  return body_of_hipStreamBeginCapture(call, stream, mode);
}

HIPSENTRY_SAME_TWINS(HipCall, hipStreamEndCapture, _spt, end_capture)

// --- Nodes

HIP_HOOK(hipGraphAddKernelNode, (NEW_NODE, const hip::KernelNodeParams* kernel)) {
  return set_kernel(call, new_node(node, graph), kernel);
}
HIP_HOOK(hipGraphKernelNodeSetParams, (void* node, const hip::KernelNodeParams* kernel)) {
  return set_kernel(call, in_graph(node), kernel);
}
HIP_HOOK(hipGraphExecKernelNodeSetParams, (void* executable, void* node, const hip::KernelNodeParams* kernel)) {
  return set_kernel(call, in_executable(executable, node), kernel);
}

HIP_HOOK(hipGraphAddMemsetNode, (NEW_NODE, const hip::MemsetNodeParams* fill)) {
  return set_fill(call, new_node(node, graph), fill);
}
HIP_HOOK(hipGraphMemsetNodeSetParams, (void* node, const hip::MemsetNodeParams* fill)) {
  return set_fill(call, in_graph(node), fill);
}
HIP_HOOK(hipGraphExecMemsetNodeSetParams, (void* executable, void* node, const hip::MemsetNodeParams* fill)) {
  return set_fill(call, in_executable(executable, node), fill);
}

// The driver-style fill's struct differs between releases, but always starts with the destination.
HIP_HOOK(hipDrvGraphAddMemsetNode, (NEW_NODE, void* const* fill, void* /*context*/)) {
  return fill == nullptr ? call.observe() : set_node(call, new_node(node, graph), {.dst = bytes_at(*fill, 1)});
}
HIP_HOOK(hipDrvGraphExecMemsetNodeSetParams, (void* executable, void* node, void* const* fill, void* /*context*/)) {
  return fill == nullptr ? call.observe()
                         : set_node(call, in_executable(executable, node), {.dst = bytes_at(*fill, 1)});
}

HIP_HOOK(hipGraphAddMemcpyNode, (NEW_NODE, const hip::Copy3D* copy)) {
  return set_copy(call, new_node(node, graph), operands_of(copy));
}
HIP_HOOK(hipGraphMemcpyNodeSetParams, (void* node, const hip::Copy3D* copy)) {
  return set_copy(call, in_graph(node), operands_of(copy));
}
HIP_HOOK(hipGraphExecMemcpyNodeSetParams, (void* executable, void* node, const hip::Copy3D* copy)) {
  return set_copy(call, in_executable(executable, node), operands_of(copy));
}

HIP_HOOK(hipDrvGraphAddMemcpyNode, (NEW_NODE, const void* copy, void* /*context*/)) {
  return set_copy(call, new_node(node, graph), operands_of_driver_3d(call, copy));
}
HIP_HOOK(hipDrvGraphMemcpyNodeSetParams, (void* node, const void* copy)) {
  return set_copy(call, in_graph(node), operands_of_driver_3d(call, copy));
}
HIP_HOOK(hipDrvGraphExecMemcpyNodeSetParams, (void* executable, void* node, const void* copy, void* /*context*/)) {
  return set_copy(call, in_executable(executable, node), operands_of_driver_3d(call, copy));
}

HIP_HOOK(hipGraphAddMemcpyNode1D, (NEW_NODE, void* dst, const void* src, size_t size, CopyKind kind)) {
  return set_copy(call, new_node(node, graph), linear_copy(dst, src, size, kind));
}
HIP_HOOK(hipGraphMemcpyNodeSetParams1D, (void* node, void* dst, const void* src, size_t size, CopyKind kind)) {
  return set_copy(call, in_graph(node), linear_copy(dst, src, size, kind));
}
HIP_HOOK(hipGraphExecMemcpyNodeSetParams1D,
         (void* executable, void* node, void* dst, const void* src, size_t size, CopyKind kind)) {
  return set_copy(call, in_executable(executable, node), linear_copy(dst, src, size, kind));
}

HIP_HOOK(hipGraphAddMemcpyNodeToSymbol,
         (NEW_NODE, const void* /*symbol*/, const void* src, size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, new_node(node, graph), source_only(src, size, kind));
}
HIP_HOOK(hipGraphMemcpyNodeSetParamsToSymbol,
         (void* node, const void* /*symbol*/, const void* src, size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, in_graph(node), source_only(src, size, kind));
}
HIP_HOOK(hipGraphExecMemcpyNodeSetParamsToSymbol, (void* executable, void* node, const void* /*symbol*/,
                                                   const void* src, size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, in_executable(executable, node), source_only(src, size, kind));
}

HIP_HOOK(hipGraphAddMemcpyNodeFromSymbol,
         (NEW_NODE, void* dst, const void* /*symbol*/, size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, new_node(node, graph), destination_only(dst, size, kind));
}
HIP_HOOK(hipGraphMemcpyNodeSetParamsFromSymbol,
         (void* node, void* dst, const void* /*symbol*/, size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, in_graph(node), destination_only(dst, size, kind));
}
HIP_HOOK(hipGraphExecMemcpyNodeSetParamsFromSymbol, (void* executable, void* node, void* dst, const void* /*symbol*/,
                                                     size_t size, size_t /*offset*/, CopyKind kind)) {
  return set_copy(call, in_executable(executable, node), destination_only(dst, size, kind));
}

HIP_HOOK(hipGraphAddChildGraphNode, (NEW_NODE, void* child)) {
  return set_node(call, new_node(node, graph), {}, handle_of(child));
}
HIP_HOOK(hipGraphExecChildGraphNodeSetParams, (void* executable, void* node, void* child)) {
  return set_node(call, in_executable(executable, node), {}, handle_of(child));
}

HIP_HOOK(hipGraphAddMemAllocNode, (void** /*node*/, void* /*graph*/, const void* /*dependencies*/, size_t /*count*/,
                                   const hip::AllocNodeParams* alloc)) {
  return add_allocation(call, alloc);
}

HIP_HOOK(hipGraphAddNode, (NEW_NODE, const hip::GraphNodeParams* parameters)) {
  return set_any(call, new_node(node, graph), parameters);
}
HIP_HOOK(hipGraphNodeSetParams, (void* node, const hip::GraphNodeParams* parameters)) {
  return set_any(call, in_graph(node), parameters);
}
HIP_HOOK(hipGraphExecNodeSetParams, (void* executable, void* node, const hip::GraphNodeParams* parameters)) {
  return set_any(call, in_executable(executable, node), parameters);
}

HIP_HOOK(hipGraphDestroyNode, (void* node)) { return set_node(call, in_graph(node), {}); }

HIPSENTRY_SAME_CALL(HipCall, hipGraphNodeSetEnabled, enable_node)

// --- Whole graphs

HIP_HOOK(hipGraphInstantiate,
         (void** executable, void* graph, void* /*failed_node*/, char* /*log*/, size_t /*log_size*/)) {
  return instantiate(call, executable, graph, 0);
}

HIP_HOOK(hipGraphExecUpdate, (void* executable, void* graph, void* /*failed_node*/, void* result)) {
  return update_executable(call, executable, graph, result);
}

HIPSENTRY_SAME_CALL(HipCall, hipGraphInstantiateWithFlags, instantiate)
HIPSENTRY_SAME_CALL(HipCall, hipGraphInstantiateWithParams, instantiate)
HIPSENTRY_SAME_CALL(HipCall, hipGraphClone, clone_graph)
HIPSENTRY_SAME_CALL(HipCall, hipGraphDestroy, destroy_graph)
HIPSENTRY_SAME_CALL(HipCall, hipGraphExecDestroy, destroy_graph)
HIPSENTRY_SAME_TWINS(HipCall, hipGraphLaunch, _spt, launch_graph)

}  // namespace hipsentry
