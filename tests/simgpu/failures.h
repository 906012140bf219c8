// What can go wrong on a GPU besides a page fault. Work throws these, and the engine reports them as the driver does.
#pragma once

#include <cstdint>

namespace simgpu {

/// Stops one queue. The values are the driver's exception codes.
enum class QueueError : uint8_t { kTrap = 2, kIllegalInstruction = 4, kApertureViolation = 6 };

/// These stop the whole GPU.
enum class GpuFailure : uint8_t { kResetAfterHang, kResetAfterEccError, kEccError };

}  // namespace simgpu
