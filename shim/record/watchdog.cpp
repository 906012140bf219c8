#include "shim/record/watchdog.h"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "shim/record/messages.h"

namespace hipsentry {
namespace {

/// Exact to a few milliseconds, and cheaper to read than the precise clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

struct BlockedCall {
  Origin origin;
  std::chrono::nanoseconds since;
};

/// Guarded by the CallLock. There is at most one for each thread.
std::vector<BlockedCall>& blocked_calls() { return immortal<std::vector<BlockedCall>>(); }

void report_hangs(Recorder& recorder) {
  std::vector<BlockedCall> overdue;
  const auto now = coarse_time();
  {
    const CallLock lock;
    std::erase_if(blocked_calls(), [&](const BlockedCall& call) {
      if (now - call.since < recorder.options().hang_timeout) return false;
      overdue.push_back(call);
      return true;
    });
  }
  for (BlockedCall& call : overdue) recorder.record(call.origin, Hang{(now - call.since).count()});
}

/// The thread starts with every signal blocked, so that it takes none of the program's.
template <class Task>
void repeat(std::chrono::nanoseconds interval, Task task) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    std::thread([=] {
      pthread_setname_np(pthread_self(), "hipsentry");
      try {
        while (Recorder::attached() != nullptr) {
          std::this_thread::sleep_for(std::max<std::chrono::nanoseconds>(interval, std::chrono::milliseconds(1)));
          task();
        }
      } catch (const std::bad_alloc&) {
        Recorder::give_up();
      }
    }).detach();
  } catch (const std::system_error& problem) {
    warn(std::string("cannot start a helper thread: ") + problem.what());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void start_watchdog(Recorder& recorder) {
  const Options& options = recorder.options();
  if (options.hang_timeout.count() > 0) {
    {
      const CallLock lock;
      blocked_calls().clear();  // A forked child has none of its parent's threads.
    }
    repeat(std::min<std::chrono::nanoseconds>(options.hang_timeout / 8, std::chrono::seconds(1)),
           [&recorder] { report_hangs(recorder); });
  }
  if (options.sync_interval.count() > 0) repeat(options.sync_interval, [&recorder] { recorder.sync_to_disk(); });
}

[[gnu::hot]] WatchedCall::WatchedCall(const Origin& origin) : tid_(origin.caller.tid) {
  const auto now = coarse_time();
  const CallLock lock;
  blocked_calls().push_back({origin, now});
}

[[gnu::hot]] WatchedCall::~WatchedCall() {
  const CallLock lock;
  std::erase_if(blocked_calls(), [&](const BlockedCall& call) { return call.origin.caller.tid == tid_; });
}

}  // namespace hipsentry
