// What a report says about a process besides its findings: what was seen, how full the GPUs got, how it ended.
#pragma once

#include <algorithm>

#include "tracer/model/block_table.h"

namespace hipsentry {

struct Gauge {
  uint64_t now = 0;
  uint64_t peak = 0;
  uint64_t peak_seq = 0;

  void add(uint64_t bytes, uint64_t seq) {
    now += bytes;
    if (now <= peak) return;
    peak = now;
    peak_seq = seq;
  }
  void subtract(uint64_t bytes) { now -= std::min(now, bytes); }
  HIPSENTRY_FIELDS(now, peak, peak_seq)
};

struct Device {
  int32_t index = 0;
  DeviceFound info;
  Gauge used;
  Gauge redirected;
  HIPSENTRY_FIELDS(index, info, used, redirected)
};

struct SlowAllocation {
  Site site;
  uint64_t size = 0;
  int64_t duration = 0;
  HIPSENTRY_FIELDS(site, size, duration)
};

/// An allocation that gave null, for asking nothing or for failing.
struct NullAllocation {
  Site site;
  uint64_t size = 0;
  HIPSENTRY_FIELDS(site, size)
};

/// An allocation that ran out of memory, and that no later one has made up for.
struct Starvation {
  Site site;
  uint64_t size = 0;
  bool runtime_held = false;
  HIPSENTRY_FIELDS(site, size, runtime_held)
};

/// The GPU has stopped for good, and the calls that have failed for that reason.
struct GpuFailure {
  uint64_t key = 0;  ///< Of its finding.
  uint64_t failed_calls = 0;
  Site first_call;
  int32_t device = 0;  ///< That call's.
  Name error;
  HIPSENTRY_FIELDS(key, failed_calls, first_call, device, error)
};

struct Summary {
  Site last;
  uint64_t api_calls = 0;
  uint64_t driver_allocations = 0;
  uint64_t launches = 0;
  uint64_t opaque_launches = 0;
  uint64_t tensors = 0;
  uint64_t reuses = 0;           ///< Allocations that were given addresses of a freed block.
  uint64_t doubtful_ends = 0;    ///< Kernel arguments taken for a block's end, which as a start would be an error.
  uint64_t inherited_until = 0;  ///< Blocks allocated up to this call are a parent process's.
  uint64_t flagged_call = 0;     ///< The latest call with a finding; if it fails, that needs no second one.
  bool partial = false;          ///< The trace's start is missing, so an unknown address or handle proves nothing.
  std::vector<std::string> runtimes;
  std::vector<Device> devices;
  std::vector<PeerAccess> peers;
  std::vector<SlowAllocation> slow_allocations;
  std::vector<std::string> notices;
  std::optional<NullAllocation> null_allocation;
  std::optional<Starvation> starved;
  std::optional<GpuFailure> gpu_failure;
  std::optional<int32_t> exit_status;

  /// From then on, the model and the program no longer agree on what has been done.
  bool calls_are_failing() const { return gpu_failure && gpu_failure->failed_calls > 0; }

  Device& device(int32_t index) {
    const auto found =
        std::find_if(devices.begin(), devices.end(), [&](const Device& one) { return one.index == index; });
    return found != devices.end() ? *found : devices.emplace_back(Device{.index = index});
  }

  HIPSENTRY_LINE("state.summary", last, api_calls, driver_allocations, launches, opaque_launches, tensors,
                 inherited_until, flagged_call, partial, runtimes, devices, peers, slow_allocations, notices,
                 null_allocation, starved, exit_status, reuses, doubtful_ends, gpu_failure)
};

}  // namespace hipsentry
