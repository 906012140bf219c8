// Faults that the arguments of the running kernel explain, and reads of memory that nothing has written.
#include <hipsentry.h>
#include <sys/mman.h>

#include <cstdint>

#include "kernels.h"
#include "scenario.h"

namespace {

/// Blocks are placed from the top down, so this leaves freed memory just below the last one.
void leave_freed_bystander(size_t size) { CHECK(hipFree(new_block(size))); }

}  // namespace

SCENARIO(negative_index) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 64 * kMiB));  // @alloc
  leave_freed_bystander(64 * kMiB);
  char* other = new_block(64);
  hold_queues();
  poke<<<1, 1>>>(block, buggy ? -long{8 * kMiB} : 0, 1);  // @use
  CHECK(hipMemcpyAsync(other, block, 1, hipMemcpyDeviceToDevice));
  release_queues();
  CHECK(hipDeviceSynchronize());
}

SCENARIO(far_index) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 4 * kMiB));                        // @alloc
  poke<<<1, 1>>>(block, buggy ? -long{3072 * kMiB} : 0, 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(wrapped_index_into_freed) {
  const size_t index = (size_t{2} << 30) + 64 * kMiB;
  char* block = nullptr;
  CHECK(hipMalloc(&block, index + kMiB));  // @alloc
  leave_freed_bystander(size_t{3} << 30);
  poke<<<1, 1>>>(block, buggy ? static_cast<int>(index) : static_cast<long>(index), 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(same_launch_three_times) {
  char* block = new_block(2 * kMiB);
  hold_queues();
  poke<<<1, 1>>>(block, 0, 1);
  poke<<<1, 1>>>(block, buggy ? 2 * kMiB : 0, 1);  // @use
  for (int i = 0; i < 100; ++i) poke<<<1, 1>>>(block, 0, 1);
  release_queues();
  CHECK(hipDeviceSynchronize());
}

SCENARIO(trap_among_other_streams) {
  char* block = new_block(64);
  char* other = new_block(64);
  hipStream_t stream = new_stream();
  hipStream_t waiting = new_stream();
  CHECK(hipMemset(block, buggy ? 1 : 0, 64));
  CHECK(hipDeviceSynchronize());
  hold_queues();
  for (int i = 0; i < 30; ++i) poke<<<1, 1, 0, stream>>>(other, 0, 1);
  insist_on_zero<<<1, 1, 0, stream>>>(block);  // @use
  for (int i = 0; i < 30; ++i) poke<<<1, 1, 0, stream>>>(other, 0, 1);
  wait_stream(waiting, stream);
  poke<<<1, 1, 0, waiting>>>(other, 0, 1);
  release_queues();
  CHECK(hipDeviceSynchronize());
}

SCENARIO(overrun_in_graph) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 2 * kMiB));  // @alloc
  char* other = new_block(64);
  hipStream_t stream = new_stream();
  hipGraphExec_t graph = captured(stream, [&] {
    overwrite<<<1, 1, 0, stream>>>(other);
    poke<<<1, 1, 0, stream>>>(block, buggy ? 2 * kMiB : 0, 1);
  });
  CHECK(hipGraphLaunch(graph, stream));  // @use
  CHECK(hipStreamSynchronize(stream));
}

SCENARIO(plain_host_pointer) {
  char* block = buggy ? static_cast<char*>(std::calloc(1, kMiB)) : new_block(kMiB);
  poke<<<1, 1>>>(block, 100 * kKiB, 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(host_pointer_of_registered) {
  void* host = std::aligned_alloc(4 * kKiB, 4 * kKiB);
  CHECK(hipHostRegister(host, 4 * kKiB, hipHostRegisterMapped));  // @alloc
  if (!buggy) CHECK(hipHostGetDevicePointer(&host, host, 0));
  poke<<<1, 1>>>(static_cast<char*>(host), 0, 1);  // @use
  CHECK(hipDeviceSynchronize());
}

// The kernel never follows its first pointer, as rocBLAS's do not follow the one to a scalar on the host.
SCENARIO(overrun_beside_host_pointer) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 2 * kMiB));  // @alloc
  const char scalar = 0;
  poke_second<<<1, 1>>>(&scalar, block, buggy ? 2 * kMiB : 0);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(unfilled_table) {
  char* segment = new_block(2 * kMiB);
  char* data = new_block(64);
  CHECK(hipMemset(segment, 0x3c, kMiB));
  HIPSENTRY_POOL_ALLOC(segment, 4096);  // @alloc
  if (!buggy) CHECK(hipMemcpy(segment, &data, sizeof data, hipMemcpyHostToDevice));
  chase<<<1, 1>>>(reinterpret_cast<char**>(segment));  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(copies_unwritten_block) {
  char* block = nullptr;
  CHECK(hipMalloc(&block, 64));  // @alloc
  char* other = new_block(64);
  CHECK(hipMemset(other, 0, 64));
  // No argument shows that this writes it.
  auto** table = reinterpret_cast<char**>(new_pinned_block(sizeof block));
  *table = block;
  if (!buggy) chase<<<1, 1>>>(table);
  CHECK(hipMemcpy(other, block, 64, hipMemcpyDeviceToDevice));  // @use
}

SCENARIO(kernel_reads_unwritten_tensor) {
  char* segment = new_block(2 * kMiB);
  HIPSENTRY_POOL_ALLOC(segment, 512);  // @alloc
  HIPSENTRY_POOL_ALLOC(segment + 512, 512);
  CHECK(hipMemsetAsync(segment + (buggy ? 512 : 0), 0, 512));
  copy_byte<<<1, 1>>>(segment + 512, segment);  // @use
  CHECK(hipDeviceSynchronize());
}
