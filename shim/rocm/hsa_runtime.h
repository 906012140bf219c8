// The loaded HSA runtime, which is below HIP. Calling it touches neither HIP's last error nor its streams and captures.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "shim/gpu/gpu_driver.h"
#include "shim/gpu/runtime_function.h"
#include "shim/rocm/hsa_abi.h"

namespace hipsentry {

/// The HSA functions that the shim calls for itself. Tests check their parameters against real headers.
struct HsaFunctions {
  using Visitor = int (*)(uint64_t handle, void* data);
  using EventHandler = int (*)(const hsa::SystemEvent* event, void* data);

  LoadedObject library;
  RuntimeFunction<Visitor, void*> iterate_agents{library, "hsa_iterate_agents"};
  RuntimeFunction<GpuId, int, void*> agent_info{library, "hsa_agent_get_info"};
  RuntimeFunction<GpuId, Visitor, void*> iterate_pools{library, "hsa_amd_agent_iterate_memory_pools"};
  RuntimeFunction<uint64_t, int, void*> pool_info{library, "hsa_amd_memory_pool_get_info"};
  RuntimeFunction<void*> free{library, "hsa_amd_memory_pool_free"};
  RuntimeFunction<void*, const void*, size_t> copy{library, "hsa_memory_copy"};
  RuntimeFunction<void*, uint32_t, size_t> fill{library, "hsa_amd_memory_fill"};
  RuntimeFunction<int, const char**> status_text{library, "hsa_status_string"};
  RuntimeFunction<EventHandler, void*> add_event_handler{library, "hsa_amd_register_system_event_handler"};

  /// These two may be null.
  using QueueIndex = uint64_t (*)(const hsa::Queue* queue);
  QueueIndex read_index = reinterpret_cast<QueueIndex>(library.symbol("hsa_queue_load_read_index_relaxed"));
  QueueIndex write_index = reinterpret_cast<QueueIndex>(library.symbol("hsa_queue_load_write_index_relaxed"));
};

struct HsaGpu {
  GpuId id{};  ///< Its agent.
  int32_t index = 0;
  std::string name;
  uint32_t pci_location = 0;
  uint32_t pci_domain = 0;
  uint64_t capacity = 0;
  bool apu = false;
  uint64_t chunk = 0;  ///< As in DeviceFound.
  std::vector<uint64_t> pools;
};

/// Who is to be told of a queue's errors.
struct QueueListener {
  hsa::QueueCallback callback;
  void* data;

  bool operator<(const QueueListener& other) const { return std::memcmp(this, &other, sizeof other) < 0; }
};

/// Thread-safe. Until `connect`, it knows no GPU and its calls fail.
class HsaRuntime final : public GpuDriver {
 public:
  /// How many calls of hsa_init have had no hsa_shut_down yet.
  std::atomic<int> users = 0;

  /// Asks the HSA library that holds `function` about its GPUs, and has it tell `handler` of their failures. Call when
  /// the library has just started.
  void connect(const void* function, HsaFunctions::EventHandler handler);

  std::optional<HsaFunctions> functions() const;
  std::optional<HsaGpu> gpu_with_pool(uint64_t pool) const;
  std::optional<HsaGpu> gpu_at(uint32_t pci_domain, uint32_t pci_location) const;

  std::optional<Capacity> capacity_of(GpuId gpu) const override;
  void free_allocation(Address block) const override;
  /// Copies between host and device memory, and waits for the copy alone.
  bool copy(void* destination, const void* source, size_t size) const;
  bool fill(Range range, uint8_t value) const;
  /// The runtime's own words for a status.
  std::string status_text(int status) const;

  /// These keep Capacity::physical. A handle is a physical allocation for virtual memory.
  void count_physical(uint64_t handle, GpuId gpu, uint64_t size);
  void discount_physical(uint64_t handle);

  /// A copy that stays for good, since a callback may still run while its queue is destroyed. Equal ones share it.
  const QueueListener* keep(QueueListener listener);

 private:
  struct PhysicalAllocation {
    GpuId gpu;
    uint64_t size;
  };

  template <class Test>
  std::optional<HsaGpu> find_gpu(Test matches) const;

  mutable std::mutex mutex_;
  std::optional<HsaFunctions> functions_;
  std::vector<HsaGpu> gpus_;
  std::map<uint64_t, PhysicalAllocation> physicals_;  ///< By handle.
  std::map<GpuId, uint64_t> physical_bytes_;
  std::set<QueueListener> listeners_;
};

}  // namespace hipsentry
