#include "signals.h"

#include <hsa/hsa_ext_amd.h>

#include <array>
#include <atomic>
#include <list>
#include <mutex>

#include "machine.h"

namespace softgpu {
namespace {

/// Laid out as amd_signal_t, which the runtime looks into.
struct alignas(64) Signal {
  int64_t kind = 1;
  std::atomic<int64_t> value;
  std::array<char, 48> unused{};
};

std::atomic<int64_t>& value_of(hsa_signal_t signal) { return reinterpret_cast<Signal*>(signal.handle)->value; }

class EventThread {
 public:
  struct Task {
    std::function<bool()> due;
    std::function<bool()> run;  ///< Returns true to be run again when next due.
  };

  EventThread() {
    std::thread([this] {
      for (;;) wait_until([this] { return run_one(); });
    }).detach();
  }

  void add(Task task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }

 private:
  bool run_one() {
    std::unique_lock lock(mutex_);
    const auto found = std::find_if(tasks_.begin(), tasks_.end(), [](const Task& task) { return task.due(); });
    if (found == tasks_.end()) return false;
    Task task = std::move(*found);
    tasks_.erase(found);
    lock.unlock();
    if (task.run()) add(std::move(task));
    return true;
  }

  std::mutex mutex_;
  std::list<Task> tasks_;
};

}  // namespace

bool satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition, hsa_signal_value_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
      return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
      return value < operand;
    default:
      return value >= operand;
  }
}

void await(hsa_signal_t signal) {
  if (signal.handle != 0) wait_until([&] { return value_of(signal) == 0; });
}

void complete(hsa_signal_t signal) {
  if (signal.handle != 0) --value_of(signal);
}

void post_event(std::function<void()> task) {
  immortal<EventThread>().add({[] { return true; },
                               [task = std::move(task)] {
                                 task();
                                 return false;
                               }});
}

}  // namespace softgpu

using namespace softgpu;

extern "C" {

hsa_status_t hsa_signal_create(hsa_signal_value_t initial_value, uint32_t /*num_consumers*/,
                               const hsa_agent_t* /*consumers*/, hsa_signal_t* signal) {
  signal->handle = reinterpret_cast<uint64_t>(new Signal{.value = initial_value});
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                                   const hsa_agent_t* consumers, uint64_t /*attributes*/, hsa_signal_t* signal) {
  return hsa_signal_create(initial_value, num_consumers, consumers, signal);
}

// A queue or a handler may still be looking at the signal, so its memory stays.
hsa_status_t hsa_signal_destroy(hsa_signal_t /*signal*/) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t** value_ptr) {
  *value_ptr = reinterpret_cast<hsa_signal_value_t*>(&value_of(signal));
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return value_of(signal); }
hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) { return value_of(signal); }
void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { value_of(signal) = value; }
void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) { value_of(signal) = value; }
void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { value_of(signal) = value; }
void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { value_of(signal) += value; }
void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) { value_of(signal) -= value; }

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t compare_value, uint64_t timeout_hint,
                                             hsa_wait_state_t /*wait_state_hint*/) {
  const uint64_t start = now_ns();
  wait_until([&] { return satisfies(value_of(signal), condition, compare_value) || now_ns() - start >= timeout_hint; });
  return value_of(signal);
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t cond, hsa_signal_value_t value,
                                          hsa_amd_signal_handler handler, void* arg) {
  immortal<EventThread>().add(
      {[=] { return satisfies(value_of(signal), cond, value); }, [=] { return handler(value_of(signal), arg); }});
  return HSA_STATUS_SUCCESS;
}

}  // extern "C"
