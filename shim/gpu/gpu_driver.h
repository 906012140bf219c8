// The layer below a runtime, which gives it memory. On ROCm that is HSA.
#pragma once

#include <optional>

#include "tracer/events/events.h"

namespace hipsentry {

/// The driver's name for a GPU. Runtimes number their devices each in its own way.
enum class GpuId : uint64_t {};

/// These calls touch neither a runtime's last error nor its streams and captures. Thread-safe.
class GpuDriver {
 public:
  /// Nothing if this version of the driver cannot say.
  virtual std::optional<Capacity> capacity_of(GpuId gpu) const = 0;
  /// Goes past the hooks.
  virtual void free_allocation(Address block) const = 0;

 protected:
  ~GpuDriver() = default;
};

}  // namespace hipsentry
