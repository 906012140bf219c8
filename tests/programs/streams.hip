// Stream order, graphs, devices and hangs.
#include <array>
#include <atomic>
#include <string>
#include <thread>

#include "kernels.h"
#include "scenario.h"
#include "waits.h"

namespace {

void** out(char*& pointer) { return reinterpret_cast<void**>(&pointer); }

hipGraph_t capture_touch(hipStream_t stream, char* block) {
  hipGraph_t graph = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  touch<<<1, 1, 0, stream>>>(block);  // @node
  CHECK(hipStreamEndCapture(stream, &graph));
  return graph;
}

hipKernelNodeParams touch_node(void** arguments) {
  hipKernelNodeParams node{};
  node.func = reinterpret_cast<void*>(touch);
  node.gridDim = node.blockDim = dim3(1);
  node.kernelParams = arguments;
  return node;
}

/// A block is used on one stream and freed on another, after `order` has had its say.
template <class Order>
void hand_over(hipStream_t user, hipStream_t freer, Order order) {
  char* block = nullptr;
  hipStream_t allocator = user != nullptr ? user : freer;  // HIP 5.2 cannot allocate on the null stream.
  CHECK(hipMallocAsync(out(block), kMiB, allocator));
  touch<<<1, 1, 0, user>>>(block);
  order();
  CHECK(hipFreeAsync(block, freer));
  CHECK(hipDeviceSynchronize());
}

}  // namespace

SCENARIO(use_before_async_allocation) {
  hipStream_t allocator = new_stream();
  hipStream_t user = new_stream();
  char* block = nullptr;
  CHECK(hipMallocAsync(out(block), kMiB, allocator));  // @alloc
  if (!buggy) CHECK(hipStreamWaitEvent(user, event_behind(allocator), 0));
  touch<<<1, 1, 0, user>>>(block);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(async_free_under_kernel) {
  hipStream_t user = new_stream();
  hipStream_t freer = new_stream();
  char* block = nullptr;
  CHECK(hipMallocAsync(out(block), kMiB, freer));  // @alloc
  CHECK(hipStreamSynchronize(freer));
  touch<<<1, 1, 0, user>>>(block);  // @use
  if (!buggy) CHECK(hipStreamWaitEvent(freer, event_behind(user), 0));
  TRY(hipFreeAsync(block, freer));  // @free
  CHECK(hipDeviceSynchronize());
}

SCENARIO(plain_free_of_pool_block) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  CHECK(hipMallocAsync(out(block), kMiB, stream));  // @alloc
  touch<<<1, 1, 0, stream>>>(block);                // @use
  if (!buggy) CHECK(hipStreamSynchronize(stream));
  TRY(hipFree(block));  // @free
  CHECK(hipDeviceSynchronize());
}

SCENARIO(says_if_pool_free_waits) {
  hipStream_t stream = new_stream();
  char* other = new_block(64);
  char* block = nullptr;
  CHECK(hipMallocAsync(out(block), kMiB, stream));
  say_if_it_waits("", stream, other, [&] { return hipFree(block); });
}

SCENARIO(use_after_async_free) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  CHECK(hipMallocAsync(out(block), kMiB, stream));  // @alloc
  if (buggy) CHECK(hipFreeAsync(block, stream));    // @free
  touch<<<1, 1, 0, stream>>>(block);                // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(legal_orderings) {
  hipStream_t first = new_stream();
  hipStream_t second = new_stream();
  hipStream_t third = new_stream();
  hipStream_t blocking = new_stream(hipStreamDefault);
  hand_over(first, second, [&] { CHECK(hipStreamSynchronize(first)); });
  hand_over(first, second, [&] { CHECK(hipDeviceSynchronize()); });
  hand_over(first, second, [&] { CHECK(hipEventSynchronize(event_behind(first))); });
  hand_over(first, second, [&] { std::thread([&] { CHECK(hipStreamSynchronize(first)); }).join(); });
  hand_over(first, second, [&] { CHECK(hipFree(new_block(64))); });
  hand_over(first, second, [&] {
    while (hipStreamQuery(first) == hipErrorNotReady) std::this_thread::yield();
  });
  hand_over(first, second, [&] {
    for (hipEvent_t event = event_behind(first); hipEventQuery(event) == hipErrorNotReady;) std::this_thread::yield();
  });
  hand_over(first, second, [&] {
    CHECK(hipStreamWaitEvent(third, event_behind(first), 0));
    CHECK(hipStreamWaitEvent(second, event_behind(third), 0));
  });
  hand_over(first, second, [&] {
    std::atomic<bool> ran = false;
    CHECK(hipStreamAddCallback(
        first, [](hipStream_t, hipError_t, void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, &ran, 0));
    while (!ran) std::this_thread::yield();
  });
  hand_over(blocking, nullptr, [] {});
  hand_over(nullptr, blocking, [] {});
  hand_over(blocking, second, [] { byte_at(new_block(64)); });
}

SCENARIO(graph_after_free) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  hipGraphExec_t executable = instantiate(capture_touch(stream, block));
  CHECK(hipGraphLaunch(executable, stream));
  if (buggy) CHECK(hipFree(block));         // @free
  TRY(hipGraphLaunch(executable, stream));  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(built_graph_after_free) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  char* successor = new_block(kMiB);
  char* argument = block;
  void* arguments = &argument;
  const hipKernelNodeParams kernel = touch_node(&arguments);
  hipGraph_t graph = nullptr;
  hipGraphNode_t node = nullptr;
  CHECK(hipGraphCreate(&graph, 0));
  CHECK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
  hipGraphExec_t executable = instantiate(graph);
  CHECK(hipFree(block));  // @free
  argument = successor;
  // Editing the graph does not change what was instantiated from it.
  CHECK(buggy ? hipGraphKernelNodeSetParams(node, &kernel)
              : hipGraphExecKernelNodeSetParams(executable, node, &kernel));
  TRY(hipGraphLaunch(executable, nullptr));  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(updated_graph_after_free) {
  hipStream_t stream = new_stream();
  char* old_block = new_block(kMiB);
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  hipGraphExec_t executable = instantiate(capture_touch(stream, old_block));
  hipGraphNode_t failed = nullptr;
  hipGraphExecUpdateResult result{};
  CHECK(hipGraphExecUpdate(executable, capture_touch(stream, block), &failed, &result));
  CHECK(hipFree(buggy ? block : old_block));  // @free
  TRY(hipGraphLaunch(executable, stream));    // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(child_graph_after_free) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  const hipMemsetParams fill{block, 1, 1, 0, 7, 64};
  std::array<hipGraph_t, 2> graphs{};
  hipGraphNode_t node = nullptr;
  for (hipGraph_t& graph : graphs) CHECK(hipGraphCreate(&graph, 0));
  CHECK(hipGraphAddMemsetNode(&node, graphs[0], nullptr, 0, &fill));
  CHECK(hipGraphAddChildGraphNode(&node, graphs[1], nullptr, 0, graphs[0]));
  hipGraphExec_t executable = instantiate(graphs[1]);
  if (buggy) CHECK(hipFree(block));          // @free
  TRY(hipGraphLaunch(executable, nullptr));  // @use
  CHECK(hipDeviceSynchronize());
}

// A library makes its handle, and with it an allocation, on another thread during a capture.
SCENARIO(allocation_breaks_capture) {
  hipStream_t stream = new_stream();
  char* block = new_block(64);
  hipGraph_t graph = nullptr;
  CHECK(hipStreamBeginCapture(stream, buggy ? hipStreamCaptureModeGlobal : hipStreamCaptureModeThreadLocal));
  std::thread([] {
    char* workspace = nullptr;
    TRY(hipMalloc(&workspace, kMiB));  // @use
  }).join();
  TRY(hipMemsetAsync(block, 0, 64, stream));
  TRY(hipStreamEndCapture(stream, &graph));
}

SCENARIO(query_breaks_capture) {
  hipStream_t stream = new_stream();
  hipStream_t abandoned = new_stream();
  char* block = new_block(64);
  hipGraph_t graph = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  if (buggy) TRY(hipStreamQuery(abandoned));  // @use
  touch<<<1, 1, 0, stream>>>(block);
  TRY(hipStreamEndCapture(stream, &graph));
}

SCENARIO(shares_after_free) {
  char* block = nullptr;
  hipIpcMemHandle_t handle{};
  CHECK(hipMalloc(&block, kMiB));           // @alloc
  if (buggy) CHECK(hipFree(block));         // @free
  TRY(hipIpcGetMemHandle(&handle, block));  // @use
  exit_after_sharing();
}

// The graph's own block is live by the API's rules, and the runtime loses it.
SCENARIO(fault_on_graph_memory) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  hipGraph_t graph = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync(out(block), kMiB, stream));  // @alloc
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphLaunch(instantiate(graph), stream));
  CHECK(hipStreamSynchronize(stream));
  if (buggy) drop_mapping(block);
  touch<<<1, 1, 0, stream>>>(block);  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(other_devices_block) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  CHECK(hipSetDevice(1));
  CHECK(hipMemcpyPeer(new_block(64), 1, block, 0, 64));
  if (!buggy) CHECK(hipDeviceEnablePeerAccess(0, 0));
  touch<<<1, 1>>>(block);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(probes_for_kernels) {
  hipModule_t module = nullptr;
  hipFunction_t function = nullptr;
  CHECK(hipModuleLoad(&module, CODE_OBJECT));
  for (int i = 0; buggy && i < 3000; ++i) {
    const std::string name = "variant_" + std::to_string(i);
    EXPECT(hipModuleGetFunction(&function, module, name.c_str()) != hipSuccess);  // @use
    EXPECT(hipModuleGetFunction(&function, module, (name + "b").c_str()) != hipSuccess);
  }
  CHECK(hipModuleGetFunction(&function, module, "_Z5touchPKc"));
}

SCENARIO(hangs) {
  hipStream_t stream = new_stream();
  hipStream_t bystander = new_stream();
  char* block = new_block(64);
  poke<<<1, 1, 0, bystander>>>(block, 0, 1);
  if (buggy) hold_queues();
  touch<<<1, 1, 0, stream>>>(block);
  std::puts("waiting");
  CHECK(hipStreamSynchronize(stream));  // @use
}
