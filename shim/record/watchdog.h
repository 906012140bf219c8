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
  ~WatchedCall() { seat_taken_->store(false, std::memory_order_release); }

 private:
  std::atomic<bool>* seat_taken_;
};

}  // namespace hipsentry
