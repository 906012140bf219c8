// Every copy.
#include "shim/hooks/copies.h"

namespace hipsentry {
namespace {

using hip::CopyKind;

int copy_now(HipCall& call, const CopyOperands& operands, const void* stream = nullptr) {
  return call.submit(Copy{operands.dst, operands.src, call.stream(stream), false});
}

int copy_async(HipCall& call, const CopyOperands& operands, const void* stream) {
  return call.submit(Copy{operands.dst, operands.src, call.stream(stream), true});
}

CopyOperands copy_of_rows(const void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
                          size_t height, CopyKind kind) {
  return {rows_at(dst, dst_pitch, width, height, destination_side(kind)),
          rows_at(src, src_pitch, width, height, source_side(kind))};
}

CopyOperands batched_copy(const void* dst, const void* src, size_t size, unsigned flags) {
  using Attributes = hip::CopyAttributes;
  constexpr unsigned kIndirect = Attributes::kIndirectSource | Attributes::kIndirectDestination;
  if ((flags & ~(Attributes::kDirectFlags | kIndirect)) != 0) return {};
  const auto operand = [&](const void* pointer, unsigned indirect) {
    return bytes_at(pointer, (flags & indirect) != 0 ? sizeof pointer : size, Side::kMaybeHost);
  };
  return {operand(dst, Attributes::kIndirectDestination), operand(src, Attributes::kIndirectSource)};
}

CopyOperands operands_between_peers(const hip::PeerCopy3D* copy) {
  if (copy == nullptr) return {};
  const hip::Copy3D plain{copy->source, copy->destination, copy->extent, CopyKind::kDeviceToDevice};
  return operands_of(&plain);
}

/// With an array, an element may have several bytes. Taking it for one understates the other side.
std::optional<Operand> operand_in_batch(const hip::BatchCopy3D::End& end, Extent extent) {
  if (end.type != hip::BatchCopy3D::End::kPointer) return std::nullopt;
  return PitchedMemory{end.pointer, end.row_length, end.layer_height}.box(extent, Side::kMaybeHost);
}

}  // namespace

// --- Linear

HOOK_PAIR(HipCall, hipMemcpy, _spt, void* dst, const void* src, size_t size, CopyKind kind) {
  return copy_now(call, linear_copy(dst, src, size, kind));
}

HOOK_PAIR(HipCall, hipMemcpyAsync, _spt, void* dst, const void* src, size_t size, CopyKind kind, void* stream) {
  return copy_async(call, linear_copy(dst, src, size, kind), stream);
}

HOOK(HipCall, hipMemcpyWithStream, void* dst, const void* src, size_t size, CopyKind kind, void* stream) {
  return copy_now(call, linear_copy(dst, src, size, kind), stream);
}

HOOK(HipCall, hipMemcpyHtoD, void* dst, const void* src, size_t size) {
  return copy_now(call, linear_copy(dst, src, size, CopyKind::kHostToDevice));
}
HOOK(HipCall, hipMemcpyDtoH, void* dst, const void* src, size_t size) {
  return copy_now(call, linear_copy(dst, src, size, CopyKind::kDeviceToHost));
}
HOOK(HipCall, hipMemcpyDtoD, void* dst, const void* src, size_t size) {
  return copy_now(call, linear_copy(dst, src, size, CopyKind::kDeviceToDevice));
}

HOOK(HipCall, hipMemcpyHtoDAsync, void* dst, const void* src, size_t size, void* stream) {
  return copy_async(call, linear_copy(dst, src, size, CopyKind::kHostToDevice), stream);
}

HOOK(HipCall, hipMemcpyDtoHAsync, void* dst, const void* src, size_t size, void* stream) {
  return copy_async(call, linear_copy(dst, src, size, CopyKind::kDeviceToHost), stream);
}

HOOK(HipCall, hipMemcpyDtoDAsync, void* dst, const void* src, size_t size, void* stream) {
  return copy_async(call, linear_copy(dst, src, size, CopyKind::kDeviceToDevice), stream);
}

HOOK(HipCall, hipMemcpyPeer, void* dst, int /*dst_device*/, const void* src, int /*src_device*/, size_t size) {
  return copy_now(call, linear_copy(dst, src, size, CopyKind::kDeviceToDevice));
}

HOOK(HipCall, hipMemcpyPeerAsync, void* dst, int /*dst_device*/, const void* src, int /*src_device*/, size_t size,
     void* stream) {
  return copy_async(call, linear_copy(dst, src, size, CopyKind::kDeviceToDevice), stream);
}

HOOK(HipCall, hipMemcpyBatchAsync, void** dsts, void** srcs, const size_t* sizes, size_t count,
     const hip::CopyAttributes* attributes, const size_t* first_copies, size_t attribute_count, size_t* /*failed*/,
     void* stream) {
  const bool lacks_attributes = attribute_count != 0 && (attributes == nullptr || first_copies == nullptr);
  if (dsts == nullptr || srcs == nullptr || sizes == nullptr || lacks_attributes) return copy_async(call, {}, stream);
  // Each attribute holds from its first copy to the next attribute's.
  unsigned flags = 0;
  for (size_t i = 0, next = 0; i < count; ++i) {
    for (; next < attribute_count && first_copies[next] <= i; ++next) flags = attributes[next].flags;
    const CopyOperands operands = batched_copy(dsts[i], srcs[i], sizes[i], flags);
    call.announce(Copy{operands.dst, operands.src, call.stream(stream), true});
  }
  return call.complete();
}

// --- Rows and slices

HOOK_PAIR(HipCall, hipMemcpy2D, _spt, void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
          size_t height, CopyKind kind) {
  return copy_now(call, copy_of_rows(dst, dst_pitch, src, src_pitch, width, height, kind));
}

HOOK_PAIR(HipCall, hipMemcpy2DAsync, _spt, void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
          size_t height, CopyKind kind, void* stream) {
  return copy_async(call, copy_of_rows(dst, dst_pitch, src, src_pitch, width, height, kind), stream);
}

HOOK_PAIR(HipCall, hipMemcpy3D, _spt, const hip::Copy3D* copy) { return copy_now(call, operands_of(copy)); }
HOOK_PAIR(HipCall, hipMemcpy3DAsync, _spt, const hip::Copy3D* copy, void* stream) {
  return copy_async(call, operands_of(copy), stream);
}

HOOK(HipCall, hipMemcpy3DPeer, const hip::PeerCopy3D* copy) { return copy_now(call, operands_between_peers(copy)); }
HOOK(HipCall, hipMemcpy3DPeerAsync, const hip::PeerCopy3D* copy, void* stream) {
  return copy_async(call, operands_between_peers(copy), stream);
}

HOOK(HipCall, hipMemcpy3DBatchAsync, size_t count, const hip::BatchCopy3D* copies, size_t* /*failed*/,
     uint64_t /*flags*/, void* stream) {
  if (copies == nullptr) return copy_async(call, {}, stream);
  for (const hip::BatchCopy3D& copy : std::span(copies, count)) {
    call.announce(Copy{operand_in_batch(copy.destination, copy.extent), operand_in_batch(copy.source, copy.extent),
                       call.stream(stream), true});
  }
  return call.complete();
}

HOOK(HipCall, hipMemcpyParam2D, const hip::DriverCopy2D* copy) {
  return copy_now(call, operands_of(call.runtime().memory_types(), copy));
}
HOOK_AS(HipCall, hipDrvMemcpy2DUnaligned, on_hipMemcpyParam2D)
HOOK(HipCall, hipMemcpyParam2DAsync, const hip::DriverCopy2D* copy, void* stream) {
  return copy_async(call, operands_of(call.runtime().memory_types(), copy), stream);
}

HOOK(HipCall, hipDrvMemcpy3D, const void* copy) { return copy_now(call, operands_of_driver_3d(call, copy)); }
HOOK(HipCall, hipDrvMemcpy3DAsync, const void* copy, void* stream) {
  return copy_async(call, operands_of_driver_3d(call, copy), stream);
}

// --- To and from symbols, whose own bounds the runtime checks

HOOK_PAIR(HipCall, hipMemcpyToSymbol, _spt, const void* /*symbol*/, const void* src, size_t size, size_t /*offset*/,
          CopyKind kind) {
  return copy_now(call, source_only(src, size, kind));
}

HOOK_PAIR(HipCall, hipMemcpyToSymbolAsync, _spt, const void* /*symbol*/, const void* src, size_t size,
          size_t /*offset*/, CopyKind kind, void* stream) {
  return copy_async(call, source_only(src, size, kind), stream);
}

HOOK_PAIR(HipCall, hipMemcpyFromSymbol, _spt, void* dst, const void* /*symbol*/, size_t size, size_t /*offset*/,
          CopyKind kind) {
  return copy_now(call, destination_only(dst, size, kind));
}

HOOK_PAIR(HipCall, hipMemcpyFromSymbolAsync, _spt, void* dst, const void* /*symbol*/, size_t size, size_t /*offset*/,
          CopyKind kind, void* stream) {
  return copy_async(call, destination_only(dst, size, kind), stream);
}

// --- To and from arrays, which have no address. Only the other side is checked.

HOOK(HipCall, hipMemcpyToArray, void* /*array*/, size_t /*x*/, size_t /*y*/, const void* src, size_t size,
     CopyKind kind) {
  return copy_now(call, source_only(src, size, kind));
}

HOOK_PAIR(HipCall, hipMemcpyFromArray, _spt, void* dst, void* /*array*/, size_t /*x*/, size_t /*y*/, size_t size,
          CopyKind kind) {
  return copy_now(call, destination_only(dst, size, kind));
}

HOOK_PAIR(HipCall, hipMemcpy2DToArray, _spt, void* /*array*/, size_t /*x*/, size_t /*y*/, const void* src, size_t pitch,
          size_t width, size_t height, CopyKind kind) {
  return copy_now(call, {.src = rows_at(src, pitch, width, height, source_side(kind))});
}

HOOK_PAIR(HipCall, hipMemcpy2DToArrayAsync, _spt, void* /*array*/, size_t /*x*/, size_t /*y*/, const void* src,
          size_t pitch, size_t width, size_t height, CopyKind kind, void* stream) {
  return copy_async(call, {.src = rows_at(src, pitch, width, height, source_side(kind))}, stream);
}

HOOK_PAIR(HipCall, hipMemcpy2DFromArray, _spt, void* dst, size_t pitch, void* /*array*/, size_t /*x*/, size_t /*y*/,
          size_t width, size_t height, CopyKind kind) {
  return copy_now(call, {.dst = rows_at(dst, pitch, width, height, destination_side(kind))});
}

HOOK_PAIR(HipCall, hipMemcpy2DFromArrayAsync, _spt, void* dst, size_t pitch, void* /*array*/, size_t /*x*/,
          size_t /*y*/, size_t width, size_t height, CopyKind kind, void* stream) {
  return copy_async(call, {.dst = rows_at(dst, pitch, width, height, destination_side(kind))}, stream);
}

HOOK(HipCall, hipMemcpyHtoA, void* /*array*/, size_t /*offset*/, const void* src, size_t size) {
  return copy_now(call, {.src = bytes_at(src, size, Side::kMaybeHost)});
}

HOOK(HipCall, hipMemcpyHtoAAsync, void* /*array*/, size_t /*offset*/, const void* src, size_t size, void* stream) {
  return copy_async(call, {.src = bytes_at(src, size, Side::kMaybeHost)}, stream);
}

HOOK(HipCall, hipMemcpyAtoH, void* dst, void* /*array*/, size_t /*offset*/, size_t size) {
  return copy_now(call, {.dst = bytes_at(dst, size, Side::kMaybeHost)});
}

HOOK(HipCall, hipMemcpyAtoHAsync, void* dst, void* /*array*/, size_t /*offset*/, size_t size, void* stream) {
  return copy_async(call, {.dst = bytes_at(dst, size, Side::kMaybeHost)}, stream);
}

HOOK(HipCall, hipMemcpyDtoA, void* /*array*/, size_t /*offset*/, const void* src, size_t size) {
  return copy_now(call, {.src = bytes_at(src, size)});
}
HOOK(HipCall, hipMemcpyAtoD, void* dst, void* /*array*/, size_t /*offset*/, size_t size) {
  return copy_now(call, {.dst = bytes_at(dst, size)});
}

}  // namespace hipsentry
