#include "tests/simgpu/events.h"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <span>
#include <vector>

#include "tests/simgpu/machine.h"

namespace simgpu {
namespace {

/// For a signal's event, the member that newer headers call last_event_age. Zero means that the caller keeps no ages.
__u64& age_in(kfd_event_data& data) { return *reinterpret_cast<__u64*>(&data); }

}  // namespace

int Events::create(kfd_ioctl_create_event_args& args) {
  constexpr uint32_t kSignalSlots = 4096;
  const bool has_slot = args.event_type == KFD_IOC_EVENT_SIGNAL || args.event_type == KFD_IOC_EVENT_DEBUG_EVENT;
  uint32_t id = has_slot ? 1 : 2 * kSignalSlots;
  for (auto taken = events_.lower_bound(id); taken != events_.end() && taken->first == id; ++taken) ++id;
  if (has_slot && id >= kSignalSlots) return ENOSPC;
  events_[id] = std::make_shared<Event>(Event{.type = args.event_type, .resets_itself = args.auto_reset != 0});
  args.event_id = args.event_trigger_data = id;
  args.event_slot_index = has_slot ? id : 0;
  // ROCr gives a signal a mailbox, and so interrupts, only if this is not zero.
  args.event_page_offset = has_slot ? kPageSize : 0;
  return 0;
}

int Events::destroy(uint32_t id) {
  const int result = set(id);
  events_.erase(id);
  return result;
}

int Events::set(uint32_t id) {
  const auto found = events_.find(id);
  if (found == events_.end()) return EINVAL;
  Event& event = *found->second;
  event.is_set = !(event.resets_itself && event.waiters > 0);
  ++event.age;
  if (event.waiters > 0) changed_.notify_all();
  return 0;
}

int Events::reset(uint32_t id) {
  if (!events_.contains(id)) return EINVAL;
  events_[id]->is_set = false;
  return 0;
}

void Events::broadcast(uint32_t type, const kfd_event_data& news) {
  for (const auto& [id, event] : events_) {
    if (event->type != type) continue;
    event->news = news;
    set(id);
  }
}

int Events::wait(std::unique_lock<std::mutex>& lock, kfd_ioctl_wait_events_args& args) {
  struct Awaited {
    kfd_event_data& data;
    std::shared_ptr<Event> event;
    uint64_t known_age;

    bool keeps_ages() const { return event->type == KFD_IOC_EVENT_SIGNAL && age_in(data) != 0; }
    bool happened() const { return event->age != known_age; }
  };

  const std::span list(reinterpret_cast<kfd_event_data*>(args.events_ptr), args.num_events);
  if (!std::all_of(list.begin(), list.end(),
                   [&](const kfd_event_data& data) { return events_.contains(data.event_id); }))
    return EINVAL;
  std::vector<Awaited> awaited;
  for (kfd_event_data& data : list) {
    Awaited& one = awaited.emplace_back(Awaited{data, events_[data.event_id], 0});
    if (!one.event->is_set) one.known_age = one.keeps_ages() ? age_in(data) : one.event->age;
    if (one.event->resets_itself) one.event->is_set = false;
    ++one.event->waiters;
  }
  const size_t needed = args.wait_for_all != 0 ? awaited.size() : 1;
  const bool complete = changed_.wait_for(lock, std::chrono::milliseconds(args.timeout), [&] {
    return static_cast<size_t>(std::count_if(awaited.begin(), awaited.end(), std::mem_fn(&Awaited::happened))) >=
           needed;
  });
  for (Awaited& one : awaited) {
    --one.event->waiters;
    if (!complete || !one.happened()) continue;
    if (one.keeps_ages()) age_in(one.data) = one.event->age;
    // This is the largest member of the union, so it carries a reset's news too.
    if (one.event->type != KFD_IOC_EVENT_SIGNAL) one.data.memory_exception_data = one.event->news.memory_exception_data;
  }
  args.wait_result = complete ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

}  // namespace simgpu
