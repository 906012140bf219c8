// Misuse of plain blocks.
#include <sys/mman.h>

#include <array>
#include <vector>

#include "kernels.h"
#include "scenario.h"

SCENARIO(zero_size) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, buggy ? 0 : 64));  // @use @alloc
  if (block != nullptr) CHECK(hipFree(block));
}

SCENARIO(null_free) {
  char* block = buggy ? nullptr : new_block(64);
  CHECK(hipFree(block));  // @use
}

SCENARIO(double_free) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));                             // @alloc
  CHECK(hipFree(block));                                      // @free
  if (buggy) EXPECT(hipFree(block) == hipErrorInvalidValue);  // @use
}

SCENARIO(interior_free) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));           // @alloc
  TRY(hipFree(block + (buggy ? 256 : 0)));  // @use
}

SCENARIO(unknown_free) {
  std::vector<char> host(64);
  TRY(hipFree(buggy ? host.data() : new_block(64)));  // @use
}

SCENARIO(fill_after_free) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));       // @alloc
  if (buggy) CHECK(hipFree(block));     // @free
  TRY(hipMemset(block + 4096, 0, 16));  // @use
  if (!buggy) CHECK(hipFree(block));
}

SCENARIO(copy_after_free) {
  std::array<char, 16> host{};
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));                                     // @alloc
  if (buggy) CHECK(hipFree(block));                                   // @free
  TRY(hipMemcpy(host.data(), block, host.size(), hipMemcpyDefault));  // @use
  if (!buggy) CHECK(hipFree(block));
}

SCENARIO(launch_after_free) {
  // The runtime allocates at the first launch, and could get the freed addresses. Then nothing would fault.
  touch<<<1, 1>>>(new_block(1));
  char* block = nullptr;
  CHECK(hipMalloc(&block, 3 * kMiB));  // @alloc
  if (buggy) CHECK(hipFree(block));    // @free
  touch<<<1, 1>>>(block + 0x8f000);    // @use
  std::printf("launch: %s\n", hipGetErrorName(hipGetLastError()));
  CHECK(hipDeviceSynchronize());
  if (!buggy) CHECK(hipFree(block));
}

SCENARIO(packed_after_free) {
  TwoPointers pointers{new_block(1000), nullptr};
  CHECK(hipMalloc(&pointers.second, kMiB));    // @alloc
  if (buggy) CHECK(hipFree(pointers.second));  // @free
  touch_packed<<<1, 1>>>(pointers);            // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(use_after_reset) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));      // @alloc
  if (buggy) CHECK(hipDeviceReset());  // @free
  TRY(hipMemset(block, 0, 16));        // @use
}

// Without address holding, the runtime gives the second block the first one's address.
SCENARIO(use_after_reuse) {
  CHECK(hipMemset(new_block(64), 0, 64));
  char* first = nullptr;
  CHECK(hipMalloc(&first, 4 * kMiB));  // @alloc
  CHECK(hipFree(first));               // @free
  char* second = new_block(4 * kMiB);
  TRY(hipMemset(buggy ? first : second, 0, 16));  // @use
}

SCENARIO(fill_past_end) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 1000));                     // @alloc
  TRY(hipMemset(block + 500, 0, buggy ? 501 : 500));  // @use
}

SCENARIO(copy_past_end) {
  std::vector<char> host(2000);
  char* block = nullptr;
  CHECK(hipMalloc(&block, 1000));                                                  // @alloc
  TRY(hipMemcpy(host.data(), block, buggy ? 2000 : 1000, hipMemcpyDeviceToHost));  // @use
}

SCENARIO(fill_through_null) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, buggy ? 0 : 16));  // @alloc
  TRY(hipMemset(block, 0, 16));              // @use
}

SCENARIO(fill_after_failed_allocation) {
  char* block = nullptr;
  TRY(hipMalloc(&block, buggy ? size_t{1} << 44 : 16));  // @alloc
  TRY(hipMemset(block, 0, 16));                          // @use
}

SCENARIO(failed_call) {
  TRY(hipSetDevice(buggy ? 99 : 0));  // @use
}

SCENARIO(leak) {
  std::array<char*, 3> blocks{};
#pragma nounroll
  for (char*& block : blocks) CHECK(hipMalloc(&block, kMiB));  // @alloc
  for (char* block : blocks) {
    if (!buggy) CHECK(hipFree(block));
  }
}

// Things that look like bugs and are not.
SCENARIO(legal_lookalikes) {
  char* live = new_block(4 * kKiB);
  char* freed = new_block(4 * kMiB);
  CHECK(hipFree(freed));
  // An honest host buffer where the freed block was, if its address can be had.
  void* host = mmap(freed, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::printf("reused: %s\n", host == freed ? "yes" : "no");

  touch_range<<<1, 1>>>(live, live + 4 * kKiB);
  touch_range<<<1, 1>>>(live, nullptr);
  touch_wide<<<1, 1>>>(WideArguments{{live, freed}, 1});
  CHECK(hipMemset(freed, 0, 0));
  CHECK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyDefault));
  CHECK(hipDeviceSynchronize());

  CHECK(hipMemcpy(live, host, 64, hipMemcpyDefault));
  CHECK(hipHostRegister(host, kMiB, hipHostRegisterDefault));
  CHECK(hipHostUnregister(host));
  CHECK(hipMemcpy(live, host, 64, hipMemcpyHostToDevice));
  CHECK(hipFree(live));
}
