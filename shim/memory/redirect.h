// Serves an APU's device allocations from system RAM.
#pragma once

#include "shim/gpu/gpu_runtime.h"
#include "shim/memory/shared_policies.h"

namespace hipsentry {

/// Thread-safe.
class Redirector {
 public:
  Redirector(HostMemory kind, const GpuRuntime& gpu, RamBudget& ram) : kind_(kind), gpu_(gpu), ram_(ram) {}

  /// False if the budget or the runtime has no room. May leave an error in the runtime either way. The caller gives the
  /// size back to the budget when the block is freed.
  bool allocate(void** out, uint64_t size, int32_t device);

  /// Tells the user, the first time, why a redirected block could not be shared with another process.
  void explain_failed_export(const EventLog& log);

 private:
  const HostMemory kind_;
  const GpuRuntime& gpu_;
  RamBudget& ram_;
  std::atomic<bool> announced_ = false;
  std::atomic<bool> explained_export_ = false;
};

}  // namespace hipsentry
