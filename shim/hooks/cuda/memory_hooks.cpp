// The CUDA driver's allocations, fills, copies and virtual memory.
#include "shim/hooks/copies.h"
#include "shim/hooks/memory_calls.h"
#include "shim/hooks/vmm_calls.h"

namespace hipsentry {
namespace {

/// `Element` is the unit that the call counts in, and the type of its value.
template <class Element>
int cuda_fill_rows(CudaCall& call, void* dst, size_t pitch, unsigned value, size_t count, size_t rows,
                   std::optional<const void*> stream) {
  return call.submit(Fill{rows_at(dst, pitch, product(count, sizeof(Element)), rows), repeated(value, sizeof(Element)),
                          call.stream(stream.value_or(nullptr)), stream.has_value()});
}

template <class Element>
int fill_2d_now(CudaCall& call, void* dst, size_t pitch, unsigned value, size_t count, size_t rows) {
  return cuda_fill_rows<Element>(call, dst, pitch, value, count, rows, std::nullopt);
}

template <class Element>
int fill_2d_async(CudaCall& call, void* dst, size_t pitch, unsigned value, size_t count, size_t rows, void* stream) {
  return cuda_fill_rows<Element>(call, dst, pitch, value, count, rows, stream);
}

template <class Element>
int fill_now(CudaCall& call, void* dst, unsigned value, size_t count) {
  return fill_2d_now<Element>(call, dst, 0, value, count, 1);
}

template <class Element>
int fill_async(CudaCall& call, void* dst, unsigned value, size_t count, void* stream) {
  return fill_2d_async<Element>(call, dst, 0, value, count, 1, stream);
}

int cuda_copy(CudaCall& call, const CopyOperands& operands, std::optional<const void*> stream = {}) {
  return call.submit(Copy{operands.dst, operands.src, call.stream(stream.value_or(nullptr)), stream.has_value()});
}

constexpr hip::MemoryTypes kCudaMemoryTypes{1, 2, 4};
using Direction = hip::CopyKind;

template <Direction kDirection>
int linear_copy_now(CudaCall& call, void* dst, const void* src, size_t size) {
  return cuda_copy(call, linear_copy(dst, src, size, kDirection));
}

template <Direction kDirection>
int linear_copy_async(CudaCall& call, void* dst, const void* src, size_t size, void* stream) {
  return cuda_copy(call, linear_copy(dst, src, size, kDirection), stream);
}

}  // namespace

HOOK(CudaCall, cuMemAlloc_v2, void** out, size_t size) { return allocate_linear(call, {.out = out, .size = size}); }
HOOK(CudaCall, cuMemAllocHost_v2, void** out, size_t size) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost});
}
HOOK(CudaCall, cuMemHostAlloc, void** out, size_t size, unsigned flags) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost}, flags);
}
HOOK(CudaCall, cuMemAllocManaged, void** out, size_t size, unsigned flags) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kManaged}, flags);
}

HOOK(CudaCall, cuMemAllocPitch_v2, void** out, size_t* pitch, size_t width, size_t height, unsigned /*element_size*/) {
  constexpr size_t kPitchAlignment = 512;
  return allocate_pitched(call, out, pitch, {width, height, 1}, kPitchAlignment);
}

HOOK_PAIR(CudaCall, cuMemAllocAsync, _ptsz, void** out, size_t size, void* stream) {
  const Handle handle = call.stream(stream);
  return allocate_as_asked(call, {.out = out,
                                  .size = size,
                                  .kind = MemoryKind::kPool,
                                  .stream = handle,
                                  .guardable = can_guard_pool_block(call, handle)});
}

HOOK_PAIR(CudaCall, cuMemAllocFromPoolAsync, _ptsz, void** out, size_t size, void* /*pool*/, void* stream) {
  return allocate_as_asked(
      call, {.out = out, .size = size, .kind = MemoryKind::kPool, .stream = call.stream(stream), .names_pool = true});
}

HOOK(CudaCall, cuMemFree_v2, void* pointer) {
  return free_block(call, {.address = Address::of(pointer), .pools_skip_wait = true});
}
HOOK_AS(CudaCall, cuMemFreeHost, on_cuMemFree_v2)
HOOK_PAIR(CudaCall, cuMemFreeAsync, _ptsz, void* pointer, void* stream) {
  return free_block(call, {Address::of(pointer), call.stream(stream)});
}

HOOK(CudaCall, cuMemGetInfo_v2, size_t* free, size_t* /*total*/) {
  const int status = call.observe();
  if (status == kSuccess && free != nullptr) *free += call.memory().slots.idle_bytes(call.device());
  return status;
}

HOOK_AS(CudaCall, cuMemGetAddressRange_v2, get_address_range)

// For virtual memory, the driver gives the extent of the reservation.
HOOK(LayerCall, cuPointerGetAttribute, void* value, int attribute, void* pointer) {
  const int status = call.forward();
  if (status == kSuccess) show_own_extent_in(attribute, value, pointer, true);
  return status;
}

// The driver places these, perhaps where a freed block was, and its export tables can end them unseen.

HOOK(CudaCall, cuMemHostRegister_v2, void* pointer, size_t size, unsigned /*flags*/) {
  return call.then([&] { return Alloc{Address::of(pointer), size, MemoryKind::kGlobal}; });
}

HOOK(CudaCall, cuModuleGetGlobal_v2, void** out, const size_t* size, void* /*module*/, const char* /*name*/) {
  return call.then([&] {
    return Alloc{Address::of(out != nullptr ? *out : nullptr), size != nullptr ? *size : 1, MemoryKind::kGlobal};
  });
}
HOOK_AS(CudaCall, cuLibraryGetGlobal, on_cuModuleGetGlobal_v2)

HOOK(CudaCall, cuIpcOpenMemHandle_v2, void** out, hip::IpcHandle /*handle*/, unsigned /*flags*/) {
  return call.then([&] {
    void* base = nullptr;
    size_t size = 1;
    call.driver().functions().address_range(&base, &size, *out);
    return Alloc{Address::of(*out), size, MemoryKind::kGlobal};
  });
}

HOOK_PAIR_AS(CudaCall, cuMemsetD8_v2, _ptds, fill_now<uint8_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD8Async, _ptsz, fill_async<uint8_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D8_v2, _ptds, fill_2d_now<uint8_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D8Async, _ptsz, fill_2d_async<uint8_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD16_v2, _ptds, fill_now<uint16_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD16Async, _ptsz, fill_async<uint16_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D16_v2, _ptds, fill_2d_now<uint16_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D16Async, _ptsz, fill_2d_async<uint16_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD32_v2, _ptds, fill_now<uint32_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD32Async, _ptsz, fill_async<uint32_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D32_v2, _ptds, fill_2d_now<uint32_t>)
HOOK_PAIR_AS(CudaCall, cuMemsetD2D32Async, _ptsz, fill_2d_async<uint32_t>)

HOOK_PAIR_AS(CudaCall, cuMemcpy, _ptds, linear_copy_now<Direction::kDefault>)
HOOK_PAIR_AS(CudaCall, cuMemcpyAsync, _ptsz, linear_copy_async<Direction::kDefault>)
HOOK_PAIR_AS(CudaCall, cuMemcpyHtoD_v2, _ptds, linear_copy_now<Direction::kHostToDevice>)
HOOK_PAIR_AS(CudaCall, cuMemcpyHtoDAsync_v2, _ptsz, linear_copy_async<Direction::kHostToDevice>)
HOOK_PAIR_AS(CudaCall, cuMemcpyDtoH_v2, _ptds, linear_copy_now<Direction::kDeviceToHost>)
HOOK_PAIR_AS(CudaCall, cuMemcpyDtoHAsync_v2, _ptsz, linear_copy_async<Direction::kDeviceToHost>)
HOOK_PAIR_AS(CudaCall, cuMemcpyDtoD_v2, _ptds, linear_copy_now<Direction::kDeviceToDevice>)
HOOK_PAIR_AS(CudaCall, cuMemcpyDtoDAsync_v2, _ptsz, linear_copy_async<Direction::kDeviceToDevice>)

HOOK_PAIR(CudaCall, cuMemcpyPeerAsync, _ptsz, void* dst, void* /*dst_context*/, const void* src, void* /*src_context*/,
          size_t size, void* stream) {
  return cuda_copy(call, linear_copy(dst, src, size, Direction::kDeviceToDevice), stream);
}

HOOK_PAIR(CudaCall, cuMemcpy2D_v2, _ptds, const hip::DriverCopy2D* copy) {
  return cuda_copy(call, operands_of(kCudaMemoryTypes, copy));
}
HOOK_PAIR(CudaCall, cuMemcpy2DUnaligned_v2, _ptds, const hip::DriverCopy2D* copy) {
  return on_cuMemcpy2D_v2(call, copy);
}
HOOK_PAIR(CudaCall, cuMemcpy2DAsync_v2, _ptsz, const hip::DriverCopy2D* copy, void* stream) {
  return cuda_copy(call, operands_of(kCudaMemoryTypes, copy), stream);
}

// A multicast object is mapped and released as a physical allocation is.
HOOK(CudaCall, cuMulticastCreate, void** handle, const void* /*properties*/) {
  return import_physical(call, handle, nullptr, 0);
}

HOOK_AS(CudaCall, cuMemCreate, create_physical)
HOOK_AS(CudaCall, cuMemAddressReserve, reserve_addresses)
HOOK_AS(CudaCall, cuMemAddressFree, free_addresses)
HOOK_AS(CudaCall, cuMemImportFromShareableHandle, import_physical)
HOOK_AS(CudaCall, cuMemExportToShareableHandle, export_physical)
HOOK_AS(CudaCall, cuMemRetainAllocationHandle, retain_physical)
HOOK_AS(CudaCall, cuMemRelease, release_physical)
HOOK_AS(CudaCall, cuMemMap, map_physical)
HOOK_AS(CudaCall, cuMemUnmap, unmap_physical)
HOOK_AS(CudaCall, cuMemSetAccess, set_access)
HOOK_AS(CudaCall, cuMemPoolSetAccess, set_pool_access)

}  // namespace hipsentry
