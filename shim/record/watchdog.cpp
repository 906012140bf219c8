#include "shim/record/watchdog.h"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "shim/record/messages.h"

namespace hipsentry {
namespace {

using SteadyClock = std::chrono::steady_clock;

struct BlockedCalls {
  struct Entry {
    Origin origin;
    SteadyClock::time_point since;
  };

  std::mutex mutex;
  std::unordered_map<uint32_t, Entry> by_thread;
};

void report_hangs(Recorder& recorder) {
  std::vector<BlockedCalls::Entry> overdue;
  const auto now = SteadyClock::now();
  {
    auto& calls = immortal<BlockedCalls>();
    const Lock lock(calls.mutex);
    std::erase_if(calls.by_thread, [&](const auto& entry) {
      if (now - entry.second.since < recorder.options().hang_timeout) return false;
      overdue.push_back(entry.second);
      return true;
    });
  }
  for (BlockedCalls::Entry& call : overdue) recorder.record(call.origin, Hang{(now - call.since).count()});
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
    auto& calls = immortal<BlockedCalls>();
    {
      const Lock lock(calls.mutex);
      calls.by_thread.clear();  // A forked child has none of its parent's threads.
    }
    repeat(std::min<std::chrono::nanoseconds>(options.hang_timeout / 8, std::chrono::seconds(1)),
           [&recorder] { report_hangs(recorder); });
  }
  if (options.sync_interval.count() > 0) repeat(options.sync_interval, [&recorder] { recorder.sync_to_disk(); });
}

WatchedCall::WatchedCall(const Origin& origin) : tid_(origin.caller.tid) {
  auto& calls = immortal<BlockedCalls>();
  const Lock lock(calls.mutex);
  calls.by_thread[tid_] = {origin, SteadyClock::now()};
}

WatchedCall::~WatchedCall() {
  auto& calls = immortal<BlockedCalls>();
  const Lock lock(calls.mutex);
  calls.by_thread.erase(tid_);
}

}  // namespace hipsentry
