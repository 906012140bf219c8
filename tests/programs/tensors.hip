// A small caching allocator that reports its tensors to the real libc10, as PyTorch's does, or through hipsentry.h.
#include <hipsentry.h>

#include <array>
#include <atomic>
#include <thread>

#include "kernels.h"
#include "scenario.h"

namespace {

constexpr size_t kTensorSize = 512;

class CachingAllocator {
 public:
  explicit CachingAllocator(char* segment = new_block(2 * kMiB)) : segment(segment) {
    if (const char* library = std::getenv("LIBC10")) {
      void* c10 = dlopen(library, RTLD_NOW | RTLD_LOCAL);
      for (const char* name : {"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                               "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"}) {
        if (report_ == nullptr) report_ = reinterpret_cast<Report*>(dlsym(c10, name));
      }
      EXPECT(report_ != nullptr);
    }
  }

  [[gnu::always_inline]] char* make() { return make_at(segment + kTensorSize * made_++); }

  void skip(size_t bytes) { made_ += bytes / kTensorSize; }

  [[gnu::always_inline]] char* make_at(char* tensor) {
    if (report_ != nullptr) report_(tensor, kTensorSize, 0, 0, kHipDevice);  // @alloc
    if (report_ == nullptr) HIPSENTRY_POOL_ALLOC(tensor, kTensorSize);       // @alloc
    return tensor;
  }

  [[gnu::always_inline]] void drop(char* tensor) {
    report_ != nullptr ? report_(tensor, -long{kTensorSize}, 0, 0, kHipDevice) : HIPSENTRY_POOL_FREE(tensor);  // @free
  }

  char* const segment;

 private:
  using Report = void(void*, long, size_t, size_t, uint16_t);
  static constexpr uint16_t kHipDevice = 6;

  Report* report_ = nullptr;
  size_t made_ = 0;
};

}  // namespace

SCENARIO(dead_tensor) {
  CachingAllocator allocator;
  allocator.make();
  char* tensor = allocator.make();
  if (has_function("roctxRangePushA")) optional_function<int(const char*)>("roctxRangePushA")("layer 3");
  if (buggy) allocator.drop(tensor);
  touch<<<1, 1>>>(tensor);  // @use
  if (!buggy) allocator.drop(tensor);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(graph_over_private_pool) {
  CachingAllocator allocator;
  hipStream_t stream = new_stream();
  hipGraph_t graph = nullptr;
  hipGraphExec_t executable = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  char* temporary = allocator.make();
  touch<<<1, 1, 0, stream>>>(temporary);
  allocator.drop(temporary);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  if (buggy) CHECK(hipFree(allocator.segment));
  TRY(hipGraphLaunch(executable, stream));
  if (!buggy) touch<<<1, 1, 0, stream>>>(temporary);  // As torch.compile reads the results of a graph.
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(fault_in_tensor) {
  CachingAllocator allocator;
  char* tensor = allocator.make();
  if (buggy) drop_mapping(tensor);
  touch<<<1, 1>>>(tensor);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(threads_fill_dead_tensor) {
  CachingAllocator allocator;
  char* tensor = allocator.make();
  if (buggy) allocator.drop(tensor);
  std::atomic<int> ready = 0;
  std::atomic<int> forwarded = 0;
  std::array<std::thread, 8> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      CHECK(hipSetDevice(0));
      for (++ready; ready < 8;) std::this_thread::yield();
      for (int i = 0; i < 20; ++i) forwarded += hipMemset(tensor, 1, 16) == hipSuccess ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("%d of 160\n", forwarded.load());
}

static void use_tensor_after_capture(bool reset) {
  hipStream_t stream = new_stream();
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  CHECK(reset ? hipDeviceReset() : hipStreamDestroy(stream));
  CachingAllocator allocator;
  char* tensor = allocator.make();
  if (buggy) allocator.drop(tensor);
  stream = new_stream();
  touch<<<1, 1, 0, stream>>>(tensor);  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(tensor_after_destroyed_capture) { use_tensor_after_capture(false); }
SCENARIO(tensor_after_reset_capture) { use_tensor_after_capture(true); }

SCENARIO(copy_leaves_tensor) {
  CachingAllocator allocator;
  char* tensor = allocator.make();
  allocator.make();
  TRY(hipMemset(tensor + 12, 0, buggy ? kTensorSize : kTensorSize - 12));  // @use
  CHECK(hipMemset(allocator.segment, 0, 2 * kMiB));                        // The allocator's own business.
}

// With record_stream, the allocator would poll an event before it hands the memory out again.
SCENARIO(tensor_reused_under_side_stream) {
  CachingAllocator allocator;
  hipStream_t home = new_stream();
  hipStream_t side = new_stream();
  char* tensor = allocator.make();
  poke<<<1, 1, 0, home>>>(tensor, 0, 1);
  wait_stream(side, home);
  touch<<<1, 1, 0, side>>>(tensor);  // @other
  hipEvent_t finished = buggy ? nullptr : event_behind(side);
  allocator.drop(tensor);
  while (finished != nullptr && hipEventQuery(finished) == hipErrorNotReady) std::this_thread::yield();
  poke<<<1, 1, 0, home>>>(allocator.make_at(tensor), 0, 2);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(tensor_read_before_its_copy) {
  CachingAllocator allocator;
  hipStream_t side = new_stream();
  char* tensor = allocator.make();
  CHECK(hipMemcpyAsync(tensor, new_pinned_block(kTensorSize), kTensorSize, hipMemcpyHostToDevice, side));  // @other
  touch<<<1, 1>>>(allocator.make());
  if (!buggy) wait_stream(nullptr, side);
  touch<<<1, 1>>>(tensor);  // @use
  CHECK(hipDeviceSynchronize());
}

static void replay_after_drop(bool pinned, bool reuse, bool in_struct) {
  CachingAllocator allocator(pinned ? new_pinned_block(4 * kKiB) : new_block(2 * kMiB));
  hipStream_t stream = new_stream();
  char* result = new_block(kTensorSize);
  if (in_struct) allocator.skip(kUnroundOffset);
  char* tensor = allocator.make();
  char* bystander = allocator.make();
  hipGraphExec_t graph = captured(stream, [&] {
    if (pinned) return CHECK(hipMemcpyAsync(result, tensor, kTensorSize, hipMemcpyHostToDevice, stream));
    in_struct ? touch_counted<<<1, 1, 0, stream>>>({tensor, kTensorSize}) : touch<<<1, 1, 0, stream>>>(tensor);
  });
  CHECK(hipGraphLaunch(graph, stream));
  CHECK(hipStreamSynchronize(stream));
  char* dead = buggy ? tensor : bystander;
  allocator.drop(dead);
  if (reuse) allocator.make_at(dead);
  TRY(hipGraphLaunch(graph, stream));  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(graph_on_cached_tensor) { replay_after_drop(false, false, false); }
SCENARIO(graph_on_reused_tensor) { replay_after_drop(false, true, false); }
SCENARIO(graph_on_pinned_tensor) { replay_after_drop(true, true, false); }
SCENARIO(graph_on_tensor_in_struct) { replay_after_drop(false, true, true); }

// A solver works out an address past its workspace, and never follows it.
SCENARIO(offset_past_workspace) {
  CachingAllocator allocator;
  char* workspace = allocator.make();
  char* old = allocator.make();
  allocator.drop(workspace);
  allocator.drop(old);
  if (!buggy) allocator.make_at(workspace);
  hold_two<<<1, 1>>>(workspace, old + 128);  // @use
  CHECK(hipDeviceSynchronize());
}
