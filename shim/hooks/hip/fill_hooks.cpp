// Every fill.
#include "shim/hooks/calls.h"

namespace hipsentry {
namespace {

int fill_box(HipCall& call, PitchedMemory memory, Extent extent, uint32_t value, std::optional<const void*> stream) {
  const Fill fill{memory.box(extent), value, call.stream(stream.value_or(nullptr)), stream.has_value()};
  if (fill.dst.size == 0 || !HipCall::shim().memory.blocks.is_redirected(fill.dst.range()))
    return call.submit(Fill(fill));
  return call.submit(Fill(fill), [&] {
    const std::optional<int> status = call.memory().fills.fill(call.log(), fill, memory, extent);
    return status ? *status : call.forward();
  });
}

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
  if (extent.height > 1 && extent.width <= pitch / sizeof(Element)) call.hip().runtime_version(&version);
  if (version < kVersion73) return fill<Element>(call, dst, pitch, value, extent, stream);
  return fill_box(call, {dst, pitch}, {extent.width, extent.height, 1}, repeated(value, sizeof(Element)), stream);
}

}  // namespace

HOOK_PAIR(HipCall, hipMemset, _spt, void* dst, unsigned value, size_t size) {
  return fill<uint8_t>(call, dst, 0, value, {size, 1});
}
HOOK_PAIR(HipCall, hipMemsetAsync, _spt, void* dst, unsigned value, size_t size, void* stream) {
  return fill<uint8_t>(call, dst, 0, value, {size, 1}, stream);
}
HOOK_AS(HipCall, hipMemsetD8, on_hipMemset)
HOOK_AS(HipCall, hipMemsetD8Async, on_hipMemsetAsync)

HOOK(HipCall, hipMemsetD16, void* dst, unsigned value, size_t count) {
  return fill<uint16_t>(call, dst, 0, value, {count, 1});
}
HOOK(HipCall, hipMemsetD16Async, void* dst, unsigned value, size_t count, void* stream) {
  return fill<uint16_t>(call, dst, 0, value, {count, 1}, stream);
}
HOOK(HipCall, hipMemsetD32, void* dst, unsigned value, size_t count) {
  return fill<uint32_t>(call, dst, 0, value, {count, 1});
}
HOOK(HipCall, hipMemsetD32Async, void* dst, unsigned value, size_t count, void* stream) {
  return fill<uint32_t>(call, dst, 0, value, {count, 1}, stream);
}

HOOK_PAIR(HipCall, hipMemset2D, _spt, void* dst, size_t pitch, unsigned value, size_t width, size_t height) {
  return fill<uint8_t>(call, dst, pitch, value, {width, height});
}

HOOK_PAIR(HipCall, hipMemset2DAsync, _spt, void* dst, size_t pitch, unsigned value, size_t width, size_t height,
          void* stream) {
  return fill<uint8_t>(call, dst, pitch, value, {width, height}, stream);
}

HOOK_AS(HipCall, hipMemsetD2D8, on_hipMemset2D)
HOOK_AS(HipCall, hipMemsetD2D8Async, on_hipMemset2DAsync)

HOOK(HipCall, hipMemsetD2D16, void* dst, size_t pitch, unsigned value, size_t width, size_t height) {
  return fill_rows<uint16_t>(call, dst, pitch, value, {width, height});
}
HOOK(HipCall, hipMemsetD2D16Async, void* dst, size_t pitch, unsigned value, size_t width, size_t height, void* stream) {
  return fill_rows<uint16_t>(call, dst, pitch, value, {width, height}, stream);
}
HOOK(HipCall, hipMemsetD2D32, void* dst, size_t pitch, unsigned value, size_t width, size_t height) {
  return fill_rows<uint32_t>(call, dst, pitch, value, {width, height});
}
HOOK(HipCall, hipMemsetD2D32Async, void* dst, size_t pitch, unsigned value, size_t width, size_t height, void* stream) {
  return fill_rows<uint32_t>(call, dst, pitch, value, {width, height}, stream);
}

HOOK_PAIR(HipCall, hipMemset3D, _spt, hip::PitchedPtr dst, unsigned value, Extent extent) {
  return fill_box(call, dst.memory(), extent, repeated(value, 1), std::nullopt);
}

HOOK_PAIR(HipCall, hipMemset3DAsync, _spt, hip::PitchedPtr dst, unsigned value, Extent extent, void* stream) {
  return fill_box(call, dst.memory(), extent, repeated(value, 1), stream);
}

HOOK(HipCall, hipStreamWriteValue32, void* stream, void* dst, uint32_t value, unsigned /*flags*/) {
  return call.submit(Fill{bytes_at(dst, sizeof value), value, call.stream(stream), true});
}

HOOK(HipCall, hipStreamWriteValue64, void* stream, void* dst, uint64_t value, unsigned /*flags*/) {
  return call.submit(Fill{bytes_at(dst, sizeof value), static_cast<uint32_t>(value), call.stream(stream), true});
}

}  // namespace hipsentry
