// The status codes that HIP and the CUDA driver have in common. Tests check them against real headers.
#pragma once

#include <algorithm>
#include <array>

#include "tracer/events/events.h"

namespace hipsentry {

constexpr int kSuccess = 0;
constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidDevicePointer = 17;
constexpr int kNotReady = 600;
constexpr int kLaunchFailure = 719;
constexpr int kNotSupported = 801;
constexpr int kCaptureUnsupported = 900;
constexpr int kCaptureInvalidated = 901;
constexpr int kCaptureWrongThread = 908;

/// The errors for work that failed on the GPU: ECC, NVLink, an illegal address, a time-out, an assert, the stack, an
/// illegal instruction, alignment, the address space and the program counter.
inline constexpr std::array kStickyErrors = {214, 220, 700, 702, 710, 714, 715, 716, 717, 718};

/// `name` is the runtime's own for the status, or null.
inline Error error_named(int status, const char* name) {
  Cause cause = Cause::kOther;
  if (status == kInvalidValue || status == kInvalidDevicePointer) cause = Cause::kInvalidValue;
  if (status == kOutOfMemory) cause = Cause::kOutOfMemory;
  if (status >= kCaptureUnsupported && status <= kCaptureWrongThread) cause = Cause::kBreaksCapture;
  if (status == kCaptureInvalidated) cause = Cause::kCaptureBroken;
  if (status == kLaunchFailure || std::count(kStickyErrors.begin(), kStickyErrors.end(), status) != 0)
    cause = Cause::kGpuFailed;
  return {status, Name(name != nullptr ? name : "an error"), cause};
}

}  // namespace hipsentry
