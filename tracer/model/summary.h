// What a report says about a process besides its findings: what was seen, how full the GPUs got, how it ended.
#pragma once

#include <algorithm>

#include "tracer/model/block.h"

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
  HIPSENTRY_FIELDS(("now", now), ("peak", peak), ("peak_seq", peak_seq))
};

struct Device {
  int32_t index = 0;
  DeviceFound info;
  Gauge used;
  Gauge redirected;
  HIPSENTRY_FIELDS(("index", index), ("info", info), ("used", used), ("redirected", redirected))
};

struct SlowAllocation {
  Site site;
  uint64_t size = 0;
  int64_t duration = 0;
  HIPSENTRY_FIELDS(("site", site), ("size", size), ("duration", duration))
};

/// An allocation that gave null, for asking nothing or for failing.
struct NullAllocation {
  Site site;
  uint64_t size = 0;
  HIPSENTRY_FIELDS(("site", site), ("size", size))
};

/// An allocation that ran out of memory, and that no later one has made up for.
struct UnmetRequest {
  Site site;
  uint64_t size = 0;
  bool runtime_held = false;
  HIPSENTRY_FIELDS(("site", site), ("size", size), ("runtime_held", runtime_held))
};

/// The GPU has stopped for good, and the calls that have failed for that reason.
struct GpuFailure {
  uint64_t key = 0;  ///< Of its finding.
  uint64_t failed_calls = 0;
  Site first_call;
  int32_t device = 0;  ///< That call's.
  Name error;
  HIPSENTRY_FIELDS(("key", key), ("failed_calls", failed_calls), ("first_call", first_call), ("device", device),
                   ("error", error))
};

struct Crash {
  Site site;
  Signal signal;
  HIPSENTRY_FIELDS(("site", site), ("signal", signal))
};

/// A call that the runtime turned down, though all that it named was in order.
struct RefusedCall {
  Site site;
  Name error;
  HIPSENTRY_FIELDS(("site", site), ("error", error))
};

struct Summary {
  Site last;
  uint64_t last_work = 0;    ///< The latest fill, copy, kernel or graph launch.
  uint64_t last_kernel = 0;  ///< The latest of the last two kinds, which may write any memory.
  uint64_t api_calls = 0;
  uint64_t driver_allocations = 0;
  uint64_t launches = 0;
  uint64_t opaque_launches = 0;
  uint64_t tensors = 0;
  uint64_t blocks = 0;  ///< The program's device, pool and managed ones.
  uint64_t guarded_blocks = 0;
  uint64_t guarded_tensors = 0;
  uint64_t reuses = 0;              ///< Allocations that were given addresses of a freed block.
  uint64_t doubtful_ends = 0;       ///< Kernel arguments taken for a block's end, which as a start would be an error.
  uint64_t long_searches = 0;       ///< Accesses that were compared with only the latest of another stream's.
  uint64_t inherited_until = 0;     ///< Blocks allocated up to this call are a parent process's.
  uint64_t flagged_call = 0;        ///< The latest call with a finding; if it fails, that needs no second one.
  uint64_t freed_after_export = 0;  ///< The bytes of blocks that another process may still have open.
  bool partial = false;             ///< The trace's start is missing, so an unknown address or handle proves nothing.
  bool from_log = false;            ///< It has no events or waits, so it shows no races.
  Mode mode;
  std::vector<std::string> runtimes;
  std::vector<Fact> facts;
  std::vector<Name> functions;  ///< Those that have been called, apart from launches and fills.
  std::vector<Device> devices;
  std::vector<PeerAccess> peers;
  std::vector<SlowAllocation> slow_allocations;
  std::vector<std::string> notices;
  std::optional<NullAllocation> null_allocation;
  std::optional<UnmetRequest> unmet_request;
  std::optional<GpuFailure> gpu_failure;
  std::optional<RefusedCall> refused_call;
  std::optional<Site> released_live_block;  ///< When the runtime first did, inside the free of another.
  std::optional<Crash> crash;               ///< The latest.
  std::optional<int32_t> exit_status;

  /// From then on, the model and the program no longer agree on what has been done.
  bool calls_are_failing() const { return gpu_failure && gpu_failure->failed_calls > 0; }

  void note_function(Name name) {
    constexpr size_t kMostFunctions = 256;
    if (std::find(functions.begin(), functions.end(), name) == functions.end() && functions.size() < kMostFunctions)
      functions.push_back(name);
  }

  Device& device(int32_t index) {
    const auto found =
        std::find_if(devices.begin(), devices.end(), [&](const Device& one) { return one.index == index; });
    return found != devices.end() ? *found : devices.emplace_back(Device{.index = index});
  }

  HIPSENTRY_LINE("state.summary", ("last", last), ("api_calls", api_calls), ("driver_allocations", driver_allocations),
                 ("launches", launches), ("opaque_launches", opaque_launches), ("tensors", tensors),
                 ("inherited_until", inherited_until), ("flagged_call", flagged_call), ("partial", partial),
                 ("runtimes", runtimes), ("devices", devices), ("peers", peers), ("slow_allocations", slow_allocations),
                 ("notices", notices), ("null_allocation", null_allocation), ("starved", unmet_request),
                 ("exit_status", exit_status), ("reuses", reuses), ("doubtful_ends", doubtful_ends),
                 ("gpu_failure", gpu_failure), ("last_work", last_work), ("last_kernel", last_kernel),
                 ("long_searches", long_searches), ("from_log", from_log), ("blocks", blocks),
                 ("guarded_blocks", guarded_blocks), ("guarded_tensors", guarded_tensors), ("mode", mode),
                 ("refused_call", refused_call), ("crash", crash), ("facts", facts), ("functions", functions),
                 ("freed_after_export", freed_after_export), ("released_live_block", released_live_block))
};

}  // namespace hipsentry
