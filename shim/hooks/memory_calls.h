// Hands the allocations and frees of any runtime to the memory policies.
#pragma once

#include "shim/hooks/calls.h"
#include "shim/memory/allocation.h"
#include "shim/memory/release.h"

namespace hipsentry {

/// `attempt` calls the real function for that many bytes.
inline int allocate_block(ApiCall& call, Request& request, const std::function<int(size_t size)>& attempt) {
  const int status = call.watched([&] { return allocate(call.memory(), call.log(), request, attempt); });
  if (status == kSuccess) ApiCall::shim().watch_the_end();
  return call.was_refused() ? call.observe() : status;
}

/// For a call whose arguments are forwarded as they are.
inline int allocate_as_asked(ApiCall& call, Request request) {
  return allocate_block(call, request, [&](size_t /*size*/) { return call.forward(); });
}

/// For the calls that take (out, size, rest...), whose blocks can have a red zone.
template <class... Rest>
int allocate_linear(ApiCall& call, Request request, Rest... rest) {
  request.paddable = true;
  request.guardable = request.kind == MemoryKind::kDevice;
  return allocate_block(call, request, [&](size_t size) { return call.forward_with(request.out, size, rest...); });
}

/// The runtime chooses the pitch, and with it the size. `alignment` is the one that it usually chooses.
inline int allocate_pitched(ApiCall& call, void** out, size_t* pitch, Extent extent, size_t alignment) {
  const size_t likely_pitch = (Address{extent.width} + (alignment - 1)).value / alignment * alignment;
  const uint64_t rows = product(extent.height, extent.depth);
  Request request{
      .out = out, .size = product(likely_pitch, rows), .redirectable = pitch != nullptr, .guardable = pitch != nullptr};
  const int status = allocate_block(call, request, [&](size_t /*size*/) {
    const int result = call.forward();
    if (result == kSuccess && request.size != 0 && *out != nullptr) request.size = product(*pitch, rows);
    return result;
  });
  if (request.substituted) *pitch = likely_pitch;
  return status;
}

/// Another function can stand in for the default pool only on the stream's own device, and while no peer has been given
/// access to a pool.
inline bool can_guard_pool_block(ApiCall& call, Handle handle) {
  return call.memory().guards.is_on() && call.log().ask(false, [&](Model& model) {
    const Stream* stream = model.streams.find(Streams::id_of(call.origin().caller, handle));
    const auto is_for_pools = [](const PeerAccess& access) { return !access.owner; };
    return (stream == nullptr || stream->device == call.device()) &&
           std::none_of(model.summary.peers.begin(), model.summary.peers.end(), is_for_pools);
  });
}

/// For a query of a block's extent, which the runtime has answered with that of the memory around it.
inline void show_own_extent(const void* pointer, void** start, size_t* size) {
  const std::optional<ManagedBlock> block = ApiCall::shim().memory.blocks.placed_at(pointer);
  if (block && start != nullptr) *start = block->range.address.pointer();
  if (block && size != nullptr) *size = block->range.size;
}

inline int get_address_range(ApiCall& call, void** start, size_t* size, void* pointer) {
  const int status = call.forward();
  if (status == kSuccess) show_own_extent(pointer, start, size);
  return status;
}

/// HIP may write only the lower half of the size.
inline void show_own_extent_in(int attribute, void* value, const void* pointer, bool has_full_size) {
  size_t size = 0;
  show_own_extent(pointer, attribute == hip::kPointerRangeStart ? static_cast<void**>(value) : nullptr, &size);
  if (attribute == hip::kPointerRangeSize && size != 0)
    std::memcpy(value, &size, has_full_size ? sizeof size : sizeof(uint32_t));
}

inline int free_block(ApiCall& call, const Free& free) {
  if (!free.address.is_null() && ApiCall::shim().options.deep) ApiCall::shim().watch_the_end();
  return call.submit(
      free, [&] { return release(call.memory(), call.log(), free, call.seq(), [&] { return call.forward(); }); });
}

inline int create_physical(ApiCall& call, void** handle, size_t size, const hip::AllocationProp* properties,
                           uint64_t /*flags*/) {
  const VmmCreate create{.size = size, .owner = properties != nullptr ? properties->location.device() : -1};
  return call.watched(
      [&] { return allocate_physical(call.memory(), call.log(), create, handle, [&] { return call.forward(); }); });
}

}  // namespace hipsentry
