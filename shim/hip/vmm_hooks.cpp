// Virtual memory management, and who may reach which device's memory.
#include "shim/hip/runtime.h"
#include "shim/policy/redirect.h"

namespace hipsentry {
namespace {

std::vector<Grant> grants_of(const hip::AccessDesc* list, size_t count) {
  constexpr size_t kMostGrants = 256;
  std::vector<Grant> grants;
  for (size_t i = 0; list != nullptr && i < std::min(count, kMostGrants); ++i) {
    const hip::AccessDesc& access = list[i];
    grants.push_back({access.location.type == hip::Location::kDevice ? access.location.id : -1,
                      (access.flags & hip::AccessDesc::kRead) != 0, (access.flags & hip::AccessDesc::kWrite) != 0});
  }
  return grants;
}

int set_peer_access(HipCall& call, int owner, bool enabled) {
  return call.then([&] { return PeerAccess{call.device(), owner, enabled}; });
}

}  // namespace

HIP_HOOK(hipMemAddressReserve, (void** out, size_t size, size_t /*alignment*/, void* /*hint*/, uint64_t /*flags*/)) {
  const int status = call.enter();
  call.record(VmmReserve{status == Call::kSuccess ? Address::of(*out) : Address{}, size, call.error_of(status)});
  return status;
}

HIP_HOOK(hipMemAddressFree, (void* address, size_t size)) { return call.submit(VmmFree{Address::of(address), size}); }

HIP_HOOK(hipMemCreate, (void** handle, size_t size, const hip::AllocationProp* properties, uint64_t /*flags*/)) {
  const bool on_device = properties != nullptr && properties->location.type == hip::Location::kDevice;
  const DevicePlan plan = plan_for(call, on_device ? properties->location.id : call.device());
  const int status = call.enter();
  VmmCreate create{.size = size, .owner = on_device ? properties->location.id : -1, .error = call.error_of(status)};
  if (status == Call::kSuccess) create.handle = handle_of(*handle);
  if (status == Call::kOutOfMemory) create.capacity = plan.capacity();
  if (status == Call::kOutOfMemory && plan.redirect) {
    create.advice =
        "virtual memory cannot be served from system RAM; for PyTorch, set "
        "PYTORCH_HIP_ALLOC_CONF=expandable_segments:False";
  }
  call.record(std::move(create));
  return status;
}

HIP_HOOK(hipMemImportFromShareableHandle, (void** handle, void* /*shared*/, int /*type*/)) {
  return call.then([&] { return VmmCreate{.handle = handle_of(*handle), .owner = call.device()}; });
}

HIP_HOOK(hipMemExportToShareableHandle, (void* /*shared*/, void* handle, int /*type*/, uint64_t /*flags*/)) {
  return call.submit(VmmExport{handle_of(handle)});
}

HIP_HOOK(hipMemRetainAllocationHandle, (void** handle, void* address)) {
  return call.then([&] { return VmmRetain{handle_of(*handle), Address::of(address)}; });
}

HIP_HOOK(hipMemRelease, (void* handle)) { return call.submit(VmmRelease{handle_of(handle)}); }

HIP_HOOK(hipMemMap, (void* address, size_t size, size_t /*offset*/, void* handle, uint64_t /*flags*/)) {
  return call.submit(VmmMap{Address::of(address), size, handle_of(handle)});
}

HIP_HOOK(hipMemUnmap, (void* address, size_t size)) { return call.submit(VmmUnmap{Address::of(address), size}); }

HIP_HOOK(hipMemSetAccess, (void* address, size_t size, const hip::AccessDesc* list, size_t count)) {
  return call.submit(VmmAccess{Address::of(address), size, grants_of(list, count)});
}

HIP_HOOK(hipDeviceEnablePeerAccess, (int owner, unsigned /*flags*/)) { return set_peer_access(call, owner, true); }
HIP_HOOK(hipDeviceDisablePeerAccess, (int owner)) { return set_peer_access(call, owner, false); }

// Blocks do not say which pool they are from, so access to one pool counts for all, and is never taken back.
HIP_HOOK(hipMemPoolSetAccess, (void* /*pool*/, const hip::AccessDesc* list, size_t count)) {
  const int status = call.observe();
  for (const Grant& grant : grants_of(list, status == Call::kSuccess ? count : 0)) {
    if (grant.read) call.record(PeerAccess{.accessor = grant.device, .enabled = true});
  }
  return status;
}

}  // namespace hipsentry
