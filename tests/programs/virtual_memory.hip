// The virtual memory calls, which HIP 5.2 does not carry out.
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "kernels.h"
#include "scenario.h"

namespace {

using Handle = hipMemGenericAllocationHandle_t;
constexpr size_t kChunk = 2 * kMiB;

/// hipMemAllocationProp as it is from ROCm 5.4, which the headers may be older than.
struct Properties {
  int type = hipMemAllocationTypePinned;
  int handle_type = hipMemHandleTypePosixFileDescriptor;
  hipMemLocation location{hipMemLocationTypeDevice, 0};
  std::array<char, 16> rest{};
};

hipError_t create(Handle* handle, size_t size = kChunk) {
  const Properties properties;
  return hipMemCreate(handle, size, reinterpret_cast<const hipMemAllocationProp*>(&properties), 0);
}

Handle new_chunk() {
  Handle handle{};
  CHECK(create(&handle));
  return handle;
}

char* reserve(size_t chunks) {
  void* range = nullptr;
  CHECK(hipMemAddressReserve(&range, chunks * kChunk, 0, nullptr, 0));
  return static_cast<char*>(range);
}

hipError_t allow(char* address, size_t size, hipMemAccessFlags flags = hipMemAccessFlagsProtReadWrite, int device = 0) {
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, device}, flags};
  return hipMemSetAccess(address, size, &access, 1);
}

/// The mappings keep the memory alive.
char* mapped_range(size_t chunks) {
  char* range = reserve(chunks);
  for (size_t i = 0; i < chunks; ++i) {
    Handle handle = new_chunk();
    CHECK(hipMemMap(range + i * kChunk, kChunk, 0, handle, 0));
    CHECK(hipMemRelease(handle));
  }
  CHECK(allow(range, chunks * kChunk));
  return range;
}

std::atomic<bool> faulted = false;

/// From ROCm 7 the runtime claims a fault, and the process lives on.
void claim_faults_if_asked() {
  using Handler = int(const void*, void*);
  if (std::getenv("CLAIM_FAULTS") == nullptr) return;
  optional_function<int(Handler*, void*)>("hsa_amd_register_system_event_handler")(
      [](const void*, void*) { return faulted = true, 0; }, nullptr);
  std::thread([] {
    while (!faulted) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::puts("the program saw an error and went on");
    _exit(0);
  }).detach();
}

/// Unmaps the middle of a range, maps new memory into the hole and fills the whole range.
void refill_hole(bool set_access, bool driver_loses_it) {
  char* range = mapped_range(4);
  claim_faults_if_asked();
  char* hole = range + kChunk;
  CHECK(hipMemUnmap(hole, kChunk));
  CHECK(hipMemMap(hole, kChunk, 0, new_chunk(), 0));  // @alloc
  if (set_access) CHECK(allow(hole, kChunk));
  if (driver_loses_it) drop_mapping(hole);
  TRY(hipMemset(hole, 1, kChunk));  // @use
  CHECK(hipDeviceSynchronize());
}

}  // namespace

SCENARIO(remap_without_access) { refill_hole(!buggy, false); }
SCENARIO(remap_lost_by_driver) { refill_hole(true, buggy); }

SCENARIO(copy_across_hole) {
  char* range = mapped_range(3);
  if (buggy) CHECK(hipMemUnmap(range + kChunk, kChunk));                              // @free
  TRY(hipMemcpy(new_block(3 * kChunk), range, 3 * kChunk, hipMemcpyDeviceToDevice));  // @use
}

SCENARIO(launch_after_unmap) {
  char* range = mapped_range(2);
  if (buggy) CHECK(hipMemUnmap(range, kChunk));  // @free
  touch<<<1, 1>>>(range);                        // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(write_to_read_only) {
  char* range = mapped_range(1);
  CHECK(allow(range, kChunk, buggy ? hipMemAccessFlagsProtRead : hipMemAccessFlagsProtReadWrite));
  touch<<<1, 1>>>(range);
  TRY(hipMemset(range, 0, 64));  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(fault_on_read_only) {
  char* range = mapped_range(1);
  CHECK(allow(range, kChunk, buggy ? hipMemAccessFlagsProtRead : hipMemAccessFlagsProtReadWrite));
  // libdrm drops the flags on their way to the driver, so this does what they ask for.
  if (buggy) protect_mapping(range);
  poke<<<1, 1>>>(range, 0, 1);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(mapping_on_other_device) {
  char* range = mapped_range(1);
  if (!buggy) CHECK(allow(range, kChunk, hipMemAccessFlagsProtReadWrite, 1));
  CHECK(hipSetDevice(1));
  touch<<<1, 1>>>(range);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(map_twice) {
  char* range = reserve(2);
  CHECK(hipMemMap(range, kChunk, 0, new_chunk(), 0));                       // @alloc
  TRY(hipMemMap(range + (buggy ? 0 : kChunk), kChunk, 0, new_chunk(), 0));  // @use
}

SCENARIO(map_outside_reservation) {
  TRY(hipMemMap(reserve(1) + (buggy ? kChunk / 2 : 0), kChunk, 0, new_chunk(), 0));  // @use
}

SCENARIO(unmap_twice) {
  char* range = mapped_range(1);
  if (buggy) CHECK(hipMemUnmap(range, kChunk));  // @free
  TRY(hipMemUnmap(range, kChunk));               // @use
}

SCENARIO(release_twice) {
  Handle handle = new_chunk();
  if (buggy) CHECK(hipMemRelease(handle));  // @free
  TRY(hipMemRelease(handle));               // @use
}

SCENARIO(free_mapped_reservation) {
  char* range = mapped_range(1);
  if (!buggy) CHECK(hipMemUnmap(range, kChunk));
  TRY(hipMemAddressFree(range, kChunk));  // @use
}

SCENARIO(access_over_gap) {
  char* range = reserve(2);
  CHECK(hipMemMap(range, kChunk, 0, new_chunk(), 0));
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  TRY(hipMemSetAccess(range, (buggy ? 2 : 1) * kChunk, &access, 1));  // @use
}

// The program ignores a failed hipMemSetAccess.
SCENARIO(use_after_refused_access) {
  char* range = reserve(1);
  CHECK(hipMemMap(range, kChunk, 0, new_chunk(), 0));  // @alloc
  TRY(allow(range, kChunk, hipMemAccessFlagsProtReadWrite, buggy ? 63 : 0));
  touch<<<1, 1>>>(range);  // @use
  CHECK(hipDeviceSynchronize());
}

SCENARIO(unmap_under_kernel) {
  char* range = mapped_range(1);
  hipStream_t stream = new_stream(buggy ? hipStreamNonBlocking : hipStreamDefault);
  touch<<<1, 1, 0, stream>>>(range);  // @use
  TRY(hipMemUnmap(range, kChunk));    // @free
  CHECK(hipDeviceSynchronize());
}

SCENARIO(sleeps_with_reservation) {
  char* range = mapped_range(4);
  for (size_t i = 0; i < 4; ++i) CHECK(hipMemUnmap(range + i * kChunk, kChunk));
  Handle handle{};
  TRY(create(&handle, buggy ? 1024 * kMiB : kChunk));
}

SCENARIO(reserves_too_much) {
  void* range = nullptr;
  TRY(hipMemAddressReserve(&range, buggy ? size_t{1} << 60 : kChunk, 0, nullptr, 0));  // @use
}

SCENARIO(legal_mappings) {
  // One handle at two addresses, retained through one of them, and released while it is mapped.
  char* twice = reserve(2);
  Handle handle = new_chunk();
  Handle retained{};
  CHECK(hipMemMap(twice, kChunk, 0, handle, 0));
  CHECK(hipMemMap(twice + kChunk, kChunk, 0, handle, 0));
  CHECK(allow(twice, 2 * kChunk));
  CHECK(hipMemRetainAllocationHandle(&retained, twice));
  int descriptor = -1;
  CHECK(hipMemExportToShareableHandle(&descriptor, handle, hipMemHandleTypePosixFileDescriptor, 0));
  CHECK(hipMemRelease(handle));
  poke<<<1, 1>>>(twice, 5, 42);
  EXPECT(byte_at(twice + kChunk + 5) == 42);
  CHECK(hipMemRelease(retained));

  // Expandable segments: grow by runs of chunks, use across them, shrink, and grow into the hole.
  char* segment = reserve(8);
  char* copy = new_block(6 * kChunk);
  std::vector<Handle> chunks(8);
  hipStream_t stream = new_stream();
  const auto grow = [&](size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i)
      CHECK(hipMemMap(segment + i * kChunk, kChunk, 0, chunks[i] = new_chunk(), 0));
    CHECK(allow(segment + first * kChunk, count * kChunk));
  };
  const auto shrink = [&](size_t first, size_t count) {
    CHECK(hipStreamSynchronize(stream));
    for (size_t i = first; i < first + count; ++i) {
      CHECK(hipMemUnmap(segment + i * kChunk, kChunk));
      CHECK(hipMemRelease(chunks[i]));
    }
  };
  grow(0, 2);
  grow(2, 4);
  touch_range<<<1, 1, 0, stream>>>(segment + kChunk, segment + 6 * kChunk);
  shrink(1, 3);
  touch_range<<<1, 1, 0, stream>>>(segment, segment + kChunk);
  grow(1, 3);
  CHECK(hipMemcpyAsync(copy, segment + 100, 6 * kChunk - 100, hipMemcpyDeviceToDevice, stream));
  shrink(0, 6);
  CHECK(hipMemAddressFree(segment, 8 * kChunk));
}
