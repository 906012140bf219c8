// The part of HSA's binary interface that the shim reads. Tests check it against real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace hipsentry::hsa {

constexpr int kSuccess = 0;
constexpr int kError = 0x1000;
constexpr int kInvalidAllocation = 0x1003;
constexpr int kOutOfResources = 0x1008;

// What a queue's callback is told.
constexpr int kApertureViolation = 0x29;
constexpr int kIllegalInstruction = 0x2a;
constexpr int kException = 0x1016;

// The attributes that the shim asks about.
constexpr int kAgentName = 0;
constexpr int kAgentProfile = 4;
constexpr int kAgentDevice = 17;
constexpr int kAgentPciLocation = 0xA006;
constexpr int kAgentPciDomain = 0xA00F;
constexpr int kAgentMemoryAvailable = 0xA015;
constexpr int kAgentMemoryProperties = 0xA114;
constexpr int kPoolSize = 2;
constexpr int kSymbolNameLength = 1;
constexpr int kSymbolName = 2;
constexpr int kSymbolKernelObject = 22;
constexpr uint32_t kDeviceGpu = 1;
constexpr uint32_t kProfileFull = 1;

struct SystemEvent {
  enum Type : int { kMemoryFault, kHardwareException };

  struct MemoryFault {
    static constexpr uint32_t kNotPresent = 1 << 0;
    static constexpr uint32_t kWrite = 1 << 1;  ///< HSA calls this "read-only", but sets it for any write.
    static constexpr uint32_t kEcc = 1 << 4 | 1 << 6;
    static constexpr uint32_t kHang = 1U << 31;
    uint64_t address;
    uint32_t reasons;
  };

  struct HardwareException {
    static constexpr uint32_t kEcc = 1 << 1;
    uint32_t reset_type, cause;
  };

  Type type;
  uint64_t agent;
  union {
    MemoryFault fault;
    HardwareException exception;
  };
};

/// As a kernel's packet has it. The GPU overwrites the type of a packet that it has taken, and leaves the rest.
struct Packet {
  static constexpr uint8_t kKernel = 2;
  uint8_t type;
  std::array<char, 31> shape;
  uint64_t kernel;
  const char* arguments;
  std::array<uint64_t, 2> rest;
};

/// Its start.
struct Queue {
  uint32_t type, features;
  const Packet* ring;
  uint64_t doorbell;
  uint32_t size;
};

using QueueCallback = void (*)(int status, void* queue, void* data);

/// What hsa_amd_queue_create takes, which came after ROCm 7.2.
struct QueueDescriptor {
  static constexpr uint16_t kVersion = 1;
  uint16_t version;
  std::array<char, 14> settings;
  QueueCallback callback;
  void* callback_data;
  std::array<char, 64> rest;
};

constexpr uint16_t kLoaderExtension = 0x201;

/// The start of that extension's table, from its version 1.02.
struct LoaderFunctions {
  std::array<void*, 5> queries;
  int (*read_from_file)(int file, size_t offset, size_t size, void* reader);
};

}  // namespace hipsentry::hsa
