// For --guard: where a block lies in memory of its own, the gap beside that, and how many such blocks there can be.
#pragma once

#include "shim/memory/device_plans.h"

namespace hipsentry {

/// Thread-safe.
class Guards {
 public:
  /// How far an access can jump and still land in a gap.
  static constexpr uint64_t kGap = 2 << 20;

  Guards(const Options& options, const GpuRuntime& gpu, SharedPolicies& shared);

  bool is_on() const { return side_ != Guard::kOff; }

  /// The size of the memory that a block needs. Zero if the device can have no guards, or they would waste too much of
  /// it; the log is then told why.
  uint64_t memory_for(const EventLog& log, const DevicePlan& plan, uint64_t size);
  /// Whether the process can spare the mappings for one more. If not, the log is told.
  bool has_mappings_left(const EventLog& log);

  /// Takes charge of memory that has just been allocated.
  void adopt(ManagedBlock& block);
  /// Gives it back to the runtime, which waits as for the program's own free.
  int free(const ManagedBlock& block);
  /// For memory that the runtime has released by itself.
  void forget(const ManagedBlock& block);

  /// Sets the block's range in its memory, and returns how many bytes behind that are to be painted.
  uint64_t place(ManagedBlock& block, uint64_t size);
  /// Call when the program frees a block that has been placed.
  void vacate(const ManagedBlock& block) { wasted_ -= block.memory.size - block.range.size; }

 private:
  void explain_once(const EventLog& log, std::atomic<bool>& done, const std::string& reason);

  const Guard side_;
  const uint64_t redzone_;
  const uint64_t most_blocks_;
  const GpuRuntime& gpu_;
  SharedPolicies& shared_;
  std::atomic<uint64_t> blocks_ = 0;
  std::atomic<uint64_t> wasted_ = 0;  ///< By live blocks, which cannot give it back.
  std::atomic<bool> explained_device_ = false;
  std::atomic<bool> explained_memory_ = false;
  std::atomic<bool> explained_mappings_ = false;
};

}  // namespace hipsentry
