// Virtual memory management, and who may reach which device's memory.
#include "shim/hip/runtime.h"
#include "shim/hip/vmm_calls.h"
#include "shim/policy/device_plan.h"
#include "shim/policy/last_error.h"
#include "shim/policy/pool_hold.h"

namespace hipsentry {

HIP_HOOK(hipMemCreate, (void** handle, size_t size, const hip::AllocationProp* properties, uint64_t /*flags*/)) {
  const int32_t owner = properties != nullptr ? properties->location.device() : -1;
  const DevicePlan plan = plan_for(call, owner >= 0 ? owner : call.device());
  const int status = call.enter([&] {
    if (!pools_are_in_use()) return call.forward();
    const LastErrorKeeper last_error(call.runtime());
    int result = call.forward();
    if (result == Call::kOutOfMemory && reclaim_pool_blocks(call, owner)) result = call.forward();
    if (result == Call::kSuccess) last_error.restore();
    return result;
  });
  VmmCreate create = created(call, status, handle, size, properties);
  if (status == Call::kOutOfMemory) create.capacity = plan.capacity();
  if (status == Call::kOutOfMemory && plan.redirect) {
    create.advice =
        "virtual memory cannot be served from system RAM; for PyTorch, set "
        "PYTORCH_HIP_ALLOC_CONF=expandable_segments:False";
  }
  call.record(std::move(create));
  return status;
}

HIPSENTRY_SAME_CALL(HipCall, hipMemAddressReserve, reserve_addresses)
HIPSENTRY_SAME_CALL(HipCall, hipMemAddressFree, free_addresses)
HIPSENTRY_SAME_CALL(HipCall, hipMemImportFromShareableHandle, import_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemExportToShareableHandle, export_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemRetainAllocationHandle, retain_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemRelease, release_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemMap, map_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemUnmap, unmap_physical)
HIPSENTRY_SAME_CALL(HipCall, hipMemSetAccess, set_access)
HIPSENTRY_SAME_CALL(HipCall, hipMemPoolSetAccess, set_pool_access)

HIP_HOOK(hipDeviceEnablePeerAccess, (int owner, unsigned /*flags*/)) {
  return call.then([&] { return PeerAccess{call.device(), owner, true}; });
}

HIP_HOOK(hipDeviceDisablePeerAccess, (int owner)) {
  return call.then([&] { return PeerAccess{call.device(), owner, false}; });
}

}  // namespace hipsentry
