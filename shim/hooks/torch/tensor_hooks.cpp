// Above HIP: the pieces that allocators cut from their blocks, and labelled ranges.
#include "shim/hooks/calls.h"
#include "shim/hooks/torch/c10_abi.h"

namespace hipsentry {
namespace {

/// A c10::Device has its type in the low byte, and its index in the high one.
bool is_gpu(uint16_t device) {
  constexpr int kCuda = 1;
  constexpr int kHip = 6;
  return (device & 0xff) == kCuda || (device & 0xff) == kHip;
}

}  // namespace

// PyTorch's caching allocator reports every block here, with its own lock held, whether or not a profiler is on.
// The size is negative for a free. The totals are size_t in PyTorch 2, and int64_t before.
HOOK(LayerCall, _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE, void* pointer, int64_t size,
     size_t /*allocated*/, size_t /*reserved*/, uint16_t device) {
  if (c10::muted_reports != nullptr) {
    ++*c10::muted_reports;
  } else if (is_gpu(device)) {
    call.set_device(device >> 8);
    // Most of a training step's events are these, and their native frames are PyTorch's own.
    if (!LayerCall::shim().options.deep) call.omit_native_frames();
    if (size > 0) call.record(TensorAlloc{Address::of(pointer), static_cast<uint64_t>(size)});
    if (size < 0) call.record(TensorFree{Address::of(pointer)});
  }
  return call.forward();
}
HOOK_AS(LayerCall, _ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE,
        on__ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE)

// It calls this just before it throws OutOfMemoryError.
HOOK(LayerCall, _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE, size_t size, size_t allocated, size_t reserved,
     uint16_t device) {
  if (is_gpu(device)) {
    call.set_device(device >> 8);
    call.record(AllocatorFull{.allocator = "PyTorch",
                              .size = size,
                              .allocated = allocated,
                              .cached = reserved - std::min(reserved, allocated)});
  }
  return call.forward();
}
HOOK_AS(LayerCall, _ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE,
        on__ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE)

HOOK(PlainCall, roctxRangePushA, const char* text) {
  Shim::record_label(text != nullptr ? text : "");
  return call.forward();
}

HOOK(PlainCall, roctxRangePop) {
  Shim::record_label(nullptr);
  return call.forward();
}

}  // namespace hipsentry
