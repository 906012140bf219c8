// Freed memory that the runtime would hand out again at once, and what holding it back must not change.
#include <array>
#include <functional>
#include <thread>
#include <vector>

#include "kernels.h"
#include "scenario.h"

namespace {

struct Allocator {
  std::function<hipError_t(void**, size_t)> allocate;
  std::function<hipError_t(void*)> free;

  char* operator()(size_t size) const {
    void* block = nullptr;
    CHECK(allocate(&block, size));
    return static_cast<char*>(block);
  }
};

Allocator device_memory() {
  return {[](void** out, size_t size) { return hipMalloc(out, size); }, hipFree};
}

Allocator pool_on(hipStream_t stream) {
  return {[=](void** out, size_t size) { return hipMallocAsync(out, size, stream); },
          [=](void* block) { return hipFreeAsync(block, stream); }};
}

std::vector<Allocator> every_kind_of_memory(hipStream_t stream) {
  return {device_memory(),
          {[](void** out, size_t size) { return hipHostMalloc(out, size, hipHostMallocDefault); }, hipHostFree},
          {[](void** out, size_t size) { return hipMallocManaged(out, size, hipMemAttachGlobal); }, hipFree},
          pool_on(stream),
          {pool_on(stream).allocate, hipFree}};
}

long free_kibibytes() {
  size_t free = 0;
  size_t total = 0;
  CHECK(hipMemGetInfo(&free, &total));
  return static_cast<long>(free / kKiB);
}

hipMemPool_t default_pool() {
  hipMemPool_t pool = nullptr;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  return pool;
}

hipMemPool_t new_pool() {
  hipMemPoolProps properties{};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemPool_t pool = nullptr;
  CHECK(hipMemPoolCreate(&pool, &properties));
  return pool;
}

/// The runtime makes its queues and loads its code at their first use, which takes memory.
hipStream_t used_stream() {
  hipStream_t stream = new_stream();
  char* block = new_block(4 * kMiB);
  touch<<<1, 1, 0, stream>>>(block);
  touch<<<1, 1>>>(block);
  CHECK(hipFree(block));
  return stream;
}

/// Allocates 4 MiB blocks until none is left. Returns them.
std::vector<char*> fill_gpu() {
  std::vector<char*> blocks;
  for (char* block = nullptr; hipMalloc(&block, 4 * kMiB) == hipSuccess;) blocks.push_back(block);
  return blocks;
}

}  // namespace

// Each stale pointer is misused in four ways, after three more blocks of its size have been made. Prints how many
// pointers that was.
SCENARIO(stale_pointers_of_every_kind) {
  hipStream_t stream = new_stream(hipStreamDefault);
  char* other = new_block(4 * kMiB);
  int pointers = 0;
  for (const Allocator& allocator : every_kind_of_memory(stream)) {
    for (const size_t size : {size_t{1}, 4 * kKiB, 64 * kKiB, kMiB + 1, 2 * kMiB, 2 * kMiB + 1, 12 * kMiB}) {
      char* stale = allocator(size);
      if (buggy) CHECK(allocator.free(stale));
      CHECK(hipDeviceSynchronize());
      const std::array<char*, 3> successors = {allocator(size), allocator(size), allocator(size)};
      poke<<<1, 1, 0, stream>>>(stale, 0, 1);
      TRY(hipMemcpy(other, stale + size - 1, 1, hipMemcpyDefault));
      TRY(hipMemcpy(stale, other, 1, hipMemcpyDefault));
      CHECK(hipDeviceSynchronize());
      TRY(hipFreeAsync(stale, stream));
      for (char* successor : successors) CHECK(allocator.free(successor));
      ++pointers;
    }
  }
  std::printf("%d", pointers);
}

// Without hipsentry, the stale pointer writes into the next block of its size.
SCENARIO(small_block_reused) {
  char* stale = nullptr;
  CHECK(hipMalloc(&stale, 64 * kKiB));  // @alloc
  CHECK(hipFree(stale));                // @free
  char* fresh = new_block(64 * kKiB);
  std::printf("same address: %d\n", stale == fresh);
  poke<<<1, 1>>>(buggy ? stale : fresh, 0, 7);  // @use
  CHECK(hipFree(fresh));
}

// Without hipsentry, the second free takes the new owner's block.
SCENARIO(second_free_after_reuse) {
  const Allocator allocator = setting("POOL", 0) != 0 ? pool_on(new_stream()) : device_memory();
  char* old = allocator(64 * kKiB);
  CHECK(allocator.free(old));
  char* fresh = allocator(64 * kKiB);
  if (buggy) EXPECT(allocator.free(old) == hipErrorInvalidValue);
  CHECK(hipDeviceSynchronize());
  touch<<<1, 1>>>(fresh);
  CHECK(hipDeviceSynchronize());
  CHECK(allocator.free(fresh));
}

// The block is too large to be held, but nothing has taken its place.
SCENARIO(copy_from_large_pool_block) {
  hipStream_t stream = new_stream();
  void* block = nullptr;
  CHECK(hipMallocAsync(&block, 100 * kMiB, stream));                        // @alloc
  if (buggy) CHECK(hipFreeAsync(block, stream));                            // @free
  TRY(hipMemcpyAsync(new_block(64), block, 64, hipMemcpyDefault, stream));  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(freed_block_behind_live_one) {
  char* first = new_block(64 * kKiB);
  char* second = nullptr;
  CHECK(hipMalloc(&second, 64 * kKiB));  // @alloc
  EXPECT(second == first + 64 * kKiB);
  if (buggy) CHECK(hipFree(second));  // @free
  poke<<<1, 1>>>(second, 0, 1);       // @use
  CHECK(hipDeviceSynchronize());
}

// The two arguments look like a range, unless something keeps the blocks apart.
SCENARIO(freed_block_behind_other_argument) {
  char* first = new_block(64 * kKiB);
  char* second = new_block(64 * kKiB);
  if (buggy) CHECK(hipFree(second));
  touch_range<<<1, 1>>>(first, second);
  CHECK(hipDeviceSynchronize());
}

// Correct: one range ends where a freed block starts, and one where another stream's pool block does.
SCENARIO(ranges_that_end_at_other_blocks) {
  char* first = new_block(64 * kKiB);
  char* second = new_block(64 * kKiB);
  EXPECT(second == first + 64 * kKiB);
  CHECK(hipFree(second));
  touch_range<<<1, 1>>>(first, first + 64 * kKiB);

  const std::array<hipStream_t, 2> streams = {new_stream(), new_stream()};
  char* mine = pool_on(streams[0])(64 * kKiB);
  char* theirs = pool_on(streams[1])(64 * kKiB);
  EXPECT(theirs == mine + 64 * kKiB);
  touch_range<<<1, 1, 0, streams[0]>>>(mine, mine + 64 * kKiB);
  CHECK(hipFreeAsync(theirs, streams[1]));
  CHECK(hipFreeAsync(mine, streams[0]));
  CHECK(hipDeviceSynchronize());
}

// Its output must be the same with the shim and without.
SCENARIO(asks_about_memory) {
  hipStream_t stream = used_stream();
  const long at_first = free_kibibytes();
  const auto show = [&](const char* when) {
    CHECK(hipStreamSynchronize(stream));
    std::printf("%s: %ld KiB taken; the pool says", when, at_first - free_kibibytes());
    for (const hipMemPoolAttr attribute : {hipMemPoolAttrReservedMemCurrent, hipMemPoolAttrReservedMemHigh,
                                           hipMemPoolAttrUsedMemCurrent, hipMemPoolAttrUsedMemHigh}) {
      uint64_t bytes = 0;
      CHECK(hipMemPoolGetAttribute(default_pool(), attribute, &bytes));
      std::printf(" %lu", bytes);
    }
    std::puts("");
  };
  for (const Allocator& allocator : {device_memory(), pool_on(stream)}) {
    for (int round = 0; round < 20; ++round) CHECK(allocator.free(allocator(2 * kMiB)));
    show("all freed");
    char* kept = allocator(2 * kMiB);
    show("one live");
    CHECK(allocator.free(kept));
    show("that one freed");
  }
}

// Prints how much the GPU has room for after small blocks and pool blocks were freed. That must not depend on the shim.
SCENARIO(needs_all_memory) {
  hipStream_t stream = used_stream();
  new_block(256 * kMiB);  // No single block may take nearly all of a GPU.
  for (const Allocator& allocator : {device_memory(), pool_on(stream)}) {
    std::vector<char*> blocks = fill_gpu();
    std::printf("%zu\n", blocks.size());
    const size_t all = blocks.size() * 4 * kMiB;
    for (char* block : blocks) CHECK(hipFree(block));
    for (int round = 0; round < 8; ++round) CHECK(allocator.free(allocator(2 * kMiB)));
    CHECK(hipStreamSynchronize(stream));
    // In one piece, so that the hold gets no warning.
    static_cast<void>(hipGetLastError());
    CHECK(hipFree(new_block(all)));
    CHECK(hipGetLastError());
  }
  std::printf("%zu\n", fill_gpu().size());
}

// Correct: a pool block is freed under a kernel that has not run yet. Other streams then free enough to push it out of
// the hold, and must not be given its memory.
SCENARIO(pool_frees_on_many_streams) {
  hipStream_t slow = used_stream();
  hipStream_t quick = new_stream();
  char* flag = nullptr;
  CHECK(hipHostMalloc(&flag, 1));
  *flag = 0;
  char* in_use = pool_on(slow)(kMiB);
  read_when_told<<<1, 1, 0, slow>>>(in_use, flag);
  CHECK(hipFreeAsync(in_use, slow));
  for (int round = 0; round < 100; ++round) {
    char* block = pool_on(quick)(kMiB);
    EXPECT(block != in_use);
    CHECK(hipFreeAsync(block, quick));
  }
  *flag = 1;
  CHECK(hipStreamDestroy(slow));
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([] {
      hipStream_t stream = new_stream();
      for (int round = 0; round < 100; ++round) {
        char* block = pool_on(stream)(256 * kKiB);
        poke<<<1, 1, 0, stream>>>(block, 0, 1);
        CHECK(hipFreeAsync(block, stream));
        CHECK(hipGetLastError());
      }
      CHECK(hipStreamDestroy(stream));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// Correct: pools come and go, and take their memory with them.
SCENARIO(pools_come_and_go) {
  hipStream_t stream = used_stream();
  const long at_first = free_kibibytes();
  for (int round = 0; round < 20; ++round) {
    hipMemPool_t pool = new_pool();
    void* block = nullptr;
    CHECK(hipMallocFromPoolAsync(&block, 3 * kMiB, pool, stream));
    CHECK(hipFreeAsync(block, stream));
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipMemPoolDestroy(pool));
  }
  EXPECT(free_kibibytes() == at_first);
  CHECK(hipFreeAsync(pool_on(stream)(kMiB), stream));
  CHECK(hipDeviceReset());
  stream = new_stream();
  CHECK(hipFreeAsync(pool_on(stream)(kMiB), stream));
}

// Correct: the null stream must not come to wait for the kernel, which waits for the host.
SCENARIO(pool_destroyed_under_work) {
  hipStream_t slow = used_stream();
  hipMemPool_t pool = new_pool();
  char* flag = nullptr;
  CHECK(hipHostMalloc(&flag, 1));
  *flag = 0;
  void* kept = nullptr;  // With no live block, HIP's own destruction of the pool would wait for the kernel.
  void* block = nullptr;
  CHECK(hipMallocFromPoolAsync(&kept, kMiB, pool, slow));
  CHECK(hipMallocFromPoolAsync(&block, kMiB, pool, slow));
  read_when_told<<<1, 1, 0, slow>>>(static_cast<char*>(block), flag);
  CHECK(hipFreeAsync(block, slow));
  CHECK(hipMemPoolDestroy(pool));
  CHECK(hipStreamSynchronize(nullptr));
  *flag = 1;
  CHECK(hipStreamSynchronize(slow));
  CHECK(hipFreeAsync(kept, slow));
}

// Correct: the pool answers each small request with the large block, which must not be held as a small one.
SCENARIO(small_requests_get_large_pool_blocks) {
  const Allocator allocator = pool_on(used_stream());
  char* kept = allocator(101 * kMiB);  // With less than this in use, the pool gives up what is free.
  uint64_t used = 0;
  for (int round = 0; round < 6; ++round) {
    CHECK(allocator.free(allocator(50 * kMiB)));
    CHECK(allocator.free(allocator(4 * kKiB)));
    CHECK(hipMemPoolGetAttribute(default_pool(), hipMemPoolAttrUsedMemCurrent, &used));
    EXPECT(used == 101 * kMiB);
  }
  CHECK(allocator.free(kept));
}

// Correct: each thread's stream ends with it.
SCENARIO(pool_frees_on_threads_own_streams) {
  const auto churn = [](hipStream_t stream) {
    for (int round = 0; round < 20; ++round) CHECK(hipFreeAsync(pool_on(stream)(kMiB), stream));
  };
  for (int round = 0; round < 3; ++round) std::thread(churn, hipStreamPerThread).join();
  churn(new_stream());
}

// Correct: the new blocks get the addresses of one that was held.
SCENARIO(reset_during_capture) {
  hipStream_t stream = new_stream();
  CHECK(hipFreeAsync(pool_on(stream)(kMiB), stream));
  CHECK(hipStreamBeginCapture(new_stream(), hipStreamCaptureModeRelaxed));
  CHECK(hipDeviceReset());
  for (const Allocator& allocator : {device_memory(), pool_on(new_stream())}) {
    for (int round = 0; round < 40; ++round) CHECK(allocator.free(allocator(kMiB)));
  }
}

SCENARIO(pool_block_outlives_stream) {
  hipStream_t capturing = new_stream();
  CHECK(hipStreamBeginCapture(capturing, hipStreamCaptureModeRelaxed));
  CHECK(hipStreamDestroy(capturing));

  hipStream_t first = new_stream();
  void* stale = nullptr;
  CHECK(hipMallocAsync(&stale, 64 * kKiB, first));  // @alloc
  CHECK(hipFreeAsync(stale, first));                // @free
  CHECK(hipStreamDestroy(first));
  hipStream_t second = new_stream();
  char* fresh = pool_on(second)(64 * kKiB);
  poke<<<1, 1, 0, second>>>(buggy ? static_cast<char*>(stale) : fresh, 0, 1);  // @use
  CHECK(hipFreeAsync(fresh, second));
}

// Each block takes nearly twice its size.
SCENARIO(runs_out_by_rounding) {
  char* block = nullptr;
  for (int count = 0; count < (buggy ? 1000 : 10); ++count) CHECK(hipMalloc(&block, 2 * kMiB + 4 * kKiB));
}

// One small block stays in each chunk.
SCENARIO(runs_out_by_fragments) {
  std::vector<char*> blocks(1600);
  for (char*& block : blocks) block = new_block(256 * kKiB);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 8 != 0 || !buggy) CHECK(hipFree(blocks[i]));
  }
  new_block(200 * kMiB);
}

// One small block stays in each chunk of the pool's heap.
SCENARIO(runs_out_by_pool_heap) {
  hipStream_t stream = new_stream();
  std::vector<char*> blocks(400);
  for (char*& block : blocks) block = pool_on(stream)(kMiB);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 16 != 0 || !buggy) CHECK(hipFreeAsync(blocks[i], stream));
  }
  CHECK(hipStreamSynchronize(stream));
  new_block(200 * kMiB);
}
