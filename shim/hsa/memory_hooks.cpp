// The allocations that HIP, or any other client, makes through HSA.
#include "shim/hsa/hook.h"
#include "shim/policy/address_hold.h"
#include "shim/policy/small_block_hold.h"

namespace hipsentry {
namespace {

/// A program that does not use HIP has its devices described from here.
void introduce(LayerCall& call, const hsa::Gpu& gpu) {
  call.set_device(gpu.index);
  Recorder* recorder = Recorder::attached();
  if (recorder != nullptr && recorder->inspect([&](Model& model) {
        return model.summary.runtimes.empty() && model.summary.device(gpu.index).info.capacity == 0;
      })) {
    call.record(DeviceFound{.name = gpu.name, .capacity = gpu.capacity, .apu = gpu.apu, .chunk = gpu.chunk});
  }
}

int record_allocation(LayerCall& call, uint64_t pool, size_t size, uint32_t flags, void* const* out) {
  const auto gpu = hsa::gpu_with_pool(pool);
  const int status = gpu ? with_all_of_the_memory(gpu->agent, [&] { return call.forward(); }) : call.forward();
  if (status != hsa::kSuccess) return status;
  if (gpu && this_thread().call == nullptr) introduce(call, *gpu);
  call.record(DriverAlloc{.address = Address::of(*out), .size = size, .host = !gpu});
  if (gpu) note_gpu_allocation(*gpu, {Address::of(*out), size}, flags == 0 && size <= gpu->chunk);
  return status;
}

}  // namespace

HSA_HOOK(hsa_amd_memory_pool_allocate, (uint64_t pool, size_t size, uint32_t flags, void** out)) {
  return record_allocation(call, pool, size, flags, out);
}

HSA_HOOK(hsa_memory_allocate, (uint64_t region, size_t size, void** out)) {
  return record_allocation(call, region, size, 0, out);
}

HSA_HOOK(hsa_amd_memory_pool_free, (void* pointer)) {
  if (pointer == nullptr) return call.forward();
  if (is_held_small_block(pointer)) return hsa::kInvalidAllocation;
  if (hold_small_block(Address::of(pointer))) return hsa::kSuccess;
  call.record(DriverFree{Address::of(pointer)});
  const int status = call.forward();
  if (status == hsa::kSuccess) hold_address(Address::of(pointer));
  return status;
}
HIPSENTRY_ALIAS(hsa_memory_free, hsa_amd_memory_pool_free)

// HIP asks this about any pointer that it does not know, and would take a held block for another library's.
HSA_HOOK(hsa_amd_pointer_info, (const void* pointer, void* info, void* allocator, void* agent_count, void* agents)) {
  const void* never_allocated = Address{1}.pointer();
  return call.forward_with(is_held_small_block(pointer) ? never_allocated : pointer, info, allocator, agent_count,
                           agents);
}

HSA_HOOK(hsa_agent_get_info, (uint64_t agent, int attribute, void* value)) {
  const int status = call.forward();
  if (status == hsa::kSuccess && attribute == hsa::kAgentMemoryAvailable)
    *static_cast<uint64_t*>(value) += taken_by_small_block_hold(agent);
  return status;
}

// Virtual memory serves HIP's calls of that name and, from HIP 7, the heaps of its pools.

HSA_HOOK(hsa_amd_vmem_handle_create,
         (uint64_t pool, size_t size, int /*type*/, uint64_t /*flags*/, const uint64_t* handle)) {
  const auto gpu = hsa::gpu_with_pool(pool);
  if (!gpu) return call.forward();
  const int status = with_all_of_the_memory(gpu->agent, [&] { return call.forward(); });
  if (status != hsa::kSuccess) return status;
  hsa::count_physical(*handle, *gpu, size);
  note_gpu_allocation(*gpu, {}, false);
  return status;
}

HSA_HOOK(hsa_amd_vmem_handle_release, (uint64_t handle)) {
  hsa::discount_physical(handle);
  return call.forward();
}

HSA_HOOK(hsa_amd_vmem_address_free, (void* address, size_t size)) {
  call.record(DriverUnreserve{Address::of(address), size});
  return call.forward();
}

}  // namespace hipsentry
