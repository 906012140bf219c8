// Makes HIP reach ROCr in the two ways that HIP does after 7.2, of which no build is at hand. The real ROCr still does
// the work. It is two libraries:
//
// - In front of the shim, it loads each code object from a file through the loader's table, and makes each queue from
//   a descriptor.
// - Behind the shim, with PROVIDES_QUEUES, it has the function for descriptors that ROCr gains after 7.2.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "shim/rocm/hsa_abi.h"

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace hsa = hipsentry::hsa;

namespace {

constexpr uint32_t kPacketSize = 64;

/// hsa_amd_queue_create_desc_t, for a compute queue.
struct Descriptor {
  uint16_t version, flags;
  uint32_t engine, ring_bytes, priority;
  hsa::QueueCallback callback;
  void* callback_data;
  void* queue;
  const uint32_t* compute_unit_mask;
  uint32_t type, private_size;
  std::array<uint32_t, 10> unused;
};
static_assert(sizeof(Descriptor) == 96);

}  // namespace

EXPORT int hsa_amd_queue_create(uint64_t agent, Descriptor* descriptors, uint32_t count);
EXPORT int hsa_queue_create(uint64_t agent, uint32_t size, uint32_t type, hsa::QueueCallback callback, void* data,
                            uint32_t private_size, uint32_t group_size, void** queue);

#ifdef PROVIDES_QUEUES

int hsa_amd_queue_create(uint64_t agent, Descriptor* descriptors, uint32_t /*count*/) {
  // By its version, so that the call passes every hook by.
  auto* create = reinterpret_cast<decltype(hsa_queue_create)*>(dlvsym(RTLD_NEXT, "hsa_queue_create", "ROCR_1"));
  Descriptor& one = descriptors[0];
  std::puts("a queue from a descriptor");
  return create(agent, one.ring_bytes / kPacketSize, one.type, one.callback, one.callback_data, one.private_size,
                UINT32_MAX, &one.queue);
}

#else

int hsa_queue_create(uint64_t agent, uint32_t size, uint32_t type, hsa::QueueCallback callback, void* data,
                     uint32_t private_size, uint32_t /*group_size*/, void** queue) {
  Descriptor descriptor{.version = 1,
                        .ring_bytes = size * kPacketSize,
                        .callback = callback,
                        .callback_data = data,
                        .type = type,
                        .private_size = private_size};
  const int status = hsa_amd_queue_create(agent, &descriptor, 1);
  *queue = descriptor.queue;
  return descriptor.callback == callback && descriptor.callback_data == data ? status : hsa::kError;
}

extern "C" int hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t size, void* table);

EXPORT int hsa_code_object_reader_create_from_memory(const void* image, size_t size, void* reader) {
  constexpr off_t kOffset = 8192;  // As in a bundle of code for several GPUs.
  hsa::LoaderFunctions loader{};
  const int file = memfd_create("code", MFD_CLOEXEC);
  if (pwrite(file, image, size, kOffset) < 0 ||
      hsa_system_get_major_extension_table(hsa::kLoaderExtension, 1, sizeof loader, &loader) != hsa::kSuccess)
    return hsa::kError;
  std::puts("a code object from a file");
  return loader.read_from_file(file, kOffset, size, reader);
}

#endif
