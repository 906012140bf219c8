// The threads for --hang-timeout and --sync-interval.
#pragma once

#include <chrono>

#include "shim/record/recorder.h"

namespace hipsentry {

/// Starts the threads that the options ask for, which by default is none.
void start_watchdog(Recorder& recorder);

/// While it lives, the watchdog knows that this thread is inside a call.
class WatchedCall {
 public:
  explicit WatchedCall(const Origin& origin);
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall();

 private:
  uint32_t tid_;
};

}  // namespace hipsentry
