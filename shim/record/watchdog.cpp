#include "shim/record/watchdog.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

Watchdog::Slot& Watchdog::take_slot(const Origin& origin) {
  const CallLock lock;
  const auto free = std::find_if(slots_.begin(), slots_.end(),
                                 [](const Slot& slot) { return !slot.taken.load(std::memory_order_acquire); });
  Slot& slot = free != slots_.end() ? *free : slots_.emplace_front();
  slot.origin = origin;
  slot.since.reset();
  slot.reported = false;
  slot.taken.store(true, std::memory_order_relaxed);
  return slot;
}

std::vector<std::pair<Origin, Hang>> Watchdog::overdue_calls(std::chrono::nanoseconds timeout) {
  std::vector<std::pair<Origin, Hang>> overdue;
  const Clock::time_point now = Clock::now();
  const CallLock lock;
  for (Slot& slot : slots_) {
    if (!slot.since) slot.since = now;
    if (!slot.taken || slot.reported || now - *slot.since < timeout) continue;
    slot.reported = true;
    overdue.emplace_back(slot.origin, Hang{(now - *slot.since).count()});
  }
  return overdue;
}

void Watchdog::start_child() {
  const CallLock lock;
  for (Slot& slot : slots_) slot.taken = false;
}

}  // namespace hipsentry
