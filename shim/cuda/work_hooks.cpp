// The CUDA driver's launches, streams, events, graphs and contexts.
#include "shim/cuda/runtime.h"
#include "shim/hip/stream_calls.h"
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

/// For the kinds of node that are not decoded, this still forgets what the node named before.
int edit_node(CudaCall& call, std::optional<Handle> graph, void* const* node, bool added,
              const CudaKernelNode* kernel = nullptr) {
  return call.then([&] {
    const NodeWork work =
        kernel == nullptr
            ? NodeWork{}
            : kernel_work(call.driver().kernel(kernel->function != nullptr ? kernel->function : kernel->kernel),
                          kernel->arguments, kernel->extra);
    return GraphNode{graph, handle_of(*node), added, work};
  });
}

}  // namespace

// The CUDA runtime, even where it is linked statically, gets every function from here.
HIPSENTRY_HOOK(LayerCall, cuGetProcAddress_v2,
               (const char* /*symbol*/, void** function, int /*version*/, uint64_t /*flags*/, void* /*result*/)) {
  const int status = call.forward();
  if (status == Call::kSuccess && function != nullptr) *function = intercepted(*function);
  return status;
}
HIPSENTRY_ALIAS(cuGetProcAddress, cuGetProcAddress_v2)

HIPSENTRY_FREQUENT(cuLaunchKernel)
CUDA_HOOK_TWINS(cuLaunchKernel, _ptsz,
                (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                 unsigned /*shared*/, void* stream, void** arguments, void** extra)) {
  return call.submit(
      launch_of(call.driver().kernel(function), call.stream(stream), {gx, gy, gz}, {bx, by, bz}, arguments, extra));
}

CUDA_HOOK_TWINS(cuLaunchCooperativeKernel, _ptsz,
                (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                 unsigned shared, void* stream, void** arguments)) {
  return body_of_cuLaunchKernel(call, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, nullptr);
}

HIPSENTRY_FREQUENT(cuLaunchKernelEx)
CUDA_HOOK_TWINS(cuLaunchKernelEx, _ptsz,
                (const hip::LaunchConfig* config, void* function, void** arguments, void** extra)) {
  if (config == nullptr) return call.observe();
  return call.submit(launch_of(call.driver().kernel(function), call.stream(config->stream), config->grid.dimensions(),
                               config->block.dimensions(), arguments, extra));
}

CUDA_HOOK(cuModuleUnload, (void* /*module*/)) {
  call.driver().forget_kernels();
  return call.forward();
}
HIPSENTRY_ALIAS(cuLibraryUnload, cuModuleUnload)

CUDA_HOOK(cuStreamDestroy_v2, (void* stream)) { return call.submit(StreamDestroy{handle_of(stream)}); }
CUDA_HOOK(cuCtxSynchronize_v2, (void* /*context*/)) { return synchronize_device(call); }

CUDA_HOOK_TWINS(cuStreamWaitValue64_v2, _ptsz, (void* stream, void* /*at*/, uint64_t /*value*/, unsigned /*flags*/)) {
  return wait_for_the_unseen(call, stream);
}
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamWaitValue32_v2, _ptsz, body_of_cuStreamWaitValue64_v2)

CUDA_HOOK_TWINS(cuStreamBeginCaptureToGraph, _ptsz,
                (void* stream, void* /*graph*/, const void* /*dependencies*/, const void* /*edges*/, size_t /*count*/,
                 int mode)) {
  return begin_capture(call, stream, mode);
}

CUDA_HOOK(cuGraphAddKernelNode_v2,
          (void** node, void* graph, const void* /*dependencies*/, size_t /*count*/, const CudaKernelNode* kernel)) {
  return edit_node(call, handle_of(graph), node, true, kernel);
}
CUDA_HOOK(cuGraphKernelNodeSetParams_v2, (void* node, const CudaKernelNode* kernel)) {
  return edit_node(call, std::nullopt, &node, false, kernel);
}
CUDA_HOOK(cuGraphExecKernelNodeSetParams_v2, (void* executable, void* node, const CudaKernelNode* kernel)) {
  return edit_node(call, handle_of(executable), &node, false, kernel);
}

CUDA_HOOK(cuGraphNodeSetParams, (void* node, const void* /*parameters*/)) {
  return edit_node(call, std::nullopt, &node, false);
}
HIPSENTRY_ALIAS(cuGraphMemcpyNodeSetParams, cuGraphNodeSetParams)
HIPSENTRY_ALIAS(cuGraphMemsetNodeSetParams, cuGraphNodeSetParams)
HIPSENTRY_ALIAS(cuGraphDestroyNode, cuGraphNodeSetParams)

CUDA_HOOK(cuGraphExecMemcpyNodeSetParams,
          (void* executable, void* node, const void* /*parameters*/, void* /*context*/)) {
  return edit_node(call, handle_of(executable), &node, false);
}
HIPSENTRY_ALIAS(cuGraphExecMemsetNodeSetParams, cuGraphExecMemcpyNodeSetParams)
HIPSENTRY_ALIAS(cuGraphExecNodeSetParams, cuGraphExecMemcpyNodeSetParams)

CUDA_HOOK(cuCtxEnablePeerAccess, (void* context, unsigned /*flags*/)) {
  return call.then([&] {
    int owner = 0;
    call.driver().invoke("cuCtxPushCurrent_v2", context);
    call.driver().invoke("cuCtxGetDevice", &owner);
    call.driver().invoke("cuCtxPopCurrent_v2", &context);
    return PeerAccess{call.device(), owner, true};
  });
}

CUDA_HOOK(cuCtxCreate_v3,
          (void** context, void* /*parameters*/, uint64_t /*count*/, uint64_t /*flags*/, int /*device*/)) {
  return change_context(call, context);
}
HIPSENTRY_ALIAS(cuCtxCreate_v2, cuCtxCreate_v3)
HIPSENTRY_ALIAS(cuCtxCreate_v4, cuCtxCreate_v3)

HIPSENTRY_SAME_CALL(CudaCall, cuCtxSetCurrent, change_context)
HIPSENTRY_SAME_CALL(CudaCall, cuCtxPushCurrent_v2, change_context)
HIPSENTRY_SAME_CALL(CudaCall, cuCtxPopCurrent_v2, change_context)
HIPSENTRY_SAME_CALL(CudaCall, cuCtxSynchronize, synchronize_device)
HIPSENTRY_SAME_CALL(CudaCall, cuStreamCreate, create_stream)
HIPSENTRY_SAME_CALL(CudaCall, cuStreamCreateWithPriority, create_priority_stream)
HIPSENTRY_SAME_CALL(CudaCall, cuEventDestroy_v2, destroy_event)
HIPSENTRY_SAME_CALL(CudaCall, cuEventSynchronize, synchronize_event)
HIPSENTRY_SAME_CALL(CudaCall, cuEventQuery, query_event)
HIPSENTRY_SAME_CALL(CudaCall, cuEventElapsedTime, time_events)
HIPSENTRY_SAME_CALL(CudaCall, cuEventElapsedTime_v2, time_events)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphInstantiateWithFlags, instantiate)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphExecUpdate_v2, update_executable)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphClone, clone_graph)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphNodeSetEnabled, enable_node)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphDestroy, destroy_graph)
HIPSENTRY_SAME_CALL(CudaCall, cuGraphExecDestroy, destroy_graph)
HIPSENTRY_SAME_TWINS(CudaCall, cuEventRecord, _ptsz, record_event)
HIPSENTRY_SAME_TWINS(CudaCall, cuEventRecordWithFlags, _ptsz, record_event_with_flags)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamWaitEvent, _ptsz, wait_for_event)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamSynchronize, _ptsz, synchronize_stream)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamQuery, _ptsz, query_stream)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamAddCallback, _ptsz, add_callback)
HIPSENTRY_SAME_TWINS(CudaCall, cuLaunchHostFunc, _ptsz, launch_host_function)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamBeginCapture_v2, _ptsz, begin_capture)
HIPSENTRY_SAME_TWINS(CudaCall, cuStreamEndCapture, _ptsz, end_capture)
HIPSENTRY_SAME_TWINS(CudaCall, cuGraphInstantiateWithParams, _ptsz, instantiate)
HIPSENTRY_SAME_TWINS(CudaCall, cuGraphLaunch, _ptsz, launch_graph)

}  // namespace hipsentry
