// HSA's queries about the system, its agents and their memory pools.
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <array>

#include "address_space.h"
#include "machine.h"

using namespace softgpu;

namespace {

// Attributes that are newer than the oldest headers that we build with.
constexpr int kSystemVirtualMemorySupported = 0x205;
constexpr int kAgentMemoryAvailable = 0xA015;
constexpr int kAgentTimestampFrequency = 0xA016;
constexpr int kAgentMemoryProperties = 0xA114;
constexpr uint64_t kPropertyIsApu = 1U << 1;  // The runtime takes the value of its flag, 1, for a bit number.

hsa_status_t host_address_of(const void* device_address, const void** host_address) {
  *host_address = device_address;
  return HSA_STATUS_SUCCESS;
}

uint32_t global_flags(PoolKind kind) {
  switch (kind) {
    case PoolKind::kCoarse:
      return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    case PoolKind::kFine:
      return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    default:
      return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
  }
}

}  // namespace

extern "C" {

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_shut_down() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t /*status*/, const char** status_string) {
  *status_string = "the software GPU refused the call";
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  switch (static_cast<int>(attribute)) {
    case HSA_SYSTEM_INFO_TIMESTAMP:
      return answer(value, now_ns());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
      return answer(value, uint64_t{1'000'000'000});
    case kSystemVirtualMemorySupported:
      return answer(value, true);
    default:
      return answer(value, false);
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t /*extension*/, uint16_t /*major*/, uint16_t /*minor*/,
                                            bool* result) {
  return answer(result, false);
}

hsa_status_t hsa_agent_extension_supported(uint16_t /*extension*/, hsa_agent_t /*agent*/, uint16_t /*major*/,
                                           uint16_t /*minor*/, bool* result) {
  return answer(result, false);
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t /*major*/, size_t table_length,
                                                  void* table) {
  if (extension != HSA_EXTENSION_AMD_LOADER) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  std::memset(table, 0, table_length);
  static_cast<hsa_ven_amd_loader_1_00_pfn_t*>(table)->hsa_ven_amd_loader_query_host_address = host_address_of;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t, void*), void* data) {
  for (uint64_t agent = kCpuAgent; agent < kFirstGpuAgent + gpu_count(); ++agent) {
    if (const hsa_status_t status = callback({agent}, data); status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  static std::array<uint32_t, 2> flush_registers;
  const bool cpu = agent.handle == kCpuAgent;
  switch (static_cast<int>(attribute)) {
    case HSA_AGENT_INFO_DEVICE:
      return answer(value, cpu ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
      return answer_text(value, cpu ? "CPU" : isa_name());
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_text(value, "hipsentry software GPU");
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(value, "GPU-000000000000000" + std::to_string(agent.handle));
    case HSA_AGENT_INFO_PROFILE:
      return answer(value, HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_CACHE_SIZE:
      return answer(value, std::array<uint32_t, 4>{32U << 10, 2U << 20});
    case HSA_AGENT_INFO_EXTENSIONS:
      return answer(value, std::array<uint8_t, 128>{1 << HSA_EXTENSION_IMAGES});  // Without this, no pitch works.
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
      return answer(value, 1U << 17);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return answer(value, uint16_t{1});
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
      return answer(value, 32U);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return answer(value, std::array<uint16_t, 3>{1024, 1024, 1024});
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
      return answer(value, 1024U);
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
      return answer(value, false);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return answer(value, hsa_amd_hdp_flush_t{&flush_registers.front(), &flush_registers.back()});
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
      return answer(value, 64U);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
      return answer(value, 16U);
    case HSA_AGENT_INFO_NODE:
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return answer(value, static_cast<uint32_t>(agent.handle - kCpuAgent));
    case HSA_AMD_AGENT_INFO_BDFID:
      return answer(value, static_cast<uint32_t>(agent.handle << 8));
    case HSA_AMD_AGENT_INFO_DOMAIN:
      return answer(value, 0U);
    case kAgentMemoryAvailable:
      return answer(value, address_space().available(agent.handle));
    case kAgentTimestampFrequency:
      return answer(value, uint64_t{100'000'000});
    case kAgentMemoryProperties:
      return answer(value, !cpu && gpu(agent.handle).apu ? kPropertyIsApu : 0);
    default:  // Clocks, revisions and counts of units, where any small number will do.
      return answer(value, 2U);
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t /*agent*/, hsa_status_t (*callback)(hsa_isa_t, void*), void* data) {
  return callback({1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t /*isa*/, hsa_isa_info_t attribute, void* value) {
  const std::string name = "amdgcn-amd-amdhsa--" + isa_name();
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return answer(value, static_cast<uint32_t>(name.size() + 1));
  return answer_text(value, name);
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*callback)(hsa_amd_memory_pool_t, void*), void* data) {
  for (uint64_t index = 0; index < kPoolsPerAgent; ++index) {
    const hsa_status_t status = callback({agent.handle * kPoolsPerAgent + index}, data);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t memory_pool, hsa_amd_memory_pool_info_t attribute,
                                          void* value) {
  const uint64_t agent = pool_agent(memory_pool.handle);
  const bool group = agent != kCpuAgent && pool_kind(memory_pool.handle) == PoolKind::kKernargOrGroup;
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer(value, group ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      return answer(value, global_flags(pool_kind(memory_pool.handle)));
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer(value, group ? size_t{64} << 10 : capacity_of(agent));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
    case HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL:
      return answer(value, !group);
    default:  // Granules and alignments.
      return answer(value, kPageSize);
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t memory_pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void* value) {
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS) return answer(value, 1U);
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO) {
    hsa_amd_memory_pool_link_info_t link{};
    link.numa_distance = 20;
    link.atomic_support_32bit = true;
    link.atomic_support_64bit = true;
    return answer(value, link);
  }
  const bool cpu_to_vram = agent.handle == kCpuAgent && pool_agent(memory_pool.handle) != kCpuAgent;
  return answer(
      value, cpu_to_vram ? HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED : HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
}

}  // extern "C"
