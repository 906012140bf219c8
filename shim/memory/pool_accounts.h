// Hides the held blocks from the program's questions about its stream-ordered pools.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "shim/gpu/gpu_runtime.h"
#include "shim/memory/pool_usage.h"

namespace hipsentry {

/// Thread-safe. A pool that it does not know is passed over.
class PoolAccounts {
 public:
  explicit PoolAccounts(const GpuRuntime& gpu) : gpu_(gpu) {}

  /// A pool with a size limit must not have its blocks held.
  void note_limit(const void* pool);

  /// Starts the pool's account, if it has none. `unit` is what it reserves at a time. False if it has a limit.
  bool open(const void* pool, int32_t device, uint64_t unit);
  void close(const void* pool);
  void close_all();

  /// False if the pool has no account.
  bool change(const void* pool, const std::function<void(PoolUsage&)>& edit);

  /// The pool's device, if any of its blocks are held.
  std::optional<int32_t> device_if_holding(const void* pool);

  // These ask the runtime, so call them before forwarding.

  /// Nothing if the runtime's own answer is right.
  std::optional<uint64_t> shown_attribute(const void* pool, PoolAttribute attribute);
  /// The device's memory that would be free if no block were held. No pool may be destroyed meanwhile.
  uint64_t taken_by_hold(int32_t device);

 private:
  struct Account {
    PoolUsage usage;
    int32_t device;
  };

  std::optional<Account> find(const void* pool);

  const GpuRuntime& gpu_;
  std::mutex mutex_;
  std::map<const void*, Account> accounts_;
  std::set<const void*> limited_;
};

}  // namespace hipsentry
