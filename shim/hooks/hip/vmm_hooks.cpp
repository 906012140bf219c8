// Virtual memory management, and who may reach which device's memory.
#include "shim/hooks/memory_calls.h"
#include "shim/hooks/vmm_calls.h"

namespace hipsentry {

HOOK_AS(HipCall, hipMemCreate, create_physical)
HOOK_AS(HipCall, hipMemAddressReserve, reserve_addresses)
HOOK_AS(HipCall, hipMemAddressFree, free_addresses)
HOOK_AS(HipCall, hipMemImportFromShareableHandle, import_physical)
HOOK_AS(HipCall, hipMemExportToShareableHandle, export_physical)
HOOK_AS(HipCall, hipMemRetainAllocationHandle, retain_physical)
HOOK_AS(HipCall, hipMemRelease, release_physical)
HOOK_AS(HipCall, hipMemMap, map_physical)
HOOK_AS(HipCall, hipMemUnmap, unmap_physical)
HOOK_AS(HipCall, hipMemSetAccess, set_access)
HOOK_AS(HipCall, hipMemPoolSetAccess, set_pool_access)

HOOK(HipCall, hipDeviceEnablePeerAccess, int owner, unsigned /*flags*/) {
  return call.then([&] { return PeerAccess{call.device(), owner, true}; });
}

HOOK(HipCall, hipDeviceDisablePeerAccess, int owner) {
  return call.then([&] { return PeerAccess{call.device(), owner, false}; });
}

}  // namespace hipsentry
