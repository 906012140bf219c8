// A small caching allocator that reports its tensors to the real libc10, as PyTorch's does, or through hipsentry.h.
#include <hipsentry.h>

#include "kernels.h"
#include "scenario.h"

namespace {

constexpr size_t kTensorSize = 512;

class CachingAllocator {
 public:
  CachingAllocator() {
    if (const char* library = std::getenv("LIBC10")) {
      void* c10 = dlopen(library, RTLD_NOW | RTLD_LOCAL);
      for (const char* name : {"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                               "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"}) {
        if (report_ == nullptr) report_ = reinterpret_cast<Report*>(dlsym(c10, name));
      }
      EXPECT(report_ != nullptr);
    }
  }

  [[gnu::always_inline]] char* make() {
    char* tensor = segment + kTensorSize * made_++;
    if (report_ != nullptr) report_(tensor, kTensorSize, 0, 0, kHipDevice);  // @alloc
    if (report_ == nullptr) HIPSENTRY_POOL_ALLOC(tensor, kTensorSize);       // @alloc
    return tensor;
  }

  [[gnu::always_inline]] void drop(char* tensor) {
    report_ != nullptr ? report_(tensor, -long{kTensorSize}, 0, 0, kHipDevice) : HIPSENTRY_POOL_FREE(tensor);  // @free
  }

  char* const segment = new_block(2 * kMiB);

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
