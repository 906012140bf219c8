// The shim's own questions to the HSA runtime. They touch neither HIP's last error nor its streams and captures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tracer/events.h"

namespace hipsentry::hsa {

constexpr int kSuccess = 0;
constexpr int kError = 0x1000;

// The attributes that the shim asks about.
constexpr int kAgentName = 0;
constexpr int kAgentProfile = 4;
constexpr int kAgentDevice = 17;
constexpr int kAgentPciLocation = 0xA006;
constexpr int kAgentPciDomain = 0xA00F;
constexpr int kAgentMemoryAvailable = 0xA015;
constexpr int kAgentMemoryProperties = 0xA114;
constexpr int kPoolSize = 2;
constexpr uint32_t kDeviceGpu = 1;
constexpr uint32_t kProfileFull = 1;

struct FaultEvent {
  static constexpr int kMemoryFault = 0;
  static constexpr uint32_t kReadOnly = 1 << 1;

  int type;
  uint64_t agent;
  uint64_t address;
  uint32_t reasons;
};

struct Gpu {
  uint64_t agent = 0;
  int32_t index = 0;
  std::string name;
  uint32_t pci_location = 0;
  uint32_t pci_domain = 0;
  uint64_t capacity = 0;
  bool apu = false;
  std::vector<uint64_t> pools;
};

/// Asks the HSA library that holds `function` about its GPUs. Call after it has started.
void survey(const void* function);

std::optional<Gpu> gpu_with_pool(uint64_t pool);
std::optional<Gpu> gpu_at(uint32_t pci_domain, uint32_t pci_location);

/// Nothing if this version of the runtime cannot say.
std::optional<Capacity> capacity_of(const Gpu& gpu);

/// Copies between host and device memory, and waits for the copy alone.
bool copy(void* destination, const void* source, size_t size);

void add_fault_handler(int (*handler)(const FaultEvent* event, void* data));

}  // namespace hipsentry::hsa
