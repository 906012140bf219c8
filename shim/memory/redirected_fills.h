// Fills of redirected blocks.
//
// On host memory the runtime waits for the stream and then fills with the CPU, even in hipMemsetAsync; and it fills
// rows as if there were no gaps between them. So an asynchronous fill becomes copies from device memory that holds
// the value, and a fill of rows is made a row at a time.
#pragma once

#include <map>
#include <mutex>

#include "shim/gpu/gpu_runtime.h"
#include "shim/gpu/operands.h"
#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class RedirectedFills {
 public:
  explicit RedirectedFills(const GpuRuntime& gpu) : gpu_(gpu) {}

  /// Carries out a fill of this box of a redirected block. Nothing if the runtime's own way will have to do.
  std::optional<int> fill(const EventLog& log, const Fill& fill, PitchedMemory memory, Extent extent);

  /// Frees the memory that holds the values. Call before the device is reset.
  void release_values(int32_t device);

 private:
  const void* block_of_value(int32_t device, uint32_t value);
  int fill_by_copies(const Fill& fill, const void* source) const;
  int fill_by_rows(const Fill& fill, PitchedMemory memory, Extent extent) const;

  const GpuRuntime& gpu_;
  std::mutex mutex_;
  /// By device and value. Null while a thread is making the block, and for good if that failed.
  std::map<std::pair<int32_t, uint32_t>, void*> values_;
};

}  // namespace hipsentry
