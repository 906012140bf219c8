// How the runtime tells of a GPU's failure. Page faults, resets and ECC errors go to handlers that anyone can add. A
// queue's own errors go only to the callback that it was made with, so the shim puts its own in front of that.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "shim/hsa/hook.h"
#include "shim/policy/small_block_hold.h"

namespace hipsentry {
namespace {

using MemoryFault = hsa::SystemEvent::MemoryFault;

std::atomic<int> hsa_users = 0;

std::string fault_reasons(uint32_t mask) {
  auto reasons = names("page not present", "write to a read-only page", "execution of a no-execute page",
                       "host access only", "DRAM ECC failure", "the address is imprecise", "SRAM ECC failure");
  if ((mask & MemoryFault::kNotPresent) != 0) reasons[1] = "the access was a write";
  std::vector<std::string_view> given;
  for (size_t bit = 0; bit < reasons.size(); ++bit) {
    if ((mask >> bit & 1) != 0) given.push_back(reasons[bit]);
  }
  return fmt::format("{}", fmt::join(given, "; "));
}

Fault fault_from(const MemoryFault& event) {
  Fault fault{{event.address}, fault_reasons(event.reasons), (event.reasons & MemoryFault::kWrite) != 0};
  if ((event.reasons & MemoryFault::kHang) != 0) fault.cause = FaultCause::kReset;
  if ((event.reasons & MemoryFault::kEcc) != 0) fault.cause = FaultCause::kEccError;
  fault.no_address = fault.cause.has_value() && event.address == 0;
  return fault;
}

/// Runs on a thread of the runtime's. Answering with an error leaves the event to the runtime, as if unseen.
int on_system_event(const hsa::SystemEvent* event, void* /*data*/) {
  if (event->type == hsa::SystemEvent::kMemoryFault) record_alone({}, fault_from(event->fault), false);
  if (event->type == hsa::SystemEvent::kHardwareException) {
    const bool ecc = (event->exception.cause & hsa::SystemEvent::HardwareException::kEcc) != 0;
    record_alone({}, Fault{.no_address = true, .cause = ecc ? FaultCause::kEccError : FaultCause::kReset}, false);
  }
  return hsa::kError;
}

struct QueueOwner {
  hsa::QueueCallback callback;
  void* data;

  bool operator<(const QueueOwner& other) const { return std::memcmp(this, &other, sizeof other) < 0; }
};

void on_queue_error(int status, void* queue, void* data) {
  const FaultCause cause = status == hsa::kApertureViolation    ? FaultCause::kApertureViolation
                           : status == hsa::kException          ? FaultCause::kTrap
                           : status == hsa::kIllegalInstruction ? FaultCause::kIllegalInstruction
                                                                : FaultCause::kQueueError;
  record_alone({}, Fault{.reason = hsa::status_text(status), .no_address = true, .cause = cause}, false);
  const auto& owner = *static_cast<const QueueOwner*>(data);
  owner.callback(status, queue, owner.data);
}

/// The callback to make the queue with. A queue without one stays so: the runtime then prints the error and aborts.
QueueOwner with_shim_in_front(QueueOwner owner) {
  /// Never erased, since a callback may still run while its queue is destroyed. A device's queues share one.
  struct Owners {
    std::mutex mutex;
    std::set<QueueOwner> all;
  };
  if (owner.callback == nullptr) return owner;
  auto& owners = immortal<Owners>();
  const Lock lock(owners.mutex);
  return {on_queue_error, const_cast<QueueOwner*>(&*owners.all.insert(owner).first)};
}

}  // namespace

HSA_HOOK(hsa_init, ()) {
  const int status = call.forward();
  // Handlers last until the last user shuts the runtime down.
  if (status == hsa::kSuccess && hsa_users++ == 0 && Recorder::attach() != nullptr) {
    hsa::survey(call.function());
    hsa::add_event_handler(on_system_event);
  }
  return status;
}

HSA_HOOK(hsa_shut_down, ()) {
  if (hsa_users == 1) end_small_block_hold();
  const int status = call.forward();
  if (status == hsa::kSuccess) --hsa_users;
  return status;
}

HSA_HOOK(hsa_queue_create, (uint64_t agent, uint32_t size, uint32_t type, hsa::QueueCallback callback, void* data,
                            uint32_t private_size, uint32_t group_size, void* queue)) {
  const QueueOwner owner = with_shim_in_front({callback, data});
  return with_all_of_the_memory(agent, [&] {
    return call.forward_with(agent, size, type, owner.callback, owner.data, private_size, group_size, queue);
  });
}

HSA_HOOK(hsa_amd_queue_create, (uint64_t /*agent*/, hsa::QueueDescriptor* descriptors, uint32_t count)) {
  // Another version may have another size, so nothing can be read past one.
  std::vector<QueueOwner> owners;
  while (descriptors != nullptr && owners.size() < count &&
         descriptors[owners.size()].version == hsa::QueueDescriptor::kVersion) {
    const hsa::QueueDescriptor& one = descriptors[owners.size()];
    owners.push_back({one.callback, one.callback_data});
  }
  std::vector<QueueOwner> replacements(owners.size());
  std::transform(owners.begin(), owners.end(), replacements.begin(), with_shim_in_front);
  const auto put = [&](const std::vector<QueueOwner>& callbacks) {
    for (size_t i = 0; i < callbacks.size(); ++i) {
      descriptors[i].callback = callbacks[i].callback;
      descriptors[i].callback_data = callbacks[i].data;
    }
  };
  put(replacements);
  const int status = call.forward();
  put(owners);
  return status;
}

}  // namespace hipsentry
