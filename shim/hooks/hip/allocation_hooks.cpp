// Every way to allocate and free a block.
#include "shim/hooks/memory_calls.h"
#include "shim/memory/teardown.h"

namespace hipsentry {
namespace {

constexpr size_t kPitchAlignment = 256;

bool uses_default_pool(HipCall& call) {
  const void* pool = nullptr;
  return call.hip().default_pool(&pool, call.device()) == kSuccess && pool == call.gpu().current_pool(call.device());
}

/// Without a pool, the block comes from the device's current one.
int allocate_on_stream(HipCall& call, void** out, size_t size, const void* stream, std::optional<const void*> pool) {
  // Unlike hipMalloc, these are legal during a capture, and the calls that would replace them are not.
  const Handle handle = call.stream(stream);
  return allocate_as_asked(call, {.out = out,
                                  .size = size,
                                  .kind = MemoryKind::kPool,
                                  .stream = handle,
                                  .pool = pool.value_or(nullptr),
                                  .names_pool = pool.has_value(),
                                  .redirectable = !pool && !call.log().any_capture(),
                                  .guardable = !pool && can_guard_pool_block(call, handle) && uses_default_pool(call)});
}

/// `out` and `size` are read after the call.
int claim(HipCall& call, MemoryKind kind, void* const* out, const size_t& size) {
  return call.then([&] { return Alloc{.address = Address::of(*out), .size = size, .kind = kind}; });
}

int export_block(HipCall& call, hip::IpcHandle* handle, void* pointer) {
  const std::optional<ManagedBlock> block = HipCall::shim().memory.blocks.placed_at(pointer);
  if (!block) return call.submit(Share{Address::of(pointer)});
  return call.submit(Share{Address::of(pointer)}, [&] {
    void* start = nullptr;
    size_t size = 0;
    call.hip().address_range(&start, &size, pointer);
    const int status = call.forward_with(handle, start);
    const hip::IpcOffset note{hip::IpcOffset::kMark, static_cast<uint32_t>(block->range.address - Address::of(start))};
    if (status == kSuccess) std::memcpy(&handle->bytes[hip::IpcOffset::kPlace], &note, sizeof note);
    return status;
  });
}

/// The call does not say how large the block is. After a success, a further success leaves the last error as it is.
void record_import(HipCall& call, void* const* out) {
  const SavedError last_error(call.gpu());
  void* base = nullptr;
  size_t size = 0;
  const bool measured = call.hip().address_range(&base, &size, *out) == kSuccess && base <= *out;
  if (!measured) last_error.restore();
  const uint64_t skipped = Address::of(*out) - Address::of(base);
  if (measured && skipped < size)
    call.record(Alloc{.address = Address::of(*out), .size = size - skipped, .kind = MemoryKind::kImported});
}

}  // namespace

HOOK(HipCall, hipMalloc, void** out, size_t size) {
  return allocate_linear(call, {.out = out, .size = size, .redirectable = true});
}

// The other flags ask for memory that host memory cannot stand in for, and RCCL shares such blocks between processes.
HOOK(HipCall, hipExtMallocWithFlags, void** out, size_t size, unsigned flags) {
  if (flags == 0)
    return allocate_linear(call, {.out = out, .size = size, .redirectable = !call.log().any_capture()}, flags);
  constexpr unsigned kSignal = 2;
  Request request{.out = out, .size = size, .guardable = flags != kSignal, .has_flags = true};
  return allocate_block(call, request, [&](size_t bytes) { return call.forward_with(out, bytes, flags); });
}

HOOK(HipCall, hipHostMalloc, void** out, size_t size, unsigned flags) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost}, flags);
}
HOOK_AS(HipCall, hipHostAlloc, on_hipHostMalloc)

HOOK(HipCall, hipMallocHost, void** out, size_t size) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kHost});
}
HOOK_AS(HipCall, hipMemAllocHost, on_hipMallocHost)

HOOK(HipCall, hipMallocManaged, void** out, size_t size, unsigned flags) {
  return allocate_linear(call, {.out = out, .size = size, .kind = MemoryKind::kManaged}, flags);
}

HOOK(HipCall, hipMallocPitch, void** out, size_t* pitch, size_t width, size_t height) {
  return allocate_pitched(call, out, pitch, {width, height, 1}, kPitchAlignment);
}

HOOK(HipCall, hipMemAllocPitch, void** out, size_t* pitch, size_t width, size_t height, unsigned /*element_size*/) {
  return allocate_pitched(call, out, pitch, {width, height, 1}, kPitchAlignment);
}

HOOK(HipCall, hipMalloc3D, hip::PitchedPtr* out, Extent extent) {
  if (out == nullptr) return call.observe();
  const int status = allocate_pitched(call, &out->pointer, &out->pitch, extent, kPitchAlignment);
  if (status == kSuccess && HipCall::shim().memory.blocks.find(Address::of(out->pointer)))
    *out = {out->pointer, out->pitch, extent.width, extent.height};
  return status;
}

HOOK(HipCall, hipMallocAsync, void** out, size_t size, void* stream) {
  return allocate_on_stream(call, out, size, stream, std::nullopt);
}

HOOK(HipCall, hipMallocFromPoolAsync, void** out, size_t size, void* pool, void* stream) {
  return allocate_on_stream(call, out, size, stream, pool);
}

HOOK(HipCall, hipFree, void* pointer) {
  const Address address = Address::of(pointer);
  const int status = free_block(call, {.address = address, .pools_skip_wait = call.runtime().pools_have_heaps()});
  // For memory whose release the HSA hooks do not see.
  if (status == kSuccess) HipCall::shim().memory.addresses.hold(address);
  return status;
}
HOOK_AS(HipCall, hipHostFree, on_hipFree)
HOOK_AS(HipCall, hipFreeHost, on_hipFree)

HOOK(HipCall, hipFreeAsync, void* pointer, void* stream) {
  return free_block(call, {Address::of(pointer), call.stream(stream)});
}

HOOK(HipCall, hipHostRegister, void* pointer, size_t size, unsigned /*flags*/) {
  const int status = claim(call, MemoryKind::kRegistered, &pointer, size);
  if (status != kSuccess) return status;
  // GPUs may reach the memory by another address, which may be where a freed block was.
  const SavedError last_error(call.gpu());
  void* alias = pointer;
  if (call.hip().device_pointer_of_host(&alias, pointer, 0U) != kSuccess) last_error.restore();
  if (alias != pointer) call.record(Alloc{.address = Address::of(alias), .size = size, .kind = MemoryKind::kGlobal});
  return status;
}

HOOK(HipCall, hipHostUnregister, void* pointer) {
  return call.submit(Free{.address = Address::of(pointer), .unregister = true});
}

HOOK(HipCall, hipIpcGetMemHandle, hip::IpcHandle* handle, void* pointer) {
  if (!HipCall::is_redirected(pointer)) return export_block(call, handle, pointer);
  // Asked to export host memory, ROCr 7 aborts the process.
  const int status = call.submit(Share{Address::of(pointer)}, [&] { return call.runtime().refuse(); });
  call.memory().redirector.explain_failed_export(call.log());
  return status;
}

HOOK(HipCall, hipIpcOpenMemHandle, void** out, hip::IpcHandle handle, unsigned /*flags*/) {
  const int status = call.observe();
  hip::IpcOffset note{};
  std::memcpy(&note, &handle.bytes[hip::IpcOffset::kPlace], sizeof note);
  if (status == kSuccess && note.mark == hip::IpcOffset::kMark) *out = (Address::of(*out) + note.offset).pointer();
  if (status == kSuccess && call.loaded().imports.open(*out)) record_import(call, out);
  return status;
}

HOOK(HipCall, hipMemPoolImportPointer, void** out, void* /*pool*/, void* /*data*/) {
  const int status = call.observe();
  if (status == kSuccess) record_import(call, out);
  return status;
}

HOOK(HipCall, hipIpcCloseMemHandle, void* pointer) {
  return call.loaded().imports.close(pointer) ? on_hipFree(call, pointer) : call.observe();
}

// These give addresses that no allocation did, and that may be where a freed block was.

HOOK(HipCall, hipGetSymbolAddress, void** out, const void* symbol) {
  size_t size = 1;
  if (out != nullptr && symbol != nullptr) call.hip().symbol_size(&size, symbol);
  return claim(call, MemoryKind::kGlobal, out, size);
}

HOOK(HipCall, hipModuleGetGlobal, void** out, size_t* size, void* /*module*/, const char* /*name*/) {
  const size_t at_least = 1;
  return out == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, size != nullptr ? *size : at_least);
}

HOOK(HipCall, hipExternalMemoryGetMappedBuffer, void** out, void* /*memory*/, const hip::ExternalBufferDesc* buffer) {
  return buffer == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, buffer->size);
}

HOOK(HipCall, hipGraphicsResourceGetMappedPointer, void** out, size_t* size, void* /*resource*/) {
  return out == nullptr || size == nullptr ? call.observe() : claim(call, MemoryKind::kGlobal, out, *size);
}

HOOK(HipCall, hipDeviceReset) {
  const std::vector<Address> redirected = prepare_for_reset(call.memory(), call.log());
  return call.submit(DeviceReset{}, [&] {
    for (const Address block : redirected) call.gpu().free(block);
    return call.forward();
  });
}

}  // namespace hipsentry
