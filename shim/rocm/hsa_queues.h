// The hardware queues, which are read when the GPU fails to see where they had got to. A launch costs nothing here.
#pragma once

#include "shim/record/known_addresses.h"
#include "shim/rocm/hsa_runtime.h"
#include "shim/rocm/kernel_registry.h"

namespace hipsentry {

/// Thread-safe.
class HsaQueues {
 public:
  HsaQueues(const HsaRuntime& hsa, const KernelRegistry& kernels, const KnownAddresses& known_addresses)
      : hsa_(hsa), kernels_(kernels), known_addresses_(known_addresses) {}

  void add(const hsa::Queue* queue, GpuId gpu);
  /// Call before the queue is destroyed.
  void remove(const hsa::Queue* queue);
  void remove_all();
  /// `object` is what a packet has for the kernel.
  void name_kernel(uint64_t object, std::string_view symbol);

  /// The program's kernel at the place where each queue has stopped, and its last one before that.
  std::vector<Dispatch> read_all(GpuId gpu) const;
  std::vector<Dispatch> read_one(const hsa::Queue* queue) const;

 private:
  void read(const hsa::Queue& queue, std::vector<Dispatch>& dispatches) const;
  std::optional<Dispatch> decode(const hsa::Packet& packet) const;

  const HsaRuntime& hsa_;
  const KernelRegistry& kernels_;
  const KnownAddresses& known_addresses_;
  mutable std::mutex mutex_;
  std::map<const hsa::Queue*, GpuId> queues_;
  std::unordered_map<uint64_t, size_t> names_;  ///< Their hashes, by object.
};

}  // namespace hipsentry
