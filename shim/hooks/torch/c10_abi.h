// The part of PyTorch's binary interface that the shim relies on.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hipsentry::c10 {

using Deleter = void (*)(void* context);

struct Device {
  int8_t type;
  uint8_t index;
};

struct DataPointer {
  void* data;
  Deleter deleter;
  void* context;
  Device device;
};

struct Stream {
  Device device;
  int64_t id;
};

/// An allocator's first virtual function after its two destructors.
using Allocate = DataPointer* (*)(DataPointer* result, void* allocator, size_t size);
constexpr size_t kSlotOfAllocate = 2;

/// While it is set, the caching allocator's reports on this thread are only counted.
inline constinit thread_local int* muted_reports = nullptr;

}  // namespace hipsentry::c10
