// How the runtime tells of a GPU's failure. Page faults, resets and ECC errors go to handlers that anyone can add. A
// queue's own errors go only to the callback that it was made with, so the shim puts its own in front of that.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shim/hooks/calls.h"
#include "shim/process/environment.h"
#include "tracer/system/host_memory.h"

namespace hipsentry {
namespace {

using MemoryFault = hsa::SystemEvent::MemoryFault;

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
  if_recording([&](Shim& shim) {
    if (event->type == hsa::SystemEvent::kMemoryFault) {
      Fault fault = fault_from(event->fault);
      fault.dispatches = shim.queues.read_all(GpuId{event->agent});
      fault.host_memory = is_readable(fault.address);
      shim.own_events.record(std::move(fault));
    }
    if (event->type != hsa::SystemEvent::kHardwareException) return;
    const bool ecc = (event->exception.cause & hsa::SystemEvent::HardwareException::kEcc) != 0;
    shim.own_events.record(Fault{.no_address = true,
                                 .cause = ecc ? FaultCause::kEccError : FaultCause::kReset,
                                 .dispatches = shim.queues.read_all(GpuId{event->agent})});
  });
  return hsa::kError;
}

void on_queue_error(int status, void* queue, void* data) {
  const FaultCause cause = status == hsa::kApertureViolation    ? FaultCause::kApertureViolation
                           : status == hsa::kException          ? FaultCause::kTrap
                           : status == hsa::kIllegalInstruction ? FaultCause::kIllegalInstruction
                                                                : FaultCause::kQueueError;
  if_recording([&](Shim& shim) {
    shim.own_events.record(Fault{.reason = shim.hsa.status_text(status),
                                 .no_address = true,
                                 .cause = cause,
                                 .dispatches = shim.queues.read_one(static_cast<const hsa::Queue*>(queue))});
  });
  const auto& listener = *static_cast<const QueueListener*>(data);
  listener.callback(status, queue, listener.data);
}

/// The callback to make the queue with. A queue without one stays so: the runtime then prints the error and aborts.
QueueListener with_shim_in_front(QueueListener listener) {
  if (listener.callback == nullptr) return listener;
  return {on_queue_error, const_cast<QueueListener*>(LayerCall::shim().hsa.keep(listener))};
}

}  // namespace

HOOK(PlainCall, hsa_init) {
  // These give each block pages of its own, with a hole on both sides. ROCr and its driver library read them now.
  static_assert(Guards::kGap == 512 * kPageSize);
  std::optional<TemporaryEnvironment> for_guards;
  if (Shim::options_before_start().guard != Guard::kOff)
    for_guards.emplace(std::vector{"HSA_DISABLE_FRAGMENT_ALLOCATOR=1", "HSA_SVM_GUARD_PAGES=512"});
  const int status = call.forward();
  if (status != hsa::kSuccess) return status;
  Shim* shim = Shim::existing() != nullptr ? Shim::existing() : Shim::recording();
  // Handlers last until the last user shuts the runtime down.
  if (shim != nullptr && shim->hsa.users++ == 0 && Shim::recording() != nullptr)
    shim->hsa.connect(call.function(), on_system_event);
  return status;
}

HOOK(LayerCall, hsa_shut_down) {
  Shim& shim = LayerCall::shim();
  if (shim.hsa.users == 1) {
    shim.memory.small_blocks.end();
    shim.queues.remove_all();
  }
  const int status = call.forward();
  if (status == hsa::kSuccess) --shim.hsa.users;
  return status;
}

HOOK(LayerCall, hsa_queue_create, GpuId agent, uint32_t size, uint32_t type, hsa::QueueCallback callback, void* data,
     uint32_t private_size, uint32_t group_size, const hsa::Queue** queue) {
  const QueueListener listener = with_shim_in_front({callback, data});
  const int status = LayerCall::shim().memory.small_blocks.with_all_of_the_memory(agent, hsa::kOutOfResources, [&] {
    return call.forward_with(agent, size, type, listener.callback, listener.data, private_size, group_size, queue);
  });
  if (status == hsa::kSuccess) LayerCall::shim().queues.add(*queue, agent);
  return status;
}

HOOK(LayerCall, hsa_queue_destroy, const hsa::Queue* queue) {
  LayerCall::shim().queues.remove(queue);
  return call.forward();
}

HOOK(LayerCall, hsa_amd_queue_create, uint64_t /*agent*/, hsa::QueueDescriptor* descriptors, uint32_t count) {
  // Another version may have another size, so nothing can be read past one.
  std::vector<QueueListener> listeners;
  while (descriptors != nullptr && listeners.size() < count &&
         descriptors[listeners.size()].version == hsa::QueueDescriptor::kVersion) {
    const hsa::QueueDescriptor& one = descriptors[listeners.size()];
    listeners.push_back({one.callback, one.callback_data});
  }
  std::vector<QueueListener> replacements(listeners.size());
  std::transform(listeners.begin(), listeners.end(), replacements.begin(), with_shim_in_front);
  const auto put = [&](const std::vector<QueueListener>& callbacks) {
    for (size_t i = 0; i < callbacks.size(); ++i) {
      descriptors[i].callback = callbacks[i].callback;
      descriptors[i].callback_data = callbacks[i].data;
    }
  };
  put(replacements);
  const int status = call.forward();
  put(listeners);
  return status;
}

}  // namespace hipsentry
