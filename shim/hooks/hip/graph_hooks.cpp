// Captures, and the calls that build, edit and launch graphs.
#include "shim/hooks/copies.h"
#include "shim/hooks/node_calls.h"
#include "shim/hooks/stream_calls.h"

namespace hipsentry {
namespace {

using hip::CopyKind;

int set_copy(HipCall& call, NodeTarget target, const CopyOperands& operands) {
  return set_node(call, target, {.dst = operands.dst, .src = operands.src});
}

int set_kernel(HipCall& call, NodeTarget target, const hip::KernelNodeParams* kernel) {
  if (kernel == nullptr) return call.observe();
  const KnownKernel known = HipCall::shim().hip_kernels.of_stub(call.hip(), kernel->function);
  return set_node(call, target, call.work_of(known, {kernel->arguments, kernel->extra}));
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
  return set_node(call, target, {.order = order_of(node)});
}

}  // namespace

// --- Capture

HOOK_PAIR(HipCall, hipStreamBeginCapture, _spt, void* stream, int mode) {
  const auto streams_stay = call.memory().retry.keep_out();
  const auto events_stay = call.memory().pools.keep_out();
  return begin_capture(call, stream, mode);
}

HOOK(HipCall, hipStreamBeginCaptureToGraph, void* stream, void* /*graph*/, const void* /*dependencies*/,
     const void* /*edges*/, size_t /*count*/, int mode) {
  return on_hipStreamBeginCapture(call, stream, mode);
}

HOOK_PAIR_AS(HipCall, hipStreamEndCapture, _spt, end_capture)

// --- Nodes

HOOK(HipCall, hipGraphAddKernelNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const hip::KernelNodeParams* kernel) {
  return set_kernel(call, new_node(node, graph), kernel);
}
HOOK(HipCall, hipGraphKernelNodeSetParams, void* node, const hip::KernelNodeParams* kernel) {
  return set_kernel(call, in_graph(node), kernel);
}
HOOK(HipCall, hipGraphExecKernelNodeSetParams, void* executable, void* node, const hip::KernelNodeParams* kernel) {
  return set_kernel(call, in_executable(executable, node), kernel);
}

HOOK(HipCall, hipGraphAddMemsetNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const hip::MemsetNodeParams* fill) {
  return set_fill(call, new_node(node, graph), fill);
}
HOOK(HipCall, hipGraphMemsetNodeSetParams, void* node, const hip::MemsetNodeParams* fill) {
  return set_fill(call, in_graph(node), fill);
}
HOOK(HipCall, hipGraphExecMemsetNodeSetParams, void* executable, void* node, const hip::MemsetNodeParams* fill) {
  return set_fill(call, in_executable(executable, node), fill);
}

// The driver-style fill's struct differs between releases, but always starts with the destination.
HOOK(HipCall, hipDrvGraphAddMemsetNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     void* const* fill, void* /*context*/) {
  return fill == nullptr ? call.observe() : set_node(call, new_node(node, graph), {.dst = bytes_at(*fill, 1)});
}
HOOK(HipCall, hipDrvGraphExecMemsetNodeSetParams, void* executable, void* node, void* const* fill, void* /*context*/) {
  return fill == nullptr ? call.observe()
                         : set_node(call, in_executable(executable, node), {.dst = bytes_at(*fill, 1)});
}

HOOK(HipCall, hipGraphAddMemcpyNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const hip::Copy3D* copy) {
  return set_copy(call, new_node(node, graph), operands_of(copy));
}
HOOK(HipCall, hipGraphMemcpyNodeSetParams, void* node, const hip::Copy3D* copy) {
  return set_copy(call, in_graph(node), operands_of(copy));
}
HOOK(HipCall, hipGraphExecMemcpyNodeSetParams, void* executable, void* node, const hip::Copy3D* copy) {
  return set_copy(call, in_executable(executable, node), operands_of(copy));
}

HOOK(HipCall, hipDrvGraphAddMemcpyNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const void* copy, void* /*context*/) {
  return set_copy(call, new_node(node, graph), operands_of_driver_3d(call, copy));
}
HOOK(HipCall, hipDrvGraphMemcpyNodeSetParams, void* node, const void* copy) {
  return set_copy(call, in_graph(node), operands_of_driver_3d(call, copy));
}
HOOK(HipCall, hipDrvGraphExecMemcpyNodeSetParams, void* executable, void* node, const void* copy, void* /*context*/) {
  return set_copy(call, in_executable(executable, node), operands_of_driver_3d(call, copy));
}

HOOK(HipCall, hipGraphAddMemcpyNode1D, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     void* dst, const void* src, size_t size, CopyKind kind) {
  return set_copy(call, new_node(node, graph), linear_copy(dst, src, size, kind));
}
HOOK(HipCall, hipGraphMemcpyNodeSetParams1D, void* node, void* dst, const void* src, size_t size, CopyKind kind) {
  return set_copy(call, in_graph(node), linear_copy(dst, src, size, kind));
}
HOOK(HipCall, hipGraphExecMemcpyNodeSetParams1D, void* executable, void* node, void* dst, const void* src, size_t size,
     CopyKind kind) {
  return set_copy(call, in_executable(executable, node), linear_copy(dst, src, size, kind));
}

HOOK(HipCall, hipGraphAddMemcpyNodeToSymbol, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const void* /*symbol*/, const void* src, size_t size, size_t /*offset*/, CopyKind kind) {
  return set_copy(call, new_node(node, graph), source_only(src, size, kind));
}
HOOK(HipCall, hipGraphMemcpyNodeSetParamsToSymbol, void* node, const void* /*symbol*/, const void* src, size_t size,
     size_t /*offset*/, CopyKind kind) {
  return set_copy(call, in_graph(node), source_only(src, size, kind));
}
HOOK(HipCall, hipGraphExecMemcpyNodeSetParamsToSymbol, void* executable, void* node, const void* /*symbol*/,
     const void* src, size_t size, size_t /*offset*/, CopyKind kind) {
  return set_copy(call, in_executable(executable, node), source_only(src, size, kind));
}

HOOK(HipCall, hipGraphAddMemcpyNodeFromSymbol, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     void* dst, const void* /*symbol*/, size_t size, size_t /*offset*/, CopyKind kind) {
  return set_copy(call, new_node(node, graph), destination_only(dst, size, kind));
}
HOOK(HipCall, hipGraphMemcpyNodeSetParamsFromSymbol, void* node, void* dst, const void* /*symbol*/, size_t size,
     size_t /*offset*/, CopyKind kind) {
  return set_copy(call, in_graph(node), destination_only(dst, size, kind));
}
HOOK(HipCall, hipGraphExecMemcpyNodeSetParamsFromSymbol, void* executable, void* node, void* dst,
     const void* /*symbol*/, size_t size, size_t /*offset*/, CopyKind kind) {
  return set_copy(call, in_executable(executable, node), destination_only(dst, size, kind));
}

HOOK(HipCall, hipGraphAddChildGraphNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     void* child) {
  return set_node(call, new_node(node, graph), {}, handle_of(child));
}
HOOK(HipCall, hipGraphExecChildGraphNodeSetParams, void* executable, void* node, void* child) {
  return set_node(call, in_executable(executable, node), {}, handle_of(child));
}

HOOK(HipCall, hipGraphAddMemAllocNode, void** /*node*/, void* /*graph*/, const void* /*dependencies*/, size_t /*count*/,
     const hip::AllocNodeParams* alloc) {
  return add_allocation(call, alloc);
}

HOOK_AS(HipCall, hipGraphAddEventRecordNode, add_event_node<NodeOrder::Action::kRecord>)
HOOK_AS(HipCall, hipGraphEventRecordNodeSetEvent, set_event_in_graph<NodeOrder::Action::kRecord>)
HOOK_AS(HipCall, hipGraphExecEventRecordNodeSetEvent, set_event_in_executable<NodeOrder::Action::kRecord>)
HOOK_AS(HipCall, hipGraphAddEventWaitNode, add_event_node<NodeOrder::Action::kWait>)
HOOK_AS(HipCall, hipGraphEventWaitNodeSetEvent, set_event_in_graph<NodeOrder::Action::kWait>)
HOOK_AS(HipCall, hipGraphExecEventWaitNodeSetEvent, set_event_in_executable<NodeOrder::Action::kWait>)
HOOK_AS(HipCall, hipGraphAddHostNode, add_order_node<NodeOrder::Action::kCallHost>)
HOOK_AS(HipCall, hipGraphAddExternalSemaphoresWaitNode, add_order_node<NodeOrder::Action::kWait>)
HOOK_AS(HipCall, hipGraphAddBatchMemOpNode, add_order_node<NodeOrder::Action::kWait>)

HOOK(HipCall, hipGraphAddNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const hip::GraphNodeParams* parameters) {
  return set_any(call, new_node(node, graph), parameters);
}
HOOK(HipCall, hipGraphNodeSetParams, void* node, const hip::GraphNodeParams* parameters) {
  return set_any(call, in_graph(node), parameters);
}
HOOK(HipCall, hipGraphExecNodeSetParams, void* executable, void* node, const hip::GraphNodeParams* parameters) {
  return set_any(call, in_executable(executable, node), parameters);
}

HOOK(HipCall, hipGraphDestroyNode, void* node) { return set_node(call, in_graph(node), {}); }

HOOK_AS(HipCall, hipGraphNodeSetEnabled, enable_node)

// --- Whole graphs

// These three give out graphs, perhaps with the handle of one that has been destroyed.

HOOK(HipCall, hipGraphCreate, void** graph, unsigned /*flags*/) {
  const int status = call.observe();
  if (status == kSuccess && graph != nullptr) call.note_new_handle(HandleKind::kGraph, *graph);
  return status;
}

HOOK(HipCall, hipGraphChildGraphNodeGetGraph, void* /*node*/, void** graph) {
  return on_hipGraphCreate(call, graph, 0);
}

HOOK_PAIR(HipCall, hipStreamGetCaptureInfo_v2, _spt, void* stream, const int* capturing, void* /*id*/, void** graph,
          void* /*dependencies*/, size_t* /*count*/) {
  const int status = ask_about_stream(call, stream, nullptr);
  if (status == kSuccess && graph != nullptr && capturing != nullptr && *capturing != 0)
    call.note_new_handle(HandleKind::kGraph, *graph);
  return status;
}

HOOK(HipCall, hipGraphInstantiate, void** executable, void* graph, void* /*failed_node*/, char* /*log*/,
     size_t /*log_size*/) {
  return instantiate(call, executable, graph, 0);
}

HOOK(HipCall, hipGraphExecUpdate, void* executable, void* graph, void* /*failed_node*/, void* result) {
  return update_executable(call, executable, graph, result);
}

HOOK_AS(HipCall, hipGraphInstantiateWithFlags, instantiate)
HOOK_AS(HipCall, hipGraphInstantiateWithParams, instantiate)
HOOK_AS(HipCall, hipGraphClone, clone_graph)
HOOK_AS(HipCall, hipGraphDestroy, destroy_graph)
HOOK_AS(HipCall, hipGraphExecDestroy, destroy_executable)
HOOK_PAIR_AS(HipCall, hipGraphLaunch, _spt, launch_graph)

}  // namespace hipsentry
