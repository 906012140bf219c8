// Accesses that stay inside mapped memory unless there are guards, and correct programs that guards must not disturb.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <set>
#include <vector>

#include "kernels.h"
#include "scenario.h"

namespace {

template <class Function>
Function* of_allocator(const char* name) {
  static void* library = dlopen(std::getenv("ALLOCATOR"), RTLD_NOW | RTLD_LOCAL);
  EXPECT(library != nullptr);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

[[gnu::always_inline]] inline char* make_tensor(size_t size, hipStream_t stream = nullptr,
                                                bool in_private_pool = false) {
  return of_allocator<char*(size_t, hipStream_t, bool)>("make_tensor")(size, stream, in_private_pool);  // @alloc
}

void drop_tensor(char* tensor) { of_allocator<void(char*)>("drop_tensor")(tensor); }

/// OFFSET is where the bug writes, from the start of a block of SIZE bytes.
long offset_to_write() { return buggy ? static_cast<long>(setting("OFFSET", 4000)) : 0; }
size_t size_of_block() { return setting("SIZE", 4000); }

void queue_more_work(char* block) {
  for (int i = 0; i < 40; ++i) poke<<<1, 1>>>(block, 0, 1);
}

}  // namespace

SCENARIO(leaves_small_block) {
  char* before = new_block(size_of_block());
  char* block = nullptr;
  CHECK(hipMalloc(&block, size_of_block()));  // @alloc
  char* after = new_block(size_of_block());
  hold_queues();
  queue_more_work(before);
  poke<<<1, 1>>>(block, offset_to_write(), 1);  // @use
  queue_more_work(after);
  release_queues();
  TRY(hipDeviceSynchronize());
  if (setting("LEAK", 0) == 0) TRY(hipFree(block));  // @free
}

SCENARIO(leaves_pitched_block) {
  char* block = nullptr;
  size_t pitch = 0;
  CHECK(hipMallocPitch(reinterpret_cast<void**>(&block), &pitch, 100, 3));   // @alloc
  poke<<<1, 1>>>(block, static_cast<long>(3 * pitch) - (buggy ? 0 : 1), 1);  // @use
  TRY(hipDeviceSynchronize());
}

SCENARIO(leaves_fine_grained_block) {
  char* block = nullptr;
  auto** out = reinterpret_cast<void**>(&block);
  CHECK(hipExtMallocWithFlags(out, size_of_block(), hipDeviceMallocFinegrained));  // @alloc
  poke<<<1, 1>>>(block, offset_to_write(), 1);                                     // @use
  TRY(hipDeviceSynchronize());
}

SCENARIO(leaves_pool_block) {
  hipStream_t stream = new_stream();
  char* block = nullptr;
  CHECK(hipMallocAsync(reinterpret_cast<void**>(&block), size_of_block(), stream));  // @alloc
  poke<<<1, 1, 0, stream>>>(block, offset_to_write(), 1);                            // @use
  TRY(hipFreeAsync(block, stream));
  TRY(hipStreamSynchronize(stream));
}

SCENARIO(leaves_tensor) {
  char* tensor = make_tensor(size_of_block());
  char* next = make_tensor(size_of_block());
  hold_queues();
  poke<<<1, 1>>>(tensor, offset_to_write(), 1);  // @use
  if (setting("LEAK", 0) == 0) drop_tensor(tensor);
  queue_more_work(next);
  release_queues();
  TRY(hipDeviceSynchronize());
}

SCENARIO(reuses_tensors_with_care) {
  hipStream_t home = new_stream();
  hipStream_t side = new_stream();
  const auto make_and_drop = [&] {
    char* tensor = make_tensor(4096, home);
    poke<<<1, 1, 0, home>>>(tensor, 0, 1);
    drop_tensor(tensor);
    return tensor;
  };
  EXPECT(make_and_drop() == make_and_drop());

  // No argument shows that the side stream reads the tensor.
  char* flag = new_pinned_block(1);
  *flag = 0;
  char* shared = make_tensor(4096, home);
  auto** table = reinterpret_cast<char**>(new_pinned_block(sizeof shared));
  *table = shared;
  read_when_told<<<1, 1, 0, side>>>(flag, flag);
  chase<<<1, 1, 0, side>>>(table);
  drop_tensor(shared);
  for (int i = 0; i < 5; ++i) EXPECT(make_and_drop() != shared);
  *static_cast<volatile char*>(flag) = 1;
  CHECK(hipDeviceSynchronize());
  bool reused = false;
  for (int i = 0; i < 100 && !reused; ++i) {
    reused = make_and_drop() == shared;
    CHECK(hipDeviceSynchronize());
  }
  EXPECT(reused);

  char* input = make_tensor(8192, home);
  *table = input;
  char* temporary = make_tensor(512, home, true);
  drop_tensor(temporary);
  hipGraphExec_t graph = captured(home, [&] {
    temporary = make_tensor(512, home, true);
    poke<<<1, 1, 0, home>>>(temporary, 0, 1);
    chase<<<1, 1, 0, home>>>(table);
  });
  drop_tensor(input);
  EXPECT(make_tensor(8192, home) != input);
  CHECK(hipGraphLaunch(graph, home));
  CHECK(hipStreamSynchronize(home));
  drop_tensor(temporary);
  EXPECT(make_tensor(512, home, true) == temporary);
}

SCENARIO(asks_about_blocks) {
  for (const size_t size : {size_t{1}, size_t{48}, size_t{4000}, size_t{1280}, 3 * kMiB + 64}) {
    char* block = new_block(size);
    const size_t implied = std::min<size_t>(std::max<size_t>(size & -size, 16), 256);
    EXPECT(reinterpret_cast<uintptr_t>(block) % implied == 0);
    void* start = nullptr;
    size_t found = 0;
    CHECK(hipMemGetAddressRange(&start, &found, block + size - 1));
    EXPECT(start == block && found == size);
    CHECK(hipMemPtrGetInfo(block, &found));
    EXPECT(found == size);
    CHECK(hipPointerGetAttribute(&start, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, block));
    EXPECT(start == block);
    hipPointerAttribute_t attributes{};
    CHECK(hipPointerGetAttributes(&attributes, block));
    EXPECT(attributes.devicePointer == block && attributes.hostPointer == nullptr);
    CHECK(hipMemset(block, 7, size));
    EXPECT(byte_at(block + size - 1) == 7);

    char* gap = block + (size + 15) / 16 * 16;
    EXPECT(mmap(gap, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
    CHECK(hipFree(block));
  }
  EXPECT(std::getenv("HSA_DISABLE_FRAGMENT_ALLOCATOR") == nullptr);
}

SCENARIO(shares_small_block) {
  std::array<int, 2> channel{};
  EXPECT(pipe(channel.data()) == 0);
  hipIpcMemHandle_t handle{};
  const pid_t importer = fork();
  if (importer == 0) {
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    void* block = nullptr;
    CHECK(hipIpcOpenMemHandle(&block, handle, 1));
    EXPECT(byte_at(static_cast<char*>(block)) == 7 && byte_at(static_cast<char*>(block) + 1) == 0);
    CHECK(hipIpcCloseMemHandle(block));
    return;
  }
  char* block = new_block(1024);
  CHECK(hipMemset(block, 0, 1024));
  CHECK(hipMemset(block, 7, 1));
  CHECK(hipDeviceSynchronize());
  CHECK(hipIpcGetMemHandle(&handle, block));
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  int status = -1;
  EXPECT(waitpid(importer, &status, 0) == importer && status == 0);
  exit_after_sharing();
}

SCENARIO(peer_writes_small_block) {
  char* block = new_block(1024);
  CHECK(hipSetDevice(1));
  CHECK(hipDeviceEnablePeerAccess(0, 0));
  poke<<<1, 1>>>(block, 1023, 7);
  CHECK(hipDeviceSynchronize());
  EXPECT(byte_at(block + 1023) == 7);
}

SCENARIO(many_small_blocks) {
  std::vector<char*> blocks(setting("COUNT", 300));
  for (size_t i = 0; i < blocks.size(); ++i) poke<<<1, 1>>>(blocks[i] = new_block(100), 99, static_cast<char>(i));
  EXPECT(std::set(blocks.begin(), blocks.end()).size() == blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    EXPECT(byte_at(blocks[i] + 99) == static_cast<char>(i));
    CHECK(hipFree(blocks[i]));
  }
}

// The memory that is kept for later blocks of the pool has to give way.
SCENARIO(fills_gpu_after_pool_blocks) {
  hipStream_t stream = new_stream();
  for (size_t size = 40 * kMiB; size < 50 * kMiB; size += 8 * kMiB) {
    void* block = nullptr;
    CHECK(hipMallocAsync(&block, size, stream));
    CHECK(hipFreeAsync(block, stream));
  }
  CHECK(hipStreamSynchronize(stream));
  new_block(180 * kMiB);
}

SCENARIO(reads_new_memory) {
  hipStream_t stream = new_stream();
  char* pooled = nullptr;
  CHECK(hipMallocAsync(reinterpret_cast<void**>(&pooled), 64, stream));
  char* old = make_tensor(64);
  CHECK(hipMemsetAsync(old, 1, 64));
  drop_tensor(old);
  char* tensor = make_tensor(64);
  char* block = new_block(63);
  CHECK(hipDeviceSynchronize());
  std::printf("%d %d %d %d\n", byte_at(block + 62), byte_at(pooled + 63), byte_at(tensor + 63),
              new_pinned_block(64)[63]);
}

// Nothing tells the side stream to wait, and the tensor's own stream is busy for a while yet.
SCENARIO(writes_new_tensor_on_side_stream) {
  hipStream_t home = new_stream();
  hipStream_t side = new_stream();
  char* flag = new_pinned_block(1);
  *flag = 0;
  read_when_told<<<1, 1, 0, home>>>(flag, flag);
  char* tensor = make_tensor(64, home);
  poke<<<1, 1, 0, side>>>(tensor, 0, 7);
  usleep(50'000);
  *static_cast<volatile char*>(flag) = 1;
  CHECK(hipDeviceSynchronize());
  EXPECT(byte_at(tensor) == 7);
}
