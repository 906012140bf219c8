// The shim's own questions to the HSA runtime. They touch neither HIP's last error nor its streams and captures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shim/hsa/abi.h"
#include "tracer/events.h"

namespace hipsentry::hsa {

struct Gpu {
  uint64_t agent = 0;
  int32_t index = 0;
  std::string name;
  uint32_t pci_location = 0;
  uint32_t pci_domain = 0;
  uint64_t capacity = 0;
  bool apu = false;
  uint64_t chunk = 0;  ///< As in DeviceFound.
  std::vector<uint64_t> pools;
};

/// Asks the HSA library that holds `function` about its GPUs. Call after it has started.
void survey(const void* function);

std::optional<Gpu> gpu_with_pool(uint64_t pool);
std::optional<Gpu> gpu_at(uint32_t pci_domain, uint32_t pci_location);

/// Nothing if this version of the runtime cannot say.
std::optional<uint64_t> free_memory_of(uint64_t agent);
std::optional<Capacity> capacity_of(const Gpu& gpu);

/// These keep Capacity::physical. A handle is a physical allocation for virtual memory.
void count_physical(uint64_t handle, const Gpu& gpu, uint64_t size);
void discount_physical(uint64_t handle);

/// The runtime's own words for a status.
std::string status_text(int status);

/// Frees an allocation, past the hooks.
void free_memory(void* pointer);

/// Copies between host and device memory, and waits for the copy alone.
bool copy(void* destination, const void* source, size_t size);

void add_event_handler(int (*handler)(const SystemEvent* event, void* data));

}  // namespace hipsentry::hsa
