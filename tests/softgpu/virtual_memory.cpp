// HSA's virtual memory calls, with ROCr's rules. They are newer than the oldest headers that we build with,
// so this file spells out their types and does not include hsa_ext_amd.h.
#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <vector>

#include "address_space.h"
#include "machine.h"

using namespace softgpu;

namespace {

/// Physical memory. It is a file, so that two mappings of it show the same bytes.
struct Physical {
  int descriptor;
  uint64_t owner;
  size_t size;

  Physical(int file, uint64_t agent, size_t bytes) : descriptor(file), owner(agent), size(bytes) {}
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() {
    close(descriptor);
    address_space().refund(owner, size);
  }
};

struct AccessRequest {
  uint32_t permissions;
  hsa_agent_t agent;
};

struct VirtualMemory {
  std::mutex mutex;
  uint64_t last_handle = 0;
  std::map<uint64_t, std::shared_ptr<Physical>> handles;
  std::map<uintptr_t, size_t> reservations;
  std::map<uintptr_t, std::shared_ptr<Physical>> mappings;

  uint64_t adopt(int descriptor, uint64_t owner, size_t size) {
    const std::lock_guard lock(mutex);
    handles[++last_handle] = std::make_shared<Physical>(descriptor, owner, size);
    return last_handle;
  }

  /// The gap-free run of mappings that starts at `address` and covers `size` bytes, or nothing.
  std::vector<Region> run(const void* address, size_t size) const {
    std::vector<Region> regions;
    const auto start = reinterpret_cast<uintptr_t>(address);
    for (uintptr_t next = start; next < start + size; next += regions.back().size) {
      const auto region = address_space().find(next);
      if (!mappings.contains(next) || !region) return {};
      regions.push_back(*region);
    }
    return regions;
  }
};

VirtualMemory& vmm() { return immortal<VirtualMemory>(); }

}  // namespace

extern "C" {

hsa_status_t hsa_amd_vmem_address_reserve(void** address, size_t size, uint64_t /*hint*/, uint64_t /*flags*/) {
  *address = AddressSpace::map_pages(size, PROT_NONE);
  if (*address == nullptr) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  const std::lock_guard lock(vmm().mutex);
  vmm().reservations[reinterpret_cast<uintptr_t>(*address)] = size;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_address_free(void* address, size_t /*size*/) {
  const std::lock_guard lock(vmm().mutex);
  const auto reservation = vmm().reservations.find(reinterpret_cast<uintptr_t>(address));
  if (reservation == vmm().reservations.end()) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  if (address_space().overlaps(reservation->first, reservation->second)) return HSA_STATUS_ERROR_RESOURCE_FREE;
  AddressSpace::unmap_pages(address, reservation->second);
  vmm().reservations.erase(reservation);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_handle_create(uint64_t pool, size_t size, int /*type*/, uint64_t /*flags*/,
                                        uint64_t* handle) {
  if (!address_space().charge(pool_agent(pool), size)) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  const int descriptor = memfd_create("softgpu-vmm", MFD_CLOEXEC);
  *handle = vmm().adopt(descriptor, pool_agent(pool), size);
  return ftruncate(descriptor, static_cast<off_t>(size)) == 0 ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR;
}

hsa_status_t hsa_amd_vmem_handle_release(uint64_t handle) {
  const std::lock_guard lock(vmm().mutex);
  return vmm().handles.erase(handle) != 0 ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ALLOCATION;
}

hsa_status_t hsa_amd_vmem_export_shareable_handle(int* descriptor, uint64_t handle, uint64_t /*flags*/) {
  const std::lock_guard lock(vmm().mutex);
  const auto physical = vmm().handles.find(handle);
  if (physical == vmm().handles.end()) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  return answer(descriptor, dup(physical->second->descriptor));
}

hsa_status_t hsa_amd_vmem_import_shareable_handle(int descriptor, uint64_t* handle) {
  // The exporter has paid for the memory.
  return answer(handle, vmm().adopt(dup(descriptor), kFirstGpuAgent, 0));
}

hsa_status_t hsa_amd_vmem_map(void* address, size_t size, size_t /*offset*/, uint64_t handle, uint64_t /*flags*/) {
  const std::lock_guard lock(vmm().mutex);
  const auto start = reinterpret_cast<uintptr_t>(address);
  const auto physical = vmm().handles.find(handle);
  auto reservation = vmm().reservations.upper_bound(start);
  if (physical == vmm().handles.end() || reservation == vmm().reservations.begin()) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  --reservation;
  if (start + size > reservation->first + reservation->second || address_space().overlaps(start, size) ||
      mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, physical->second->descriptor, 0) ==
          MAP_FAILED) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  vmm().mappings[start] = physical->second;
  address_space().add({.address = start, .size = size, .owner = physical->second->owner});
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_unmap(void* address, size_t size) {
  const std::lock_guard lock(vmm().mutex);
  const std::vector<Region> regions = vmm().run(address, size);
  for (const Region& region : regions) {
    address_space().remove(region.address);
    vmm().mappings.erase(region.address);
    if (mmap(reinterpret_cast<void*>(region.address), region.size, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
      return HSA_STATUS_ERROR;
    }
  }
  return regions.empty() ? HSA_STATUS_ERROR_INVALID_ALLOCATION : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_set_access(void* address, size_t size, const AccessRequest* requests, size_t count) {
  const std::lock_guard lock(vmm().mutex);
  const std::vector<Region> regions = vmm().run(address, size);
  for (const Region& region : regions) {
    for (size_t i = 0; i < count; ++i) {
      address_space().set_access(region.address, only(requests[i].agent.handle),
                                 (requests[i].permissions & HSA_ACCESS_PERMISSION_RO) != 0,
                                 (requests[i].permissions & HSA_ACCESS_PERMISSION_WO) != 0);
    }
  }
  return regions.empty() ? HSA_STATUS_ERROR_INVALID_ALLOCATION : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_get_access(void* address, uint32_t* permissions, hsa_agent_t agent) {
  const auto region = address_space().find(reinterpret_cast<uintptr_t>(address));
  if (!region) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  *permissions = 0;
  if ((region->readers & only(agent.handle)) != 0) *permissions |= HSA_ACCESS_PERMISSION_RO;
  if ((region->writers & only(agent.handle)) != 0) *permissions |= HSA_ACCESS_PERMISSION_WO;
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
