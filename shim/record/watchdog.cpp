#include "shim/record/watchdog.h"

#include <thread>

namespace hipsentry {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// The watchdog notes the time, which spares every call a reading of the clock.
constexpr SteadyClock::time_point kUnseen{};
constexpr SteadyClock::time_point kReported = SteadyClock::time_point::max();

/// Guarded by the CallLock, except that a call leaves without it.
struct Seat {
  std::atomic<bool> taken = false;
  Origin origin;
  SteadyClock::time_point since = kUnseen;
  Seat* next = nullptr;
};

/// There are as many as there have ever been calls at once.
Seat first_seat;

[[gnu::cold, gnu::noinline]] Seat& find_free_seat() {
  Seat* seat = &first_seat;
  for (; seat->taken.load(std::memory_order_acquire); seat = seat->next) {
    if (seat->next == nullptr) seat->next = new Seat;
  }
  return *seat;
}

void report_hangs(Recorder& recorder) {
  std::vector<std::pair<Origin, Hang>> overdue;
  const auto now = SteadyClock::now();
  {
    const CallLock lock;
    for (Seat* seat = &first_seat; seat != nullptr; seat = seat->next) {
      if (seat->since == kUnseen) seat->since = now;
      if (!seat->taken || seat->since == kReported || now - seat->since < recorder.options().hang_timeout) continue;
      overdue.emplace_back(seat->origin, Hang{(now - std::exchange(seat->since, kReported)).count()});
    }
  }
  for (auto& [origin, hang] : overdue) recorder.record(origin, hang);
}

/// Ends once the program has, so as to keep no process alive.
template <class Task>
void repeat(std::chrono::nanoseconds interval, Task task) {
  constexpr std::chrono::nanoseconds kLongestSleep = std::chrono::seconds(1);
  while (Recorder::attached() != nullptr) {
    for (auto left = std::max<std::chrono::nanoseconds>(interval, std::chrono::milliseconds(1)); left.count() > 0;
         left -= kLongestSleep) {
      std::this_thread::sleep_for(std::min(left, kLongestSleep));
      if (only_helpers_are_left()) return;
    }
    task();
  }
}

}  // namespace

void start_watchdog(Recorder& recorder) {
  const Options& options = recorder.options();
  if (options.hang_timeout.count() > 0) {
    {
      const CallLock lock;
      // A forked child has none of its parent's threads.
      for (Seat* seat = &first_seat; seat != nullptr; seat = seat->next) seat->taken = false;
    }
    const auto interval = std::min<std::chrono::nanoseconds>(options.hang_timeout / 8, std::chrono::seconds(1));
    start_helper_thread([interval, &recorder] { repeat(interval, [&] { report_hangs(recorder); }); });
  }
  if (options.sync_interval.count() > 0) {
    start_kept_helper_thread([&recorder] {
      leave_programs_descriptors();
      repeat(recorder.options().sync_interval, [&] { recorder.sync_to_disk(); });
    });
  }
}

[[gnu::hot]] WatchedCall::WatchedCall(const Origin& origin) {
  const CallLock lock;
  Seat& seat = first_seat.taken.load(std::memory_order_acquire) ? find_free_seat() : first_seat;
  seat.origin = origin;
  seat.since = kUnseen;
  seat.taken.store(true, std::memory_order_relaxed);
  seat_taken_ = &seat.taken;
}

}  // namespace hipsentry
