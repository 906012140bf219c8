#include "shim/hsa/driver.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/loaded_object.h"

namespace hipsentry::hsa {
namespace {

struct Driver {
  struct Physical {
    uint64_t agent, size;
  };

  std::mutex mutex;
  std::optional<LoadedObject> library;
  std::vector<Gpu> gpus;
  std::map<uint64_t, Physical> physicals;       ///< By handle.
  std::map<uint64_t, uint64_t> physical_bytes;  ///< By agent.
};

template <class... Args>
int invoke(const char* name, Args... args) {
  void* function = nullptr;
  {
    auto& driver = immortal<Driver>();
    const Lock lock(driver.mutex);
    if (driver.library) function = driver.library->symbol(name);
  }
  return function != nullptr ? reinterpret_cast<int (*)(Args...)>(function)(args...) : kError;
}

template <class T>
T attribute_of(uint64_t agent, int attribute) {
  T value{};
  return invoke("hsa_agent_get_info", agent, attribute, &value) == kSuccess ? value : T{};
}

int collect(uint64_t handle, void* list) {
  static_cast<std::vector<uint64_t>*>(list)->push_back(handle);
  return kSuccess;
}

/// ROCr cuts small allocations from chunks, unless this variable was set when it started.
uint64_t chunk_size() {
  const char* disabled = std::getenv("HSA_DISABLE_FRAGMENT_ALLOCATOR");
  return disabled != nullptr && std::string_view(disabled) == "1" ? 0 : 2 << 20;
}

Gpu describe(uint64_t agent) {
  constexpr uint64_t kIsApu = 1 << 1;
  Gpu gpu{.agent = agent,
          .name = attribute_of<std::array<char, 65>>(agent, kAgentName).data(),
          .pci_location = attribute_of<uint32_t>(agent, kAgentPciLocation),
          .pci_domain = attribute_of<uint32_t>(agent, kAgentPciDomain),
          .chunk = chunk_size()};
  gpu.apu = (attribute_of<uint64_t>(agent, kAgentMemoryProperties) & kIsApu) != 0 ||
            attribute_of<uint32_t>(agent, kAgentProfile) == kProfileFull;
  invoke("hsa_amd_agent_iterate_memory_pools", agent, &collect, &gpu.pools);
  for (const uint64_t pool : gpu.pools) {
    uint64_t size = 0;
    if (invoke("hsa_amd_memory_pool_get_info", pool, kPoolSize, &size) == kSuccess)
      gpu.capacity = std::max(gpu.capacity, size);
  }
  return gpu;
}

template <class Match>
std::optional<Gpu> find_gpu(Match match) {
  auto& driver = immortal<Driver>();
  const Lock lock(driver.mutex);
  const auto found = std::find_if(driver.gpus.begin(), driver.gpus.end(), match);
  return found != driver.gpus.end() ? std::optional(*found) : std::nullopt;
}

}  // namespace

void survey(const void* function) {
  auto& driver = immortal<Driver>();
  {
    const Lock lock(driver.mutex);
    driver.library = LoadedObject::containing(function);
    // The function may be another interposer's.
    for (const LoadedObject& object : LoadedObject::all()) {
      if (driver.library && driver.library->symbol("hsa_iterate_agents") != nullptr) break;
      driver.library = object;
    }
  }
  std::vector<uint64_t> agents;
  invoke("hsa_iterate_agents", &collect, &agents);
  std::vector<Gpu> gpus;
  for (const uint64_t agent : agents) {
    if (attribute_of<uint32_t>(agent, kAgentDevice) != kDeviceGpu) continue;
    gpus.push_back(describe(agent));
    gpus.back().index = static_cast<int32_t>(gpus.size() - 1);
  }
  const Lock lock(driver.mutex);
  driver.gpus = std::move(gpus);
}

std::optional<Gpu> gpu_with_pool(uint64_t pool) {
  return find_gpu(
      [&](const Gpu& gpu) { return std::find(gpu.pools.begin(), gpu.pools.end(), pool) != gpu.pools.end(); });
}

std::optional<Gpu> gpu_at(uint32_t pci_domain, uint32_t pci_location) {
  constexpr unsigned kFunctionBits = 3;
  return find_gpu([&](const Gpu& gpu) {
    return gpu.pci_domain == pci_domain &&
           (gpu.pci_location & 0xffff) >> kFunctionBits == pci_location >> kFunctionBits;
  });
}

std::optional<uint64_t> free_memory_of(uint64_t agent) {
  uint64_t free = 0;
  return invoke("hsa_agent_get_info", agent, kAgentMemoryAvailable, &free) == kSuccess ? std::optional(free)
                                                                                       : std::nullopt;
}

std::optional<Capacity> capacity_of(const Gpu& gpu) {
  const std::optional<uint64_t> free = free_memory_of(gpu.agent);
  if (!free) return std::nullopt;
  auto& driver = immortal<Driver>();
  const Lock lock(driver.mutex);
  return Capacity{std::min(*free, gpu.capacity), gpu.capacity, driver.physical_bytes[gpu.agent]};
}

void count_physical(uint64_t handle, const Gpu& gpu, uint64_t size) {
  auto& driver = immortal<Driver>();
  const Lock lock(driver.mutex);
  if (driver.physicals.try_emplace(handle, Driver::Physical{gpu.agent, size}).second)
    driver.physical_bytes[gpu.agent] += size;
}

void discount_physical(uint64_t handle) {
  auto& driver = immortal<Driver>();
  const Lock lock(driver.mutex);
  if (const auto known = driver.physicals.extract(handle))
    driver.physical_bytes[known.mapped().agent] -= known.mapped().size;
}

std::string status_text(int status) {
  const char* text = nullptr;
  invoke("hsa_status_string", status, &text);
  return text != nullptr ? text : "HSA status " + std::to_string(status);
}

void free_memory(void* pointer) { invoke("hsa_amd_memory_pool_free", pointer); }

bool copy(void* destination, const void* source, size_t size) {
  return invoke("hsa_memory_copy", destination, source, size) == kSuccess;
}

void add_event_handler(int (*handler)(const SystemEvent*, void*)) {
  invoke("hsa_amd_register_system_event_handler", handler, static_cast<void*>(nullptr));
}

}  // namespace hipsentry::hsa
