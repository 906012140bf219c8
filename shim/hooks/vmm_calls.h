// The virtual memory calls, whose parameters and structs HIP and the CUDA driver have in common.
#pragma once

#include "shim/record/call.h"
#include "shim/rocm/hip_abi.h"

namespace hipsentry {

inline std::vector<Grant> grants_of(const hip::AccessDesc* list, size_t count) {
  constexpr size_t kMostGrants = 256;
  std::vector<Grant> grants;
  for (size_t i = 0; list != nullptr && i < std::min(count, kMostGrants); ++i) {
    const hip::AccessDesc& access = list[i];
    grants.push_back({access.location.device(), (access.flags & hip::AccessDesc::kRead) != 0,
                      (access.flags & hip::AccessDesc::kWrite) != 0});
  }
  return grants;
}

inline int reserve_addresses(Call& call, void** out, size_t size, size_t /*alignment*/, void* /*hint*/,
                             uint64_t /*flags*/) {
  const int status = call.enter();
  call.record(VmmReserve{status == kSuccess ? Address::of(*out) : Address{}, size, call.gpu().error_of(status)});
  return status;
}

inline int free_addresses(Call& call, void* address, size_t size) {
  return call.submit(VmmFree{Address::of(address), size});
}

inline int import_physical(Call& call, void** handle, void* /*shared*/, int /*type*/) {
  return call.then([&] { return VmmCreate{.handle = handle_of(*handle), .owner = call.device()}; });
}

inline int export_physical(Call& call, void* /*shared*/, void* handle, int /*type*/, uint64_t /*flags*/) {
  return call.submit(VmmExport{handle_of(handle)});
}

inline int retain_physical(Call& call, void** handle, void* address) {
  return call.then([&] { return VmmRetain{handle_of(*handle), Address::of(address)}; });
}

inline int release_physical(Call& call, void* handle) { return call.submit(VmmRelease{handle_of(handle)}); }

inline int map_physical(Call& call, void* address, size_t size, size_t /*offset*/, void* handle, uint64_t /*flags*/) {
  return call.submit(VmmMap{Address::of(address), size, handle_of(handle)});
}

inline int unmap_physical(Call& call, void* address, size_t size) {
  return call.submit(VmmUnmap{Address::of(address), size});
}

inline int set_access(Call& call, void* address, size_t size, const hip::AccessDesc* list, size_t count) {
  return call.submit(VmmAccess{Address::of(address), size, grants_of(list, count)});
}

/// Blocks do not say which pool they are from, so access to one pool counts for all, and is never taken back.
inline int set_pool_access(Call& call, void* /*pool*/, const hip::AccessDesc* list, size_t count) {
  const int status = call.observe();
  for (const Grant& grant : grants_of(list, status == kSuccess ? count : 0)) {
    if (grant.read) call.record(PeerAccess{.accessor = grant.device, .enabled = true});
  }
  return status;
}

}  // namespace hipsentry
