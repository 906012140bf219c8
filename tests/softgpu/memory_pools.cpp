// HSA's allocation, pinning and inter-process sharing of memory.
#include <fcntl.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "address_space.h"
#include "machine.h"

using namespace softgpu;

namespace {

/// What an IPC handle holds. The importer opens the exporter's descriptor through /proc.
struct SharedMemory {
  pid_t exporter;
  int descriptor;
  size_t size;
  uint64_t owner;
};
static_assert(sizeof(SharedMemory) <= sizeof(hsa_amd_ipc_memory_t));

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

}  // namespace

extern "C" {

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t memory_pool, size_t size, uint32_t /*flags*/,
                                          void** ptr) {
  const uint64_t owner = pool_agent(memory_pool.handle);
  size = (size + kPageSize - 1) / kPageSize * kPageSize;
  if (size == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (!address_space().charge(owner, size)) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  *ptr = AddressSpace::map_pages(size, kReadWrite);
  if (*ptr == nullptr) {
    address_space().refund(owner, size);
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  const Agents users = owner == kCpuAgent ? kAllAgents : only(owner);
  address_space().add({reinterpret_cast<uintptr_t>(*ptr), size, owner, users, users});
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void* ptr) {
  if (ptr == nullptr) return HSA_STATUS_SUCCESS;
  const auto region = address_space().remove(reinterpret_cast<uintptr_t>(ptr));
  if (!region) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  AddressSpace::unmap_pages(ptr, region->size);
  address_space().refund(region->owner, region->size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t num_agents, const hsa_agent_t* agents, const uint32_t* /*flags*/,
                                         const void* ptr) {
  for (uint32_t i = 0; i < num_agents; ++i) {
    address_space().set_access(reinterpret_cast<uintptr_t>(ptr), only(agents[i].handle), true, true);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* host_ptr, size_t size, hsa_agent_t* /*agents*/, int /*num_agent*/,
                                         hsa_amd_memory_pool_t /*pool*/, uint32_t /*flags*/, void** agent_ptr) {
  *agent_ptr = address_space().pin(host_ptr, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void* host_ptr) {
  address_space().unpin(host_ptr);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void* ptr, hsa_amd_pointer_info_t* info, void* (* /*alloc*/)(size_t),
                                  uint32_t* /*num_agents_accessible*/, hsa_agent_t** /*accessible*/) {
  const auto region = address_space().find(reinterpret_cast<uintptr_t>(ptr));
  info->type = region ? HSA_EXT_POINTER_TYPE_HSA : HSA_EXT_POINTER_TYPE_UNKNOWN;
  if (region) {
    info->agentBaseAddress = info->hostBaseAddress = reinterpret_cast<void*>(region->address);
    info->sizeInBytes = region->size;
    info->agentOwner = {region->owner};
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_create(void* ptr, size_t /*len*/, hsa_amd_ipc_memory_t* handle) {
  const auto region = address_space().find(reinterpret_cast<uintptr_t>(ptr));
  // The kernel driver does not export pinned system memory.
  if (!region || region->owner == kCpuAgent) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  void* base = reinterpret_cast<void*>(region->address);
  const int descriptor = memfd_create("softgpu-ipc", MFD_CLOEXEC);
  if (descriptor < 0 || write(descriptor, base, region->size) != static_cast<ssize_t>(region->size) ||
      mmap(base, region->size, kReadWrite, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  return answer(handle, SharedMemory{getpid(), descriptor, region->size, region->owner});
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t* handle, size_t /*len*/, uint32_t /*num_agents*/,
                                       const hsa_agent_t* /*mapping_agents*/, void** mapped_ptr) {
  SharedMemory shared{};
  std::memcpy(&shared, handle, sizeof shared);
  const std::string path = "/proc/" + std::to_string(shared.exporter) + "/fd/" + std::to_string(shared.descriptor);
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  *mapped_ptr = mmap(AddressSpace::map_pages(shared.size, PROT_NONE), shared.size, kReadWrite, MAP_SHARED | MAP_FIXED,
                     descriptor, 0);
  close(descriptor);
  if (*mapped_ptr == MAP_FAILED) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  address_space().add({reinterpret_cast<uintptr_t>(*mapped_ptr), shared.size, shared.owner, kAllAgents, kAllAgents});
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_detach(void* mapped_ptr) {
  const auto region = address_space().remove(reinterpret_cast<uintptr_t>(mapped_ptr));
  if (!region) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  AddressSpace::unmap_pages(mapped_ptr, region->size);
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
