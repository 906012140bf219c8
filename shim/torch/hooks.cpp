// Above HIP: the pieces that allocators cut from their blocks, and labelled ranges.
#include "shim/record/call.h"
#include "tracer/text.h"

namespace hipsentry {

// PyTorch's caching allocator reports every block here, with its own lock held, whether or not a profiler is on.
// The size is negative for a free. The totals are size_t in PyTorch 2, and int64_t before.
HIPSENTRY_FREQUENT(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE)
HIPSENTRY_HOOK(LayerCall, _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE,
               (void* pointer, int64_t size, size_t /*allocated*/, size_t /*reserved*/, uint16_t device)) {
  constexpr int kCuda = 1;
  constexpr int kHip = 6;
  const int type = device & 0xff;
  if (type == kCuda || type == kHip) [[likely]] {
    call.set_device(device >> 8);
    if (size > 0) call.record(TensorAlloc{Address::of(pointer), static_cast<uint64_t>(size)});
    if (size < 0) call.record(TensorFree{Address::of(pointer)});
  }
  return call.forward();
}
HIPSENTRY_ALIAS(_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE,
                _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE)

HIPSENTRY_HOOK(LayerCall, roctxRangePushA, (const char* text)) {
  constexpr size_t kLongestLabel = 200;
  call.omit_stack();
  call.record(Label{abbreviate(text != nullptr ? text : "", kLongestLabel)});
  return call.forward();
}

HIPSENTRY_HOOK(LayerCall, roctxRangePop, ()) {
  call.omit_stack();
  call.record(Label{});
  return call.forward();
}

extern "C" [[gnu::visibility("default")]] void hipsentry_pool_alloc(const void* piece, size_t size) {
  record_alone({}, TensorAlloc{Address::of(piece), size}, true);
}

extern "C" [[gnu::visibility("default")]] void hipsentry_pool_free(const void* piece) {
  record_alone({}, TensorFree{Address::of(piece)}, true);
}

}  // namespace hipsentry
