// Kernels that go astray where no call shows it, so that only the fault tells.
#include "kernels.h"
#include "scenario.h"

namespace {

void chase_to(char* target) {
  auto* table = reinterpret_cast<char**>(new_block(sizeof target));
  CHECK(hipMemcpy(table, &target, sizeof target, hipMemcpyHostToDevice));
  chase<<<1, 1>>>(table);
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
  CHECK(hipMalloc(&block, kMiB));                   // @alloc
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
