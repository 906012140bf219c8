// The CUDA driver's allocations, fills, copies and virtual memory.
#include "shim/cuda/runtime.h"
#include "shim/hip/copies.h"
#include "shim/hip/vmm_calls.h"

namespace hipsentry {
namespace {

/// `size` is read after the call.
template <class Size>
int cuda_allocate(CudaCall& call, void* const* out, Size size, MemoryKind kind, std::optional<Handle> stream = {}) {
  call.driver().introduce_device(call);
  const int status = call.enter();
  const bool made = status == Call::kSuccess && out != nullptr;
  call.record(Alloc{.address = made ? Address::of(*out) : Address{},
                    .size = size(made),
                    .kind = kind,
                    .stream = stream,
                    .error = call.error_of(status)});
  return status;
}

auto exactly(size_t size) {
  return [size](bool /*made*/) { return size; };
}

int cuda_fill(CudaCall& call, Operand target, uint32_t value, std::optional<const void*> stream = {}) {
  return call.submit(Fill{target, value, call.stream(stream.value_or(nullptr)), stream.has_value()});
}

int cuda_copy(CudaCall& call, const CopyOperands& operands, std::optional<const void*> stream = {}) {
  return call.submit(Copy{operands.dst, operands.src, call.stream(stream.value_or(nullptr)), stream.has_value()});
}

constexpr hip::MemoryTypes kCudaMemoryTypes{1, 2, 4};
using Direction = hip::CopyKind;

}  // namespace

CUDA_HOOK(cuMemAlloc_v2, (void** out, size_t size)) {
  return cuda_allocate(call, out, exactly(size), MemoryKind::kDevice);
}
CUDA_HOOK(cuMemAllocHost_v2, (void** out, size_t size)) {
  return cuda_allocate(call, out, exactly(size), MemoryKind::kHost);
}
CUDA_HOOK(cuMemHostAlloc, (void** out, size_t size, unsigned /*flags*/)) {
  return cuda_allocate(call, out, exactly(size), MemoryKind::kHost);
}
CUDA_HOOK(cuMemAllocManaged, (void** out, size_t size, unsigned /*flags*/)) {
  return cuda_allocate(call, out, exactly(size), MemoryKind::kManaged);
}

CUDA_HOOK(cuMemAllocPitch_v2,
          (void** out, const size_t* pitch, size_t width, size_t height, unsigned /*element_size*/)) {
  return cuda_allocate(
      call, out, [&](bool made) { return product(made ? *pitch : width, height); }, MemoryKind::kDevice);
}

CUDA_HOOK_TWINS(cuMemAllocAsync, _ptsz, (void** out, size_t size, void* stream)) {
  return cuda_allocate(call, out, exactly(size), MemoryKind::kPool, call.stream(stream));
}

CUDA_HOOK_TWINS(cuMemAllocFromPoolAsync, _ptsz, (void** out, size_t size, void* /*pool*/, void* stream)) {
  return body_of_cuMemAllocAsync(call, out, size, stream);
}

CUDA_HOOK(cuMemFree_v2, (void* pointer)) {
  return call.submit(Free{.address = Address::of(pointer), .pools_skip_wait = true});
}
HIPSENTRY_ALIAS(cuMemFreeHost, cuMemFree_v2)
CUDA_HOOK_TWINS(cuMemFreeAsync, _ptsz, (void* pointer, void* stream)) {
  return call.submit(Free{Address::of(pointer), call.stream(stream)});
}

// The driver places these, perhaps where a freed block was, and its export tables can end them unseen.

CUDA_HOOK(cuMemHostRegister_v2, (void* pointer, size_t size, unsigned /*flags*/)) {
  return call.then([&] { return Alloc{Address::of(pointer), size, MemoryKind::kGlobal}; });
}

CUDA_HOOK(cuModuleGetGlobal_v2, (void** out, const size_t* size, void* /*module*/, const char* /*name*/)) {
  return call.then([&] {
    return Alloc{Address::of(out != nullptr ? *out : nullptr), size != nullptr ? *size : 1, MemoryKind::kGlobal};
  });
}
HIPSENTRY_ALIAS(cuLibraryGetGlobal, cuModuleGetGlobal_v2)

CUDA_HOOK(cuIpcOpenMemHandle_v2, (void** out, hip::IpcHandle /*handle*/, unsigned /*flags*/)) {
  return call.then([&] {
    void* base = nullptr;
    size_t size = 1;
    call.driver().invoke("cuMemGetAddressRange_v2", &base, &size, *out);
    return Alloc{Address::of(*out), size, MemoryKind::kGlobal};
  });
}

#define CUDA_FILLS(bits)                                                                                        \
  CUDA_HOOK_TWINS(cuMemsetD##bits##_v2, _ptds, (void* dst, unsigned value, size_t count)) {                     \
    return cuda_fill(call, bytes_at(dst, product(count, (bits) / 8)), repeated(value, (bits) / 8));             \
  }                                                                                                             \
  CUDA_HOOK_TWINS(cuMemsetD##bits##Async, _ptsz, (void* dst, unsigned value, size_t count, void* stream)) {     \
    return cuda_fill(call, bytes_at(dst, product(count, (bits) / 8)), repeated(value, (bits) / 8), stream);     \
  }                                                                                                             \
  CUDA_HOOK_TWINS(cuMemsetD2D##bits##_v2, _ptds,                                                                \
                  (void* dst, size_t pitch, unsigned value, size_t count, size_t rows)) {                       \
    return cuda_fill(call, rows_at(dst, pitch, product(count, (bits) / 8), rows), repeated(value, (bits) / 8)); \
  }                                                                                                             \
  CUDA_HOOK_TWINS(cuMemsetD2D##bits##Async, _ptsz,                                                              \
                  (void* dst, size_t pitch, unsigned value, size_t count, size_t rows, void* stream)) {         \
    return cuda_fill(call, rows_at(dst, pitch, product(count, (bits) / 8), rows), repeated(value, (bits) / 8),  \
                     stream);                                                                                   \
  }

#define CUDA_COPIES(waiting, queued, direction)                                             \
  CUDA_HOOK_TWINS(waiting, _ptds, (void* dst, const void* src, size_t size)) {              \
    return cuda_copy(call, linear_copy(dst, src, size, direction));                         \
  }                                                                                         \
  CUDA_HOOK_TWINS(queued, _ptsz, (void* dst, const void* src, size_t size, void* stream)) { \
    return cuda_copy(call, linear_copy(dst, src, size, direction), stream);                 \
  }

// clang-format off
HIPSENTRY_FREQUENT(cuMemsetD8Async)
CUDA_FILLS(8)
CUDA_FILLS(16)
CUDA_FILLS(32)
CUDA_COPIES(cuMemcpy, cuMemcpyAsync, Direction::kDefault)
CUDA_COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, Direction::kHostToDevice)
CUDA_COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, Direction::kDeviceToHost)
CUDA_COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, Direction::kDeviceToDevice)
// clang-format on

CUDA_HOOK_TWINS(cuMemcpyPeerAsync, _ptsz,
                (void* dst, void* /*dst_context*/, const void* src, void* /*src_context*/, size_t size, void* stream)) {
  return cuda_copy(call, linear_copy(dst, src, size, Direction::kDeviceToDevice), stream);
}

CUDA_HOOK_TWINS(cuMemcpy2D_v2, _ptds, (const hip::DriverCopy2D* copy)) {
  return cuda_copy(call, operands_of(kCudaMemoryTypes, copy));
}
CUDA_HOOK_TWINS(cuMemcpy2DUnaligned_v2, _ptds, (const hip::DriverCopy2D* copy)) {
  return body_of_cuMemcpy2D_v2(call, copy);
}
CUDA_HOOK_TWINS(cuMemcpy2DAsync_v2, _ptsz, (const hip::DriverCopy2D* copy, void* stream)) {
  return cuda_copy(call, operands_of(kCudaMemoryTypes, copy), stream);
}

CUDA_HOOK(cuMemCreate, (void** handle, size_t size, const hip::AllocationProp* properties, uint64_t /*flags*/)) {
  call.driver().introduce_device(call);
  const int status = call.enter();
  call.record(created(call, status, handle, size, properties));
  return status;
}

// A multicast object is mapped and released as a physical allocation is.
CUDA_HOOK(cuMulticastCreate, (void** handle, const void* /*properties*/)) {
  return import_physical(call, handle, nullptr, 0);
}

HIPSENTRY_SAME_CALL(CudaCall, cuMemAddressReserve, reserve_addresses)
HIPSENTRY_SAME_CALL(CudaCall, cuMemAddressFree, free_addresses)
HIPSENTRY_SAME_CALL(CudaCall, cuMemImportFromShareableHandle, import_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemExportToShareableHandle, export_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemRetainAllocationHandle, retain_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemRelease, release_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemMap, map_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemUnmap, unmap_physical)
HIPSENTRY_SAME_CALL(CudaCall, cuMemSetAccess, set_access)
HIPSENTRY_SAME_CALL(CudaCall, cuMemPoolSetAccess, set_pool_access)

}  // namespace hipsentry
