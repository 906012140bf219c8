// The part of HIP's binary interface that the shim reads, for ROCm 5.2 to 7. Tests check it against real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "shim/gpu/operands.h"

namespace hipsentry::hip {

constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr unsigned kEventDisableSystemFence = 0x20000000;  ///< From ROCm 6.
constexpr unsigned kHostCoherent = 0x40000000;
constexpr unsigned kHostNonCoherent = 0x80000000;
constexpr unsigned kAttachGlobal = 1;
constexpr int kAdviseCoarseGrain = 100;

constexpr int kAttributeIntegrated = 16;
constexpr int kAttributePciBus = 67;
constexpr int kAttributePciDevice = 68;
constexpr int kAttributePciDomain = 69;

constexpr int kPointerMemoryType = 2;
constexpr int kPointerHostPointer = 4;
constexpr int kPointerIsManaged = 8;
constexpr int kPointerRangeStart = 11;
constexpr int kPointerRangeSize = 12;

enum class CopyKind : int { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kDefault };

constexpr Side destination_side(CopyKind kind) {
  return kind == CopyKind::kHostToDevice || kind == CopyKind::kDeviceToDevice ? Side::kDevice : Side::kMaybeHost;
}
constexpr Side source_side(CopyKind kind) {
  return kind == CopyKind::kDeviceToHost || kind == CopyKind::kDeviceToDevice ? Side::kDevice : Side::kMaybeHost;
}

/// ROCm 6 renumbered hipMemoryType.
struct MemoryTypes {
  int host;
  int device;
  int unified;
};
constexpr MemoryTypes kMemoryTypes5{0, 1, 3};
constexpr MemoryTypes kMemoryTypes6{1, 2, 11};

/// Where hipDeviceProp_t has its members. Both layouts start with the name.
struct PropertyLayout {
  size_t total_memory;
  size_t architecture;
};
constexpr PropertyLayout kProperties5{256, 396};
constexpr PropertyLayout kProperties6{288, 1160};
constexpr size_t kRoomForProperties = 4096;

struct Dim3 {
  uint32_t x, y, z;
  Dimensions dimensions() const { return {x, y, z}; }
};

struct PitchedPtr {
  void* pointer;
  size_t pitch;
  size_t width;
  size_t height;
  PitchedMemory memory() const { return {pointer, pitch, height}; }
};

struct Copy3D {
  struct End {
    void* array;
    Extent position;
    PitchedPtr linear;
  };
  End source;
  End destination;
  Extent extent;
  CopyKind kind;
};

struct PeerCopy3D {
  Copy3D::End source;
  int source_device;
  Copy3D::End destination;
  int destination_device;
  Extent extent;
};

struct Location {
  static constexpr int kDevice = 1;
  int type, id;

  /// -1 is the host.
  int32_t device() const { return type == kDevice ? id : -1; }
};

/// Counts elements. Between two pointers, those are bytes.
struct BatchCopy3D {
  struct End {
    static constexpr int kPointer = 1;
    int type;
    void* pointer;
    size_t row_length, layer_height;
    Location hint;
  };
  End source;
  End destination;
  Extent extent;
  int access_order;
  unsigned flags;
};

/// Of a run of the copies in a batch.
struct CopyAttributes {
  /// These only advise, or swap both sides' bytes. Any other flag may make an operand something else than the memory.
  static constexpr unsigned kDirectFlags = 0x1 | 0x100 | 0x200;
  /// The operand is the address of a pointer, which the GPU reads when the copy runs.
  static constexpr unsigned kIndirectSource = 0x400;
  static constexpr unsigned kIndirectDestination = 0x800;
  int access_order;
  Location source_hint, destination_hint;
  unsigned flags;
};

struct DriverCopy2D {
  struct End {
    size_t x, y;
    int memory_type;
    const void* host;
    void* device;
    void* array;
    size_t pitch;
  };
  End source;
  End destination;
  size_t width, height;
};

/// The counts have 32 bits in ROCm 5, and 64 from ROCm 6.
template <class Count>
struct DriverCopy3D {
  struct End {
    Count x, y, z, level;
    int memory_type;
    const void* host;
    void* device;
    void* array;
    Count pitch, height;
  };
  End source;
  End destination;
  Count width, height, depth;
};

struct LaunchParams {
  void* function;
  Dim3 grid, block;
  void** arguments;
  size_t shared_bytes;
  void* stream;
};

struct FunctionLaunchParams {
  void* function;
  Dim3 grid, block;
  uint32_t shared_bytes;
  void* stream;
  void** arguments;
};

/// The start of both hipLaunchConfig_t and HIP_LAUNCH_CONFIG, whose count of shared bytes has 64 or 32 bits.
struct LaunchConfig {
  Dim3 grid, block;
  uint32_t shared_bytes;
  void* stream;
};

struct KernelNodeParams {
  Dim3 block;
  void** extra;
  void* function;
  Dim3 grid;
  void** arguments;
  uint32_t shared_bytes;
};

struct MemsetNodeParams {
  void* destination;
  uint32_t element_size;
  size_t height, pitch;
  uint32_t value;
  size_t width;
};

struct AllocNodeParams {
  std::array<char, 88> pool;
  const void* access;
  size_t access_count, size;
  void* pointer;
};

struct GraphNodeParams {
  enum Type : int {
    kKernel = 0,
    kCopy = 1,
    kFill = 2,
    kHost = 3,
    kChild = 4,
    kWaitEvent = 6,
    kRecordEvent = 7,
    kWaitSemaphore = 9,
    kAlloc = 10
  };
  struct CopyNode {
    std::array<int, 4> flags;
    Copy3D copy;
  };

  Type type;
  std::array<int, 3> reserved;
  union {
    KernelNodeParams kernel;
    CopyNode copy;
    MemsetNodeParams fill;
    void* child;
    void* event;
    AllocNodeParams alloc;
  };
};

struct AccessDesc {
  static constexpr int kRead = 1;
  static constexpr int kWrite = 2;
  Location location;
  int flags;
};

/// From ROCm 5.4. Before that, the virtual memory calls do nothing but fail.
struct AllocationProp {
  int type, handle_type;
  Location location;
};

/// Its start. Before ROCm 6.2 the limit's place is reserved, and zero.
struct PoolProps {
  int type, handle_types;
  Location location;
  void* windows_attributes;
  size_t limit;
};

struct PointerAttributes {
  int memory_type, device;
  void* device_pointer;
  void* host_pointer;
  int is_managed;
  unsigned flags;
};

struct IpcHandle {
  std::array<char, 64> bytes;
};

/// The runtime opens a handle at the start of the allocation, and a guarded or packed block starts later. The shim says
/// so in the handle's last bytes, which the runtime leaves unused.
struct IpcOffset {
  static constexpr uint32_t kMark = 0x68736e74;
  static constexpr size_t kPlace = 56;
  uint32_t mark;
  uint32_t offset;
};

struct ExternalBufferDesc {
  uint64_t offset, size;
};

}  // namespace hipsentry::hip
