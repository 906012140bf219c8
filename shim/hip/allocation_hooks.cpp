// Every way to allocate and free a block.
#include <map>

#include "shim/policy/allocation.h"
#include "shim/policy/last_error.h"
#include "shim/policy/pool_hold.h"
#include "shim/policy/redirect.h"
#include "shim/record/messages.h"

namespace hipsentry {
namespace {

/// For the calls that take (out, size, rest...), whose blocks can have a red zone.
template <class... Rest>
int allocate_linear(HipCall& call, Request request, Rest... rest) {
  request.paddable = true;
  return allocate(call, request, [&](size_t size) { return call.forward_with(request.out, size, rest...); });
}

/// The runtime chooses the pitch, and with it the size.
int allocate_pitched(HipCall& call, void** out, size_t* pitch, Extent extent) {
  constexpr size_t kPitchAlignment = 256;
  const size_t likely_pitch = (Address{extent.width} + (kPitchAlignment - 1)).value / kPitchAlignment * kPitchAlignment;
  const uint64_t rows = product(extent.height, extent.depth);
  Request request{.out = out, .size = product(likely_pitch, rows), .redirectable = pitch != nullptr};
  const int status = allocate(call, request, [&](size_t /*size*/) {
    const int result = call.forward();
    if (result == Call::kSuccess && request.size != 0 && *out != nullptr) request.size = product(*pitch, rows);
    return result;
  });
  if (request.redirected) *pitch = likely_pitch;
  return status;
}

/// Without a pool, the block comes from the device's current one.
int allocate_on_stream(HipCall& call, void** out, size_t size, const void* stream, std::optional<const void*> pool) {
  const Handle handle = call.stream(stream);
  const void* source = pool ? *pool : current_pool(call, handle);
  // Unlike hipMalloc, these are legal during a capture, and the calls that would replace them are not.
  Request request{.out = out,
                  .size = size,
                  .kind = MemoryKind::kPool,
                  .stream = handle,
                  .redirectable = !pool && !Call::any_capture()};
  const int status = allocate(call, request, [&](size_t /*size*/) { return call.forward(); });
  if (status == Call::kSuccess && size > 0) note_pool_block(call, Address::of(*out), source);
  return status;
}

/// `out` and `size` are read after the call.
int claim(HipCall& call, MemoryKind kind, void* const* out, const size_t& size) {
  return call.then([&] { return Alloc{.address = Address::of(*out), .size = size, .kind = kind}; });
}

/// A handle that is opened twice may give one address, which then stays until it is closed twice.
struct Imports {
  std::mutex mutex;
  std::map<const void*, int> opens;

  /// Returns how many opens are left.
  int count(const void* pointer, int change) {
    const Lock lock(mutex);
    const int left = std::max(opens[pointer] += change, 0);
    if (left == 0) opens.erase(pointer);
    return left;
  }
};

/// The call does not say how large the block is. After a success, a further success leaves the last error as it is.
void record_import(HipCall& call, void* const* out) {
  const LastErrorKeeper last_error(call.runtime());
  void* base = nullptr;
  size_t size = 0;
  const bool measured =
      call.runtime().invoke("hipMemGetAddressRange", &base, &size, *out) == Call::kSuccess && base <= *out;
  if (!measured) last_error.restore();
  const uint64_t skipped = Address::of(*out) - Address::of(base);
  if (measured && skipped < size)
    call.record(Alloc{.address = Address::of(*out), .size = size - skipped, .kind = MemoryKind::kImported});
}

}  // namespace

HIP_HOOK(hipMalloc, (void** out, size_t size)) {
  return allocate_linear(call, {.out = out, .size = size, .redirectable = true});
}

// The other flags ask for memory that host memory cannot stand in for, and RCCL shares such blocks between processes.
HIP_HOOK(hipExtMallocWithFlags, (void** out, size_t size, unsigned flags)) {
  if (flags == 0) return allocate_linear(call, {.out = out, .size = size, .redirectable = !Call::any_capture()}, flags);
  Request request{.out = out, .size = size};
  return allocate(call, request, [&](size_t /*size*/) { return call.forward(); });
}

HIP_HOOK(hipHostMalloc, (void** out, size_t size, unsigned flags)) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost}, flags);
}
HIPSENTRY_ALIAS(hipHostAlloc, hipHostMalloc)

HIP_HOOK(hipMallocHost, (void** out, size_t size)) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost});
}
HIPSENTRY_ALIAS(hipMemAllocHost, hipMallocHost)

HIP_HOOK(hipMallocManaged, (void** out, size_t size, unsigned flags)) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kManaged}, flags);
}

HIP_HOOK(hipMallocPitch, (void** out, size_t* pitch, size_t width, size_t height)) {
  return allocate_pitched(call, out, pitch, {width, height, 1});
}

HIP_HOOK(hipMemAllocPitch, (void** out, size_t* pitch, size_t width, size_t height, unsigned /*element_size*/)) {
  return allocate_pitched(call, out, pitch, {width, height, 1});
}

HIP_HOOK(hipMalloc3D, (hip::PitchedPtr * out, Extent extent)) {
  if (out == nullptr) return call.observe();
  const int status = allocate_pitched(call, &out->pointer, &out->pitch, extent);
  if (status == Call::kSuccess && is_redirected(out->pointer))
    *out = {out->pointer, out->pitch, extent.width, extent.height};
  return status;
}

HIP_HOOK(hipMallocAsync, (void** out, size_t size, void* stream)) {
  return allocate_on_stream(call, out, size, stream, std::nullopt);
}

HIP_HOOK(hipMallocFromPoolAsync, (void** out, size_t size, void* pool, void* stream)) {
  return allocate_on_stream(call, out, size, stream, pool);
}

HIP_HOOK(hipFree, (void* pointer)) { return release(call, pointer, std::nullopt); }
HIPSENTRY_ALIAS(hipHostFree, hipFree)
HIPSENTRY_ALIAS(hipFreeHost, hipFree)

HIP_HOOK(hipFreeAsync, (void* pointer, void* stream)) { return release(call, pointer, call.stream(stream)); }

HIP_HOOK(hipHostRegister, (void* pointer, size_t size, unsigned /*flags*/)) {
  const int status = claim(call, MemoryKind::kRegistered, &pointer, size);
  if (status != Call::kSuccess) return status;
  // GPUs may reach the memory by another address, which may be where a freed block was.
  const LastErrorKeeper last_error(call.runtime());
  void* alias = pointer;
  if (call.runtime().invoke("hipHostGetDevicePointer", &alias, pointer, 0U) != Call::kSuccess) last_error.restore();
  if (alias != pointer) call.record(Alloc{.address = Address::of(alias), .size = size, .kind = MemoryKind::kGlobal});
  return status;
}

HIP_HOOK(hipHostUnregister, (void* pointer)) {
  return call.submit(Free{.address = Address::of(pointer), .unregister = true});
}

HIP_HOOK(hipIpcGetMemHandle, (void* /*handle*/, void* pointer)) {
  if (!is_redirected(pointer)) return call.submit(Share{Address::of(pointer)});
  // Asked to export host memory, ROCr 7 aborts the process.
  const int status = call.submit(Share{Address::of(pointer)}, [&] { return call.runtime().refuse(); });
  static std::atomic<bool> explained = false;
  if (!explained.exchange(true)) {
    const std::string text =
        "hipIpcGetMemHandle failed on a block that was redirected to system RAM, which the driver does not share "
        "between processes. Allocate shared blocks first, while the device has room, or use --redirect never.";
    call.record(Notice{text});
    warn(text);
  }
  return status;
}

HIP_HOOK(hipIpcOpenMemHandle, (void** out, hip::IpcHandle /*handle*/, unsigned /*flags*/)) {
  const int status = call.observe();
  if (status == Call::kSuccess && immortal<Imports>().count(*out, 1) == 1) record_import(call, out);
  return status;
}

HIP_HOOK(hipMemPoolImportPointer, (void** out, void* /*pool*/, void* /*data*/)) {
  const int status = call.observe();
  if (status == Call::kSuccess) record_import(call, out);
  return status;
}

HIP_HOOK(hipIpcCloseMemHandle, (void* pointer)) {
  return immortal<Imports>().count(pointer, -1) > 0 ? call.observe() : release(call, pointer, std::nullopt);
}

// These give addresses that no allocation did, and that may be where a freed block was.

HIP_HOOK(hipGetSymbolAddress, (void** out, const void* symbol)) {
  size_t size = 1;
  if (out != nullptr && symbol != nullptr) call.runtime().invoke("hipGetSymbolSize", &size, symbol);
  return claim(call, MemoryKind::kGlobal, out, size);
}

HIP_HOOK(hipModuleGetGlobal, (void** out, size_t* size, void* /*module*/, const char* /*name*/)) {
  const size_t at_least = 1;
  return out == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, size != nullptr ? *size : at_least);
}

HIP_HOOK(hipExternalMemoryGetMappedBuffer, (void** out, void* /*memory*/, const hip::ExternalBufferDesc* buffer)) {
  return buffer == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, buffer->size);
}

HIP_HOOK(hipGraphicsResourceGetMappedPointer, (void** out, size_t* size, void* /*resource*/)) {
  return out == nullptr || size == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, *size);
}

HIP_HOOK(hipDeviceReset, ()) { return reset_device(call); }

}  // namespace hipsentry
