// For --oom-retry: makes the runtime let go of freed memory. A stream keeps its last command, and with it the blocks
// that the command used, until something else is put on that stream.
#pragma once

#include <mutex>

#include "shim/gpu/gpu_runtime.h"
#include "shim/record/event_log.h"

namespace hipsentry {

/// Thread-safe.
class OomRetry {
 public:
  OomRetry(std::chrono::nanoseconds patience, const GpuRuntime& gpu) : patience_(patience), gpu_(gpu) {}

  bool is_on() const { return patience_.count() > 0; }

  /// Calls `succeeds` until it returns true, the runtime holds no freed block any more, or the time is up.
  void repeat(const EventLog& log, const std::function<bool()>& succeeds);

  /// While the result lives, no retry touches a stream. Hold it to destroy one, or to begin a capture.
  std::unique_lock<std::timed_mutex> keep_out();

 private:
  bool release_last_commands(const EventLog& log);

  const std::chrono::nanoseconds patience_;
  const GpuRuntime& gpu_;
  std::timed_mutex streams_;
};

}  // namespace hipsentry
