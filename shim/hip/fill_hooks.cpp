// Every fill.
#include "shim/policy/host_fill.h"

namespace hipsentry {
namespace {

/// `Element` is the unit that the call counts in, and the type of its value.
template <class Element>
int fill(HipCall& call, const void* dst, size_t pitch, uint32_t value, Extent extent,
         std::optional<const void*> stream = {}) {
  return fill_box(call, {dst, pitch}, {product(extent.width, sizeof(Element)), extent.height, 1},
                  repeated(value, sizeof(Element)), stream);
}

/// AMD's tests give these calls a width in bytes. But up to HIP 7.2 it counts elements, where there are several rows
/// and gaps between them. If the rows would then overlap, the program cannot have meant that.
template <class Element>
int fill_rows(HipCall& call, const void* dst, size_t pitch, uint32_t value, Extent extent,
              std::optional<const void*> stream = {}) {
  constexpr int kVersion73 = 70'300'000;
  int version = kVersion73;
  if (extent.height > 1 && extent.width <= pitch / sizeof(Element))
    call.runtime().invoke("hipRuntimeGetVersion", &version);
  if (version < kVersion73) return fill<Element>(call, dst, pitch, value, extent, stream);
  return fill_box(call, {dst, pitch}, {extent.width, extent.height, 1}, repeated(value, sizeof(Element)), stream);
}

}  // namespace

HIP_HOOK_SPT(hipMemset, (void* dst, unsigned value, size_t size)) {
  return fill<uint8_t>(call, dst, 0, value, {size, 1});
}
HIP_HOOK_SPT(hipMemsetAsync, (void* dst, unsigned value, size_t size, void* stream)) {
  return fill<uint8_t>(call, dst, 0, value, {size, 1}, stream);
}
HIPSENTRY_ALIAS(hipMemsetD8, hipMemset)
HIPSENTRY_ALIAS(hipMemsetD8Async, hipMemsetAsync)

HIP_HOOK(hipMemsetD16, (void* dst, unsigned value, size_t count)) {
  return fill<uint16_t>(call, dst, 0, value, {count, 1});
}
HIP_HOOK(hipMemsetD16Async, (void* dst, unsigned value, size_t count, void* stream)) {
  return fill<uint16_t>(call, dst, 0, value, {count, 1}, stream);
}
HIP_HOOK(hipMemsetD32, (void* dst, unsigned value, size_t count)) {
  return fill<uint32_t>(call, dst, 0, value, {count, 1});
}
HIP_HOOK(hipMemsetD32Async, (void* dst, unsigned value, size_t count, void* stream)) {
  return fill<uint32_t>(call, dst, 0, value, {count, 1}, stream);
}

HIP_HOOK_SPT(hipMemset2D, (void* dst, size_t pitch, unsigned value, size_t width, size_t height)) {
  return fill<uint8_t>(call, dst, pitch, value, {width, height});
}

HIP_HOOK_SPT(hipMemset2DAsync, (void* dst, size_t pitch, unsigned value, size_t width, size_t height, void* stream)) {
  return fill<uint8_t>(call, dst, pitch, value, {width, height}, stream);
}

HIPSENTRY_ALIAS(hipMemsetD2D8, hipMemset2D)
HIPSENTRY_ALIAS(hipMemsetD2D8Async, hipMemset2DAsync)

HIP_HOOK(hipMemsetD2D16, (void* dst, size_t pitch, unsigned value, size_t width, size_t height)) {
  return fill_rows<uint16_t>(call, dst, pitch, value, {width, height});
}
HIP_HOOK(hipMemsetD2D16Async, (void* dst, size_t pitch, unsigned value, size_t width, size_t height, void* stream)) {
  return fill_rows<uint16_t>(call, dst, pitch, value, {width, height}, stream);
}
HIP_HOOK(hipMemsetD2D32, (void* dst, size_t pitch, unsigned value, size_t width, size_t height)) {
  return fill_rows<uint32_t>(call, dst, pitch, value, {width, height});
}
HIP_HOOK(hipMemsetD2D32Async, (void* dst, size_t pitch, unsigned value, size_t width, size_t height, void* stream)) {
  return fill_rows<uint32_t>(call, dst, pitch, value, {width, height}, stream);
}

HIP_HOOK_SPT(hipMemset3D, (hip::PitchedPtr dst, unsigned value, Extent extent)) {
  return fill_box(call, dst.memory(), extent, repeated(value, 1), std::nullopt);
}

HIP_HOOK_SPT(hipMemset3DAsync, (hip::PitchedPtr dst, unsigned value, Extent extent, void* stream)) {
  return fill_box(call, dst.memory(), extent, repeated(value, 1), stream);
}

HIP_HOOK(hipStreamWriteValue32, (void* stream, void* dst, uint32_t value, unsigned /*flags*/)) {
  return call.submit(Fill{bytes_at(dst, sizeof value), value, call.stream(stream), true});
}

HIP_HOOK(hipStreamWriteValue64, (void* stream, void* dst, uint64_t value, unsigned /*flags*/)) {
  return call.submit(Fill{bytes_at(dst, sizeof value), static_cast<uint32_t>(value), call.stream(stream), true});
}

}  // namespace hipsentry
