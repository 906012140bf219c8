// Races on live memory, the order that a graph's nodes give, and pointers that are not what they seem.
#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "kernels.h"
#include "scenario.h"

namespace {

/// A graph whose kernel reads a pool's block, with two streams to launch it and to free the block on.
struct GraphOverPoolBlock {
  GraphOverPoolBlock() {
    CHECK(hipMallocAsync(reinterpret_cast<void**>(&block), kMiB, first));
    CHECK(hipGraphCreate(&graph, 0));
    void* argument = &block;
    hipKernelNodeParams parameters{};
    parameters.func = reinterpret_cast<void*>(touch);
    parameters.gridDim = parameters.blockDim = dim3(1);
    parameters.kernelParams = &argument;
    CHECK(hipGraphAddKernelNode(&kernel, graph, nullptr, 0, &parameters));
  }

  void free_on_second() const {
    TRY(hipFreeAsync(block, second));
    CHECK(hipDeviceSynchronize());
  }

  hipStream_t first = new_stream();
  hipStream_t second = new_stream();
  char* block = nullptr;
  hipGraph_t graph = nullptr;
  hipGraphNode_t kernel = nullptr;
  hipGraphNode_t other = nullptr;
};

}  // namespace

SCENARIO(copy_races_with_fill) {
  hipStream_t filler = new_stream();
  hipStream_t copier = new_stream();
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  char* result = new_block(kMiB);
  CHECK(hipMemsetAsync(block, 1, 8 * kKiB, filler));  // @other
  // The twin copies the part just after the fill's, and then reads that on both streams.
  char* part = block + (buggy ? 4 : 8) * kKiB;
  TRY(hipMemcpyAsync(result, part, kKiB, hipMemcpyDeviceToDevice, copier));  // @use
  CHECK(hipMemcpyAsync(result + kKiB, part, kKiB, hipMemcpyDeviceToDevice, filler));
  CHECK(hipDeviceSynchronize());
}

SCENARIO(library_on_null_stream) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));                       // @alloc
  CHECK(hipMemsetAsync(block, 1, kMiB, stream));        // @other
  touch<<<1, 1, 0, buggy ? nullptr : stream>>>(block);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(kernel_races_with_writer) {
  hipStream_t first = new_stream();
  hipStream_t second = new_stream();
  char* block = new_block(kMiB);
  touch<<<1, 1, 0, first>>>(block);  // @other
  touch<<<1, 1, 0, second>>>(block);
  overwrite<<<1, 1, 0, second>>>(buggy ? block : block + kKiB);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(graph_races_with_fill) {
  hipStream_t first = new_stream();
  hipStream_t second = new_stream();
  char* block = new_block(kMiB);
  hipGraphExec_t graph = captured(second, [&] { CHECK(hipMemsetAsync(block, 2, kKiB, second)); });
  CHECK(hipMemsetAsync(block, 1, kMiB, first));  // @other
  if (!buggy) wait_stream(second, first);
  TRY(hipGraphLaunch(graph, second));  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(race_through_struct) {
  hipStream_t first = new_stream();
  hipStream_t second = new_stream();
  char* block = new_block(kMiB);
  CHECK(hipMemsetAsync(block, 1, kMiB, first));  // @other
  if (!buggy) wait_stream(second, first);
  touch_counted<<<1, 1, 0, second>>>({block + kUnroundOffset, kKiB});  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(stale_pointer_in_struct) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 128 * kKiB));                     // @alloc
  if (buggy) CHECK(hipFree(block));                         // @free
  touch_counted<<<1, 1>>>({block + kUnroundOffset, kKiB});  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(graph_records_event) {
  GraphOverPoolBlock work;
  hipEvent_t event = event_behind(work.first);
  if (!buggy) CHECK(hipGraphAddEventRecordNode(&work.other, work.graph, &work.kernel, 1, event));
  CHECK(hipGraphLaunch(instantiate(work.graph), work.first));  // @use
  CHECK(hipStreamWaitEvent(work.second, event, 0));
  work.free_on_second();
}

SCENARIO(graph_waits_for_event) {
  GraphOverPoolBlock work;
  if (!buggy) {
    CHECK(hipGraphAddEventWaitNode(&work.other, work.graph, nullptr, 0, event_behind(work.first)));
    CHECK(hipGraphAddDependencies(work.graph, &work.other, &work.kernel, 1));
  }
  TRY(hipGraphLaunch(instantiate(work.graph), work.second));  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(graph_tells_host) {
  GraphOverPoolBlock work;
  CHECK(hipStreamSynchronize(work.first));
  static std::atomic<bool> told = false;
  const hipHostNodeParams tell{[](void* /*data*/) { told = true; }, nullptr};
  if (!buggy) CHECK(hipGraphAddHostNode(&work.other, work.graph, &work.kernel, 1, &tell));
  CHECK(hipGraphLaunch(instantiate(work.graph), work.first));  // @use
  while (!buggy && !told) std::this_thread::yield();
  work.free_on_second();
}

SCENARIO(block_from_another_devices_pool) {
  hipStream_t stream = new_stream();
  hipMemPool_t pool = nullptr;
  void* block = nullptr;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 1));
  CHECK(hipMallocFromPoolAsync(&block, kMiB, pool, stream));  // @alloc
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipSetDevice(buggy ? 0 : 1));
  hold_two<<<1, 1>>>(nullptr, block);  // @use
  CHECK(hipDeviceSynchronize());
}

// Where kernels can read system memory, a host buffer may come to lie where a block was. Run it without the holds.
SCENARIO(host_buffer_where_block_was) {
  hold_two<<<1, 1>>>(nullptr, nullptr);
  char* block = new_block(8 * kMiB);
  CHECK(hipFree(block));
  if (!buggy) EXPECT(mmap(block, kMiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == block);
  hold_two<<<1, 1>>>(block, nullptr);
  CHECK(hipDeviceSynchronize());
}
