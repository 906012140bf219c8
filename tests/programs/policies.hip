// Programs that need the redirect, the retry, the quarantine or red zones.
#include <array>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "kernels.h"
#include "scenario.h"
#include "waits.h"

namespace {

size_t total_in_properties(const char* function, size_t offset) {
  std::vector<char> properties(4096);
  CHECK(call_by_name(function, properties.data(), 0));
  size_t total = 0;
  std::memcpy(&total, &properties[offset], sizeof total);
  return total;
}

/// Every way to ask for the device's size gives one answer.
size_t expect_one_device() {
  size_t free = 0;
  size_t total = 0;
  size_t again = 0;
  CHECK(hipMemGetInfo(&free, &total));
  CHECK(hipDeviceTotalMem(&again, 0));
  EXPECT(free <= total && again == total && total_in_properties("hipGetDeviceProperties", 256) == total);
  if (has_function("hipGetDevicePropertiesR0600"))
    EXPECT(total_in_properties("hipGetDevicePropertiesR0600", 288) == total);
  return free;
}

/// It is the first member, which ROCm 6 renamed.
unsigned type_in(const hipPointerAttribute_t& attributes) { return *reinterpret_cast<const unsigned*>(&attributes); }

void expect_like(const void* block, const void* device_block) {
  hipPointerAttribute_t mine{};
  hipPointerAttribute_t real{};
  CHECK(hipPointerGetAttributes(&mine, block));
  CHECK(hipPointerGetAttributes(&real, device_block));
  EXPECT(type_in(mine) == type_in(real) && mine.hostPointer == nullptr && mine.devicePointer == block &&
         mine.isManaged == 0);
  unsigned type = 0;
  CHECK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, const_cast<void*>(block)));
  EXPECT(type == type_in(real));
}

}  // namespace

SCENARIO(needs_four_gib) {
  CHECK(hipSetDevice(static_cast<int>(setting("DEVICE", 0))));
  std::vector<char*> blocks(32);
  for (size_t i = 0; i < blocks.size(); ++i) {
    CHECK(hipMalloc(&blocks[i], 128 * kMiB));  // @use
    CHECK(hipGetLastError());
    CHECK(hipMemset(blocks[i], static_cast<int>(i), kMiB));
    poke<<<1, 1>>>(blocks[i], 128 * kMiB - 1, static_cast<char>(100 - i));
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    EXPECT(byte_at(blocks[i] + kMiB - 1) == static_cast<char>(i) &&
           byte_at(blocks[i] + 128 * kMiB - 1) == static_cast<char>(100 - i));
    CHECK(hipFree(blocks[i]));
  }
}

SCENARIO(one_consistent_device) {
  const size_t size = 600 * kMiB;
  char* small = new_block(kMiB);
  // The runtime takes device memory for a stream's queue, and for its own code.
  hipStream_t stream = new_stream();
  CHECK(hipMemsetAsync(small, 0, 1, stream));
  const size_t free_before = expect_one_device();
  std::array<void*, 4> blocks{};
  size_t pitch = 0;
  hipPitchedPtr box{};
  CHECK(hipMalloc(blocks.data(), size));
  CHECK(hipExtMallocWithFlags(&blocks[1], size, hipDeviceMallocDefault));
  CHECK(hipMallocPitch(&blocks[2], &pitch, 1000, size / 1024));
  CHECK(hipMalloc3D(&box, make_hipExtent(1000, 1024, 600)));
  CHECK(hipMallocAsync(&blocks[3], size, stream));
  CHECK(hipPeekAtLastError());
  EXPECT(pitch == 1024 && box.pitch == 1024 && box.xsize == 1000 && box.ysize == 1024);
  EXPECT(expect_one_device() == free_before - 5 * size);
  for (void* block : {blocks[0], blocks[1], blocks[2], blocks[3], box.ptr})
    expect_like(static_cast<char*>(block) + 100, small);

  CHECK(hipMemset2D(blocks[2], pitch, 5, 1000, 4));
  EXPECT(byte_at(static_cast<char*>(blocks[2]) + 3 * pitch + 999) == 5);
  CHECK(hipFreeAsync(blocks[3], stream));
  for (void* block : {blocks[0], blocks[1], blocks[2], box.ptr}) CHECK(hipFree(block));
  EXPECT(expect_one_device() + 64 * kMiB >= free_before);

  // At the edge, the program gets the error that it knows, and gets it once.
  EXPECT(hipMalloc(blocks.data(), free_before + kMiB) == hipErrorOutOfMemory && blocks[0] == nullptr);
  EXPECT(hipGetLastError() == hipErrorOutOfMemory);
  CHECK(hipGetLastError());
}

SCENARIO(shares_a_large_block) {
  hipIpcMemHandle_t handle{};
  TRY(hipIpcGetMemHandle(&handle, new_block(buggy ? 600 * kMiB : kMiB)));
  exit_after_sharing();
}

SCENARIO(exhausts_own_pool) {
  hipMemPool_t pool = nullptr;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  void* block = nullptr;
  TRY(hipMallocFromPoolAsync(&block, buggy ? 600 * kMiB : kMiB, pool, nullptr));  // @use
}

// As PyTorch does: freed blocks go to a cache, which is emptied when an allocation fails.
SCENARIO(caching_allocator) {
  std::vector<char*> cache;
  int emptied = 0;
  for (size_t round = 0; round < 40; ++round) {
    const size_t size = (100 + round) * kMiB;
    char* block = nullptr;
    if (hipMalloc(&block, size) == hipErrorOutOfMemory) {
      EXPECT(hipGetLastError() == hipErrorOutOfMemory);
      for (char* cached : cache) CHECK(hipFree(cached));
      cache.clear();
      ++emptied;
      CHECK(hipMalloc(&block, size));
    }
    cache.push_back(block);
  }
  EXPECT(emptied > 0);
}

SCENARIO(runs_out_of_memory) {
  std::array<char*, 3> weights{};
  char* activations = nullptr;
  char* pooled = nullptr;
#pragma nounroll
  for (char*& block : weights) CHECK(hipMalloc(&block, 100 * kMiB));  // @alloc
  CHECK(hipMalloc(&activations, 50 * kMiB));
  hipStream_t stream = new_stream();
  CHECK(hipMallocAsync(reinterpret_cast<void**>(&pooled), 20 * kMiB, stream));
  CHECK(hipFreeAsync(pooled, stream));
  CHECK(hipMalloc(&activations, (buggy ? 200 : 20) * kMiB));  // @use
}

// Allocates most of the device, fills it on a stream, adds a callback, waits and frees; and again.
SCENARIO(reallocates_after_callback) {
  const size_t size = 320 * kMiB;
  hipStream_t stream = new_stream(hipStreamDefault);
  for (int round = 0; round < 3; ++round) {
    char* block = nullptr;
    CHECK(hipMalloc(&block, size));  // @use @alloc
    CHECK(hipMemsetAsync(block, 0, kMiB, stream));
    CHECK(hipStreamAddCallback(
        stream, [](hipStream_t, hipError_t, void*) {}, nullptr, 0));
    CHECK(hipDeviceSynchronize());
    CHECK(hipFree(block));  // @free
    CHECK(buggy ? hipDeviceSynchronize() : hipStreamSynchronize(stream));
    if (!buggy) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

SCENARIO(kernel_overruns_quietly) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 1000));  // @alloc
  poke<<<1, 1>>>(block, buggy ? 1010 : 999, 1);
  CHECK(hipFree(block));  // @free
}

SCENARIO(free_waits) {
  char* block = new_block(kMiB);
  char* result = nullptr;
  CHECK(hipHostMalloc(&result, 1));
  *result = 0;
  hipStream_t stream = new_stream();
  poke<<<1, 1, 0, stream>>>(result, 0, 0);
  CHECK(hipStreamSynchronize(stream));
  hold_queues();
  poke<<<1, 1, 0, stream>>>(result, 0, 1);
  std::thread releaser([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    release_queues();
  });
  CHECK(hipFree(block));
  EXPECT(*static_cast<volatile char*>(result) == 1);
  releaser.join();
}

SCENARIO(churns) {
  for (int round = 0; round < 12; ++round) {
    char* block = new_block(100 * kMiB);
    std::printf("%p\n", static_cast<void*>(block));
    CHECK(hipFree(block));
    CHECK(hipGetLastError());
  }
}

// Allocating and freeing is legal in a relaxed capture, and must stay so under every policy.
SCENARIO(allocates_during_capture) {
  hipStream_t stream = new_stream();
  char* kept = new_block(kMiB);
  char* earlier = new_block(2 * kMiB);
  touch<<<1, 1, 0, stream>>>(kept);
  CHECK(hipFree(new_block(2 * kMiB)));
  int mode = hipStreamCaptureModeRelaxed;
  hipGraph_t graph = nullptr;
  hipGraphExec_t executable = nullptr;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  poke<<<1, 1, 0, stream>>>(kept, 0, 9);
  CHECK(call_by_name("hipThreadExchangeStreamCaptureMode", &mode));
  CHECK(hipFree(new_block(2 * kMiB)));
  CHECK(hipFree(earlier));
  CHECK(call_by_name("hipThreadExchangeStreamCaptureMode", &mode));
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
  EXPECT(byte_at(kept) == 9);
}

// Prints whether each call returned while its stream was held, or had to wait for the stream.
SCENARIO(stalls) {
  hipStream_t stream = new_stream();
  char* block = new_block(16 * kMiB);
  char* other = new_block(16 * kMiB);
  char* pinned = nullptr;
  CHECK(hipHostMalloc(&pinned, 16 * kMiB));
  const auto measure = [&](const char* what, auto submit) {
    CHECK(submit());
    CHECK(hipStreamSynchronize(stream));
    say_if_it_waits((std::string(what) + ": ").c_str(), stream, block, submit);
  };
  CHECK(hipMemsetAsync(block, 1, 16 * kMiB, stream));
  measure("fill with zero", [&] { return hipMemsetAsync(block + 1, 0, 16 * kMiB - 2, stream); });
  EXPECT(byte_at(block) == 1 && byte_at(block + 1) == 0 && byte_at(block + 16 * kMiB - 2) == 0 &&
         byte_at(block + 16 * kMiB - 1) == 1);
  measure("fill with a value", [&] { return hipMemsetD32Async(block, 0x04030201, kMiB, stream); });
  EXPECT(byte_at(block + 4 * kMiB - 2) == 3 && byte_at(block + 4 * kMiB) == 0);
  measure("2D fill", [&] { return hipMemset2DAsync(block, 1024, 0, 512, 16, stream); });
  measure("copy between blocks", [&] { return hipMemcpyAsync(other, block, kMiB, hipMemcpyDeviceToDevice, stream); });
  measure("copy from pinned memory",
          [&] { return hipMemcpyAsync(other, pinned, kMiB, hipMemcpyHostToDevice, stream); });
}
