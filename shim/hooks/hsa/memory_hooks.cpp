// The allocations that HIP, or any other client, makes through HSA.
#include "shim/hooks/calls.h"

namespace hipsentry {
namespace {

SmallBlockHold& small_blocks() { return LayerCall::shim().memory.small_blocks; }

/// Forwards a call that takes memory on the GPU.
int forward_on(LayerCall& call, const HsaGpu& gpu) {
  return small_blocks().with_all_of_the_memory(gpu.id, hsa::kOutOfResources, [&] { return call.forward(); });
}

/// A program that does not use HIP has its devices described from here.
void introduce(LayerCall& call, const HsaGpu& gpu) {
  call.set_device(gpu.index);
  const bool is_new = call.log().ask(false, [&](Model& model) {
    return model.summary.runtimes.empty() && model.summary.device(gpu.index).info.capacity == 0;
  });
  if (is_new) call.record(DeviceFound{.name = gpu.name, .capacity = gpu.capacity, .apu = gpu.apu, .chunk = gpu.chunk});
}

int record_allocation(LayerCall& call, uint64_t pool, size_t size, uint32_t flags, void* const* out) {
  const std::optional<HsaGpu> gpu = LayerCall::shim().hsa.gpu_with_pool(pool);
  const int status = gpu ? forward_on(call, *gpu) : call.forward();
  if (status != hsa::kSuccess) return status;
  if (gpu && Call::in_progress == nullptr) introduce(call, *gpu);
  const Range block{Address::of(*out), size};
  call.record(DriverAlloc{.address = block.address, .size = size, .host = !gpu});
  if (gpu) {
    const bool in_chunk = flags == 0 && size <= gpu->chunk;
    small_blocks().note_allocation({gpu->id, gpu->capacity, gpu->chunk},
                                   in_chunk ? std::optional(block) : std::nullopt);
  }
  return status;
}

}  // namespace

HOOK(LayerCall, hsa_amd_memory_pool_allocate, uint64_t pool, size_t size, uint32_t flags, void** out) {
  return record_allocation(call, pool, size, flags, out);
}

HOOK(LayerCall, hsa_memory_allocate, uint64_t region, size_t size, void** out) {
  return record_allocation(call, region, size, 0, out);
}

HOOK(LayerCall, hsa_amd_memory_pool_free, void* pointer) {
  if (pointer == nullptr) return call.forward();
  if (small_blocks().is_held(pointer)) return hsa::kInvalidAllocation;
  if (small_blocks().hold(Address::of(pointer))) return hsa::kSuccess;
  call.record(DriverFree{Address::of(pointer)});
  const int status = call.forward();
  if (status == hsa::kSuccess) LayerCall::shim().memory.addresses.hold(Address::of(pointer));
  return status;
}
HOOK_AS(LayerCall, hsa_memory_free, on_hsa_amd_memory_pool_free)

// HIP asks this about any pointer that it does not know, and would take a held block for another library's.
HOOK(LayerCall, hsa_amd_pointer_info, const void* pointer, void* info, void* allocator, void* agent_count,
     void* agents) {
  const void* never_allocated = Address{1}.pointer();
  return call.forward_with(small_blocks().is_held(pointer) ? never_allocated : pointer, info, allocator, agent_count,
                           agents);
}

HOOK(LayerCall, hsa_agent_get_info, GpuId agent, int attribute, void* value) {
  const int status = call.forward();
  if (status == hsa::kSuccess && attribute == hsa::kAgentMemoryAvailable)
    *static_cast<uint64_t*>(value) += small_blocks().taken(agent);
  return status;
}

// Virtual memory serves HIP's calls of that name and, from HIP 7, the heaps of its pools.

HOOK(LayerCall, hsa_amd_vmem_handle_create, uint64_t pool, size_t size, int /*type*/, uint64_t /*flags*/,
     const uint64_t* handle) {
  const std::optional<HsaGpu> gpu = LayerCall::shim().hsa.gpu_with_pool(pool);
  if (!gpu) return call.forward();
  const int status = forward_on(call, *gpu);
  if (status != hsa::kSuccess) return status;
  LayerCall::shim().hsa.count_physical(*handle, gpu->id, size);
  small_blocks().note_allocation({gpu->id, gpu->capacity, gpu->chunk}, std::nullopt);
  return status;
}

HOOK(LayerCall, hsa_amd_vmem_handle_release, uint64_t handle) {
  LayerCall::shim().hsa.discount_physical(handle);
  return call.forward();
}

HOOK(LayerCall, hsa_amd_vmem_address_free, void* address, size_t size) {
  call.record(DriverUnreserve{Address::of(address), size});
  return call.forward();
}

}  // namespace hipsentry
