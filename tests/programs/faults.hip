// Kernels that go astray where no call shows it, so that only the fault tells.
#include <vector>

#include "kernels.h"
#include "scenario.h"

namespace {

void chase_to(char* target) {
  auto* table = reinterpret_cast<char**>(new_block(sizeof target));
  CHECK(hipMemcpy(table, &target, sizeof target, hipMemcpyHostToDevice));
  chase<<<1, 1>>>(table);
  CHECK(hipDeviceSynchronize());
}

void touch_and_fail(const char* how) {
  char* block = new_block(64);
  if (buggy) fail_next_kernel(how);
  touch<<<1, 1>>>(block);
  CHECK(hipDeviceSynchronize());
}

}  // namespace

SCENARIO(fault_on_freed) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 3 * kMiB));  // @alloc
  if (buggy) CHECK(hipFree(block));    // @free
  chase_to(block + 0x8f010);
}

SCENARIO(fault_past_end) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 2 * kMiB));                          // @alloc
  poke<<<1, 1>>>(block, long{2 * kMiB} - (buggy ? 0 : 1), 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(fault_on_null) { chase_to(buggy ? nullptr : new_block(64)); }

SCENARIO(fault_on_unknown) { chase_to(buggy ? reinterpret_cast<char*>(0x123456789000) : new_block(64)); }

SCENARIO(fault_on_live) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, kMiB));  // @alloc
  if (buggy) drop_mapping(block);
  touch<<<1, 1>>>(block + 8 * kKiB);  // @use
  CHECK(hipDeviceSynchronize());
}

// The address has had several owners, which takes --hold-addresses 0.
SCENARIO(fault_on_reused) {
  chase_to(new_block(64));
  char* block = nullptr;
  for (int round = 0; round < 3; ++round) {
    block = new_block(64 * kMiB);
    if (buggy) CHECK(hipFree(block));
  }
  chase_to(block + kMiB);
}

SCENARIO(fault_through_stale_word) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 4 * kMiB));               // @alloc
  if (buggy) CHECK(hipFree(block));                 // @free
  touch_wide<<<1, 1>>>(WideArguments{{block}, 1});  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(fault_on_wrapped_index) {
  const size_t index = (size_t{2} << 30) + 16 * kKiB;
  char* block = nullptr;
  CHECK(hipMalloc(&block, index + kMiB));                                                // @alloc
  poke<<<1, 1>>>(block, buggy ? static_cast<int>(index) : static_cast<long>(index), 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(fault_on_registered) {
  void* host = std::aligned_alloc(4 * kKiB, 4 * kKiB);
  CHECK(hipHostRegister(host, 4 * kKiB, hipHostRegisterMapped));  // @alloc
  if (!buggy) CHECK(hipHostGetDevicePointer(&host, host, 0));
  chase_to(static_cast<char*>(host));
}

// With the bug, the launch has one block too many.
SCENARIO(adds_vectors) {
  constexpr size_t kCount = 2 * kMiB / sizeof(float);
  std::vector<float> values(kCount);
  for (size_t i = 0; i < kCount; ++i) values[i] = static_cast<float>(i);
  auto* terms = reinterpret_cast<float*>(new_block(4 * kMiB));
  auto* sums = reinterpret_cast<float*>(new_block(2 * kMiB));
  CHECK(hipMemcpy(terms, values.data(), 2 * kMiB, hipMemcpyHostToDevice));
  add<<<kCount / 256 + (buggy ? 1 : 0), 256>>>(sums, terms, terms);
  CHECK(hipMemcpy(values.data(), sums, 2 * kMiB, hipMemcpyDeviceToHost));
  CHECK(hipDeviceSynchronize());
  for (size_t i = 0; i < kCount; ++i) EXPECT(values[i] == static_cast<float>(2 * i));
  std::puts("every sum is right");
}

SCENARIO(kernel_traps) {
  char* block = new_block(64);
  CHECK(hipMemset(block, buggy ? 1 : 0, 64));
  insist_on_zero<<<1, 1>>>(block);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(address_beyond_48_bits) {
  poke<<<1, 1>>>(new_block(64), buggy ? long{1} << 56 : 0, 1);
  CHECK(hipDeviceSynchronize());
}

SCENARIO(illegal_instruction) { touch_and_fail("illegal-instruction"); }
SCENARIO(ecc_error) { touch_and_fail("ecc"); }
SCENARIO(gpu_reset) { touch_and_fail("reset"); }
SCENARIO(gpu_reset_for_ecc) { touch_and_fail("ecc-reset"); }

// The program ignores every error, as many do, and exits with 0. That takes HIP 7, which survives a fault.
SCENARIO(goes_on_after_fault) {
  char* block = new_block(2 * kMiB);
  char* pooled = nullptr;
  hipStream_t stream = new_stream();
  hipStream_t other = new_stream();
  CHECK(hipMallocAsync(reinterpret_cast<void**>(&pooled), 64, stream));
  CHECK(hipMemsetAsync(pooled, buggy ? 1 : 0, 64, stream));
  if (setting("TRAP", 0) != 0) {
    insist_on_zero<<<1, 1, 0, stream>>>(pooled);
  } else {
    poke<<<1, 1, 0, stream>>>(block, buggy ? 2 * kMiB : 0, 1);
  }
  TRY(hipStreamSynchronize(stream));  // @first
  TRY(hipFreeAsync(pooled, other));
  char* more = nullptr;
  TRY(hipMalloc(&more, kMiB));
  TRY(hipMemset(more, 0, 64));
  TRY(hipFree(more));
  TRY(hipFree(block));
}

// HIP gives this the same error as a kernel that has failed on the GPU.
SCENARIO(launch_beyond_its_bounds) {
  narrow<<<1, 128>>>(0);
  EXPECT(hipGetLastError() == hipErrorLaunchFailure);
  narrow<<<1, 64>>>(0);
  CHECK(hipDeviceSynchronize());
}
