#include "shim/rocm/hsa_runtime.h"

#include <algorithm>
#include <cstdlib>

#include "shim/gpu/operands.h"
#include "shim/interpose/fork_shield.h"

namespace hipsentry {
namespace {

template <class T>
T attribute_of(const HsaFunctions& hsa, GpuId agent, int attribute) {
  T value{};
  return hsa.agent_info(agent, attribute, &value) == hsa::kSuccess ? value : T{};
}

/// Its room is reserved beforehand, so that nothing is thrown through the runtime.
struct HandleList {
  static constexpr size_t kMost = 1024;
  std::vector<uint64_t> handles;

  HandleList() { handles.reserve(kMost); }

  static int add(uint64_t handle, void* list) {
    std::vector<uint64_t>& handles = static_cast<HandleList*>(list)->handles;
    if (handles.size() < kMost) handles.push_back(handle);
    return hsa::kSuccess;
  }
};

/// ROCr cuts small allocations from chunks, unless this variable was set when it started.
uint64_t chunk_size() {
  const char* disabled = std::getenv("HSA_DISABLE_FRAGMENT_ALLOCATOR");
  return disabled != nullptr && std::string_view(disabled) == "1" ? 0 : 2 << 20;
}

HsaGpu describe_agent(const HsaFunctions& hsa, GpuId agent) {
  constexpr uint64_t kIsApu = 1 << 1;
  HsaGpu gpu{.id = agent,
             .name = attribute_of<std::array<char, 65>>(hsa, agent, hsa::kAgentName).data(),
             .pci_location = attribute_of<uint32_t>(hsa, agent, hsa::kAgentPciLocation),
             .pci_domain = attribute_of<uint32_t>(hsa, agent, hsa::kAgentPciDomain),
             .chunk = chunk_size()};
  gpu.apu = (attribute_of<uint64_t>(hsa, agent, hsa::kAgentMemoryProperties) & kIsApu) != 0 ||
            attribute_of<uint32_t>(hsa, agent, hsa::kAgentProfile) == hsa::kProfileFull;
  HandleList pools;
  hsa.iterate_pools(agent, HandleList::add, &pools);
  gpu.pools = pools.handles;
  for (const uint64_t pool : gpu.pools) {
    uint64_t size = 0;
    if (hsa.pool_info(pool, hsa::kPoolSize, &size) == hsa::kSuccess) gpu.capacity = std::max(gpu.capacity, size);
  }
  return gpu;
}

}  // namespace

void HsaRuntime::connect(const void* function, HsaFunctions::EventHandler handler) {
  const std::optional<LoadedObject> home = LoadedObject::containing(function);
  if (!home) return;
  const HsaFunctions hsa{home->or_first_with("hsa_iterate_agents")};
  HandleList agents;
  hsa.iterate_agents(HandleList::add, &agents);
  std::vector<HsaGpu> gpus;
  for (const uint64_t agent : agents.handles) {
    if (attribute_of<uint32_t>(hsa, GpuId{agent}, hsa::kAgentDevice) != hsa::kDeviceGpu) continue;
    gpus.push_back(describe_agent(hsa, GpuId{agent}));
    gpus.back().index = static_cast<int32_t>(gpus.size() - 1);
  }
  {
    const Lock lock(mutex_);
    functions_ = hsa;
    gpus_ = std::move(gpus);
  }
  hsa.add_event_handler(handler, nullptr);
}

std::optional<HsaFunctions> HsaRuntime::functions() const {
  const Lock lock(mutex_);
  return functions_;
}

template <class Test>
std::optional<HsaGpu> HsaRuntime::find_gpu(Test matches) const {
  const Lock lock(mutex_);
  const auto found = std::find_if(gpus_.begin(), gpus_.end(), matches);
  return found != gpus_.end() ? std::optional(*found) : std::nullopt;
}

std::optional<HsaGpu> HsaRuntime::gpu_with_pool(uint64_t pool) const {
  return find_gpu([&](const HsaGpu& gpu) { return std::count(gpu.pools.begin(), gpu.pools.end(), pool) != 0; });
}

std::optional<HsaGpu> HsaRuntime::gpu_at(uint32_t pci_domain, uint32_t pci_location) const {
  constexpr unsigned kFunctionBits = 3;
  return find_gpu([&](const HsaGpu& gpu) {
    return gpu.pci_domain == pci_domain &&
           (gpu.pci_location & 0xffff) >> kFunctionBits == pci_location >> kFunctionBits;
  });
}

std::optional<Capacity> HsaRuntime::capacity_of(GpuId gpu) const {
  const std::optional<HsaFunctions> hsa = functions();
  uint64_t free = 0;
  if (!hsa || hsa->agent_info(gpu, hsa::kAgentMemoryAvailable, &free) != hsa::kSuccess) return std::nullopt;
  const Lock lock(mutex_);
  const auto known = std::find_if(gpus_.begin(), gpus_.end(), [&](const HsaGpu& one) { return one.id == gpu; });
  if (known == gpus_.end()) return std::nullopt;
  const auto physical = physical_bytes_.find(gpu);
  return Capacity{std::min(free, known->capacity), known->capacity,
                  physical != physical_bytes_.end() ? physical->second : 0};
}

void HsaRuntime::free_allocation(Address block) const {
  if (const std::optional<HsaFunctions> hsa = functions()) hsa->free(block.pointer());
}

bool HsaRuntime::copy(void* destination, const void* source, size_t size) const {
  const std::optional<HsaFunctions> hsa = functions();
  return hsa && hsa->copy(destination, source, size) == hsa::kSuccess;
}

bool HsaRuntime::fill(Range range, uint8_t value) const {
  const std::optional<HsaFunctions> hsa = functions();
  const size_t rest = range.size % sizeof(uint32_t);
  const uint32_t word = repeated(value, 1);
  return hsa && hsa->fill(range.address.pointer(), word, range.size / sizeof word) == hsa::kSuccess &&
         (rest == 0 || copy((range.end() - rest).pointer(), &word, rest));
}

std::string HsaRuntime::status_text(int status) const {
  const char* text = nullptr;
  if (const std::optional<HsaFunctions> hsa = functions()) hsa->status_text(status, &text);
  return text != nullptr ? text : "HSA status " + std::to_string(status);
}

void HsaRuntime::count_physical(uint64_t handle, GpuId gpu, uint64_t size) {
  const Lock lock(mutex_);
  if (physicals_.try_emplace(handle, PhysicalAllocation{gpu, size}).second) physical_bytes_[gpu] += size;
}

void HsaRuntime::discount_physical(uint64_t handle) {
  const Lock lock(mutex_);
  if (const auto known = physicals_.extract(handle)) physical_bytes_[known.mapped().gpu] -= known.mapped().size;
}

const QueueListener* HsaRuntime::keep(QueueListener listener) {
  const Lock lock(mutex_);
  return &*listeners_.insert(listener).first;
}

}  // namespace hipsentry
