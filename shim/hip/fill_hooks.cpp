// Every fill.
#include "shim/hip/runtime.h"

namespace hipsentry {
namespace {

/// `Element` is the unit that the call counts in, and the type of its value.
template <class Element>
int fill(HipCall& call, const void* dst, size_t pitch, uint32_t value, Extent extent,
         std::optional<const void*> stream = {}) {
  const Operand operand = rows_at(dst, pitch, product(extent.width, sizeof(Element)), extent.height);
  return call.submit(
      Fill{operand, repeated(value, sizeof(Element)), call.stream(stream.value_or(nullptr)), stream.has_value()});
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

// These came with ROCm 7.1. Counting their width in bytes can only understate the range.
HIPSENTRY_ALIAS(hipMemsetD2D8, hipMemset2D)
HIPSENTRY_ALIAS(hipMemsetD2D8Async, hipMemset2DAsync)
HIPSENTRY_ALIAS(hipMemsetD2D16, hipMemset2D)
HIPSENTRY_ALIAS(hipMemsetD2D16Async, hipMemset2DAsync)
HIPSENTRY_ALIAS(hipMemsetD2D32, hipMemset2D)
HIPSENTRY_ALIAS(hipMemsetD2D32Async, hipMemset2DAsync)

HIP_HOOK_SPT(hipMemset3D, (hip::PitchedPtr dst, unsigned value, Extent extent)) {
  return call.submit(Fill{dst.memory().box(extent), repeated(value, 1), call.stream(), false});
}

HIP_HOOK_SPT(hipMemset3DAsync, (hip::PitchedPtr dst, unsigned value, Extent extent, void* stream)) {
  return call.submit(Fill{dst.memory().box(extent), repeated(value, 1), call.stream(stream), true});
}

HIP_HOOK(hipStreamWriteValue32, (void* stream, void* dst, uint32_t value, unsigned /*flags*/)) {
  return call.submit(Fill{bytes_at(dst, sizeof value), value, call.stream(stream), true});
}

HIP_HOOK(hipStreamWriteValue64, (void* stream, void* dst, uint64_t value, unsigned /*flags*/)) {
  return call.submit(Fill{bytes_at(dst, sizeof value), static_cast<uint32_t>(value), call.stream(stream), true});
}

}  // namespace hipsentry
