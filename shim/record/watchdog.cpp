#include "shim/record/watchdog.h"

#include <thread>

#include "shim/record/messages.h"

namespace hipsentry {
namespace {

using SteadyClock = std::chrono::steady_clock;

struct BlockedCall {
  Origin origin;
  SteadyClock::time_point since;  ///< When the watchdog first saw it, which spares every call a reading of the clock.
};

/// Guarded by the CallLock. There is at most one for each thread.
std::vector<BlockedCall>& blocked_calls() { return immortal<std::vector<BlockedCall>>(); }

void report_hangs(Recorder& recorder) {
  std::vector<BlockedCall> overdue;
  const auto now = SteadyClock::now();
  {
    const CallLock lock;
    for (BlockedCall& call : blocked_calls()) {
      if (call.since == SteadyClock::time_point{}) call.since = now;
    }
    std::erase_if(blocked_calls(), [&](const BlockedCall& call) {
      if (now - call.since < recorder.options().hang_timeout) return false;
      overdue.push_back(call);
      return true;
    });
  }
  for (BlockedCall& call : overdue) recorder.record(call.origin, Hang{(now - call.since).count()});
}

template <class Task>
void repeat(std::chrono::nanoseconds interval, bool opens_files, Task task) {
  const auto problem = start_helper_thread([=] {
    if (opens_files) leave_programs_descriptors();
    while (Recorder::attached() != nullptr) {
      std::this_thread::sleep_for(std::max<std::chrono::nanoseconds>(interval, std::chrono::milliseconds(1)));
      task();
    }
  });
  if (problem) warn("cannot start a helper thread: " + *problem);
}

}  // namespace

void start_watchdog(Recorder& recorder) {
  const Options& options = recorder.options();
  if (options.hang_timeout.count() > 0) {
    {
      const CallLock lock;
      blocked_calls().clear();  // A forked child has none of its parent's threads.
    }
    repeat(std::min<std::chrono::nanoseconds>(options.hang_timeout / 8, std::chrono::seconds(1)), false,
           [&recorder] { report_hangs(recorder); });
  }
  if (options.sync_interval.count() > 0) repeat(options.sync_interval, true, [&recorder] { recorder.sync_to_disk(); });
}

[[gnu::hot]] WatchedCall::WatchedCall(const Origin& origin) : tid_(origin.caller.tid) {
  const CallLock lock;
  blocked_calls().push_back({origin});
}

[[gnu::hot]] WatchedCall::~WatchedCall() {
  const CallLock lock;
  std::vector<BlockedCall>& calls = blocked_calls();
  for (BlockedCall& call : calls) {
    if (call.origin.caller.tid != tid_) continue;
    call = calls.back();
    calls.pop_back();
    break;
  }
}

}  // namespace hipsentry
