// The CUDA driver's launches, streams, events, graphs and contexts.
#include "shim/hooks/calls.h"
#include "shim/hooks/node_calls.h"
#include "shim/hooks/stream_calls.h"
#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

struct CudaKernelNode {
  void* function;
  hip::Dim3 grid, block;
  uint32_t shared_bytes;
  void** arguments;
  void** extra;
  void* kernel;  ///< Read only if there is no function, since the struct's first version ends before it.
};

int set_kernel(CudaCall& call, NodeTarget target, const CudaKernelNode* kernel) {
  if (kernel == nullptr) return call.observe();
  check_graph_of(call, target);
  return call.then([&] {
    const KnownKernel known = call.kernels().of(kernel->function != nullptr ? kernel->function : kernel->kernel);
    return GraphNode{target.graph, handle_of(*target.node), target.added,
                     call.work_of(known, {kernel->arguments, kernel->extra})};
  });
}

}  // namespace

// The CUDA runtime, even where it is linked statically, gets every function from here.
HOOK(PlainCall, cuGetProcAddress_v2, const char* /*symbol*/, void** function, int /*version*/, uint64_t /*flags*/,
     void* /*result*/) {
  const int status = call.forward();
  if (status == kSuccess && function != nullptr) *function = intercepted(*function);
  return status;
}
HOOK_AS(PlainCall, cuGetProcAddress, on_cuGetProcAddress_v2)

HOOK_PAIR(CudaCall, cuLaunchKernel, _ptsz, void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
          unsigned by, unsigned bz, unsigned /*shared*/, void* stream, void** arguments, void** extra) {
  return call.submit(
      call.launch_of(call.kernels().of(function), stream, {gx, gy, gz}, {bx, by, bz}, {arguments, extra}));
}

HOOK_PAIR(CudaCall, cuLaunchCooperativeKernel, _ptsz, void* function, unsigned gx, unsigned gy, unsigned gz,
          unsigned bx, unsigned by, unsigned bz, unsigned shared, void* stream, void** arguments) {
  return on_cuLaunchKernel(call, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, nullptr);
}

HOOK_PAIR(CudaCall, cuLaunchKernelEx, _ptsz, const hip::LaunchConfig* config, void* function, void** arguments,
          void** extra) {
  if (config == nullptr) return call.observe();
  return call.submit(call.launch_of(call.kernels().of(function), config->stream, config->grid.dimensions(),
                                    config->block.dimensions(), {arguments, extra}));
}

// Each of these may end some kernels, whose handles are then given to others. A context's end also changes the device.
HOOK(LayerCall, cuModuleUnload, void* /*module_context_or_device*/) {
  if (LoadedCuda* cuda = LayerCall::shim().cuda()) {
    cuda->kernels.forget_all();
    cuda->memory.pin_again();
  }
  Call::forget_device();
  return call.forward();
}
HOOK_AS(LayerCall, cuLibraryUnload, on_cuModuleUnload)
HOOK_AS(LayerCall, cuDevicePrimaryCtxReset, on_cuModuleUnload)
HOOK_AS(LayerCall, cuDevicePrimaryCtxReset_v2, on_cuModuleUnload)
HOOK_AS(LayerCall, cuDevicePrimaryCtxRelease, on_cuModuleUnload)
HOOK_AS(LayerCall, cuDevicePrimaryCtxRelease_v2, on_cuModuleUnload)
HOOK_AS(LayerCall, cuCtxDestroy, on_cuModuleUnload)
HOOK_AS(LayerCall, cuCtxDestroy_v2, on_cuModuleUnload)
HOOK_AS(LayerCall, cuCtxDetach, on_cuModuleUnload)
HOOK_AS(LayerCall, cuGreenCtxDestroy, on_cuModuleUnload)

HOOK(CudaCall, cuStreamDestroy_v2, void* stream) {
  return destroy_stream(call, stream, [&] { return call.forward(); });
}
HOOK(CudaCall, cuGreenCtxStreamCreate, void** stream, void* /*context*/, unsigned flags, int /*priority*/) {
  return create_stream(call, stream, flags);
}
HOOK(CudaCall, cuIpcOpenEventHandle, void** event, hip::IpcHandle /*handle*/) { return create_event(call, event, 0); }
HOOK(CudaCall, cuEventCreateFromEGLSync, void** event, void* /*sync*/, unsigned flags) {
  return create_event(call, event, flags);
}

HOOK(CudaCall, cuGraphInstantiate_v2, void** executable, void* graph, void* /*failed_node*/, char* /*log*/,
     size_t /*log_size*/) {
  return instantiate(call, executable, graph, 0);
}
HOOK_AS(CudaCall, cuGraphInstantiate, on_cuGraphInstantiate_v2)

HOOK(CudaCall, cuCtxSynchronize_v2, void* /*context*/) { return synchronize_device(call); }

HOOK_PAIR(CudaCall, cuStreamWaitValue64_v2, _ptsz, void* stream, void* /*at*/, uint64_t /*value*/, unsigned /*flags*/) {
  return wait_for_the_unseen(call, stream);
}
HOOK_PAIR_AS(CudaCall, cuStreamWaitValue32_v2, _ptsz, on_cuStreamWaitValue64_v2)

HOOK_PAIR(CudaCall, cuStreamBatchMemOp_v2, _ptsz, void* stream, unsigned /*count*/, void* /*operations*/,
          unsigned /*flags*/) {
  return wait_for_the_unseen(call, stream);
}

HOOK_PAIR(CudaCall, cuWaitExternalSemaphoresAsync, _ptsz, const void* /*semaphores*/, const void* /*parameters*/,
          unsigned /*count*/, void* stream) {
  return wait_for_the_unseen(call, stream);
}

HOOK_PAIR(CudaCall, cuStreamBeginCaptureToGraph, _ptsz, void* stream, void* /*graph*/, const void* /*dependencies*/,
          const void* /*edges*/, size_t /*count*/, int mode) {
  return begin_capture(call, stream, mode);
}

HOOK(CudaCall, cuGraphAddKernelNode_v2, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const CudaKernelNode* kernel) {
  return set_kernel(call, new_node(node, graph), kernel);
}
HOOK(CudaCall, cuGraphKernelNodeSetParams_v2, void* node, const CudaKernelNode* kernel) {
  return set_kernel(call, in_graph(node), kernel);
}
HOOK(CudaCall, cuGraphExecKernelNodeSetParams_v2, void* executable, void* node, const CudaKernelNode* kernel) {
  return set_kernel(call, in_executable(executable, node), kernel);
}

HOOK_AS(CudaCall, cuGraphAddEventRecordNode, add_event_node<NodeOrder::Action::kRecord>)
HOOK_AS(CudaCall, cuGraphEventRecordNodeSetEvent, set_event_in_graph<NodeOrder::Action::kRecord>)
HOOK_AS(CudaCall, cuGraphExecEventRecordNodeSetEvent, set_event_in_executable<NodeOrder::Action::kRecord>)
HOOK_AS(CudaCall, cuGraphAddEventWaitNode, add_event_node<NodeOrder::Action::kWait>)
HOOK_AS(CudaCall, cuGraphEventWaitNodeSetEvent, set_event_in_graph<NodeOrder::Action::kWait>)
HOOK_AS(CudaCall, cuGraphExecEventWaitNodeSetEvent, set_event_in_executable<NodeOrder::Action::kWait>)
HOOK_AS(CudaCall, cuGraphAddHostNode, add_order_node<NodeOrder::Action::kCallHost>)
HOOK_AS(CudaCall, cuGraphAddExternalSemaphoresWaitNode, add_order_node<NodeOrder::Action::kWait>)
HOOK_AS(CudaCall, cuGraphAddBatchMemOpNode, add_order_node<NodeOrder::Action::kWait>)

// The other kinds of node are not decoded. An edit still ends what the node named before.
HOOK(CudaCall, cuGraphAddNode, void** node, void* graph, const void* /*dependencies*/, size_t /*count*/,
     const hip::GraphNodeParams* parameters) {
  return set_node(call, new_node(node, graph), {.order = order_of(parameters)});
}
HOOK(CudaCall, cuGraphAddNode_v2, void** node, void* graph, const void* dependencies, const void* /*edges*/,
     size_t count, const hip::GraphNodeParams* parameters) {
  return on_cuGraphAddNode(call, node, graph, dependencies, count, parameters);
}
HOOK(CudaCall, cuGraphNodeSetParams, void* node, const hip::GraphNodeParams* parameters) {
  return set_node(call, in_graph(node), {.order = order_of(parameters)});
}
HOOK(CudaCall, cuGraphExecNodeSetParams, void* executable, void* node, const hip::GraphNodeParams* parameters) {
  return set_node(call, in_executable(executable, node), {.order = order_of(parameters)});
}

HOOK(CudaCall, cuGraphMemcpyNodeSetParams, void* node, const void* /*parameters*/) {
  return set_node(call, in_graph(node), {});
}
HOOK_AS(CudaCall, cuGraphMemsetNodeSetParams, on_cuGraphMemcpyNodeSetParams)
HOOK_AS(CudaCall, cuGraphDestroyNode, on_cuGraphMemcpyNodeSetParams)

HOOK(CudaCall, cuGraphExecMemcpyNodeSetParams, void* executable, void* node, const void* /*parameters*/,
     void* /*context*/) {
  return set_node(call, in_executable(executable, node), {});
}
HOOK_AS(CudaCall, cuGraphExecMemsetNodeSetParams, on_cuGraphExecMemcpyNodeSetParams)

HOOK(CudaCall, cuCtxEnablePeerAccess, void* context, unsigned /*flags*/) {
  return call.then([&] { return PeerAccess{call.device(), call.driver().device_of_context(context), true}; });
}

HOOK(CudaCall, cuCtxCreate_v3, void** context, void* /*parameters*/, uint64_t /*count*/, uint64_t /*flags*/,
     int /*device*/) {
  return change_context(call, context);
}
HOOK_AS(CudaCall, cuCtxCreate_v2, on_cuCtxCreate_v3)
HOOK_AS(CudaCall, cuCtxCreate_v4, on_cuCtxCreate_v3)

HOOK_AS(CudaCall, cuCtxSetCurrent, change_context)
HOOK_AS(CudaCall, cuCtxPushCurrent_v2, change_context)
HOOK_AS(CudaCall, cuCtxPopCurrent_v2, change_context)
HOOK_AS(CudaCall, cuCtxSynchronize, synchronize_device)
HOOK_AS(CudaCall, cuStreamCreate, create_stream)
HOOK_AS(CudaCall, cuStreamCreateWithPriority, create_priority_stream)
HOOK_AS(CudaCall, cuEventCreate, create_event)
HOOK_AS(CudaCall, cuEventDestroy_v2, destroy_event)
HOOK_AS(CudaCall, cuEventSynchronize, synchronize_event)
HOOK_AS(CudaCall, cuEventQuery, query_event)
HOOK_AS(CudaCall, cuEventElapsedTime, time_events)
HOOK_AS(CudaCall, cuEventElapsedTime_v2, time_events)
HOOK_AS(CudaCall, cuGraphInstantiateWithFlags, instantiate)
HOOK_AS(CudaCall, cuGraphExecUpdate_v2, update_executable)
HOOK_AS(CudaCall, cuGraphClone, clone_graph)
HOOK_AS(CudaCall, cuGraphNodeSetEnabled, enable_node)
HOOK_AS(CudaCall, cuGraphDestroy, destroy_graph)
HOOK_AS(CudaCall, cuGraphExecDestroy, destroy_executable)
HOOK_PAIR_AS(CudaCall, cuEventRecord, _ptsz, record_event)
HOOK_PAIR_AS(CudaCall, cuEventRecordWithFlags, _ptsz, record_event_with_flags)
HOOK_PAIR_AS(CudaCall, cuStreamWaitEvent, _ptsz, wait_for_event)
HOOK_PAIR_AS(CudaCall, cuStreamSynchronize, _ptsz, synchronize_stream)
HOOK_PAIR_AS(CudaCall, cuStreamQuery, _ptsz, query_stream)
HOOK_PAIR_AS(CudaCall, cuStreamAddCallback, _ptsz, add_callback)
HOOK_PAIR_AS(CudaCall, cuLaunchHostFunc, _ptsz, launch_host_function)
HOOK_PAIR_AS(CudaCall, cuStreamBeginCapture_v2, _ptsz, begin_capture)
HOOK_PAIR_AS(CudaCall, cuStreamEndCapture, _ptsz, end_capture)
HOOK_PAIR_AS(CudaCall, cuGraphInstantiateWithParams, _ptsz, instantiate)
HOOK_PAIR_AS(CudaCall, cuGraphLaunch, _ptsz, launch_graph)

}  // namespace hipsentry
