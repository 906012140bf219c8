// The driver's events, by which a GPU wakes the runtime's threads: for a signal, a page fault or a reset.
#pragma once

#include <linux/kfd_ioctl.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

namespace simgpu {

/// Call with the driver's lock held. The results are 0 or an errno.
class Events {
 public:
  int create(kfd_ioctl_create_event_args& args);
  int destroy(uint32_t id);
  int set(uint32_t id);
  int reset(uint32_t id);
  /// Gives the lock up while it waits.
  int wait(std::unique_lock<std::mutex>& lock, kfd_ioctl_wait_events_args& args);

  /// Sets each event of the type, and tells its waiters what happened.
  void broadcast(uint32_t type, const kfd_event_data& news);

 private:
  struct Event {
    uint32_t type = 0;
    bool resets_itself = false;
    bool is_set = false;
    uint64_t age = 1;  ///< One more each time that it is set.
    int waiters = 0;
    kfd_event_data news{};
  };

  std::map<uint32_t, std::shared_ptr<Event>> events_;
  std::condition_variable changed_;
};

}  // namespace simgpu
