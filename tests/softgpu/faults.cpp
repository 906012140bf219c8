#include "faults.h"

#include <hsa/hsa_ext_amd.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "machine.h"
#include "signals.h"

namespace softgpu {
namespace {

struct FaultHandlers {
  std::mutex mutex;
  std::vector<std::pair<hsa_amd_system_event_callback_t, void*>> list;
  std::atomic<bool> delivered = false;
};

/// Every handler is called. Unless one of them claims the fault, the process prints one line and aborts.
void deliver(uint64_t agent, Denial denial) {
  hsa_amd_event_t event{};
  event.event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT;
  event.memory_fault.agent = {agent};
  event.memory_fault.virtual_address = denial.address / kPageSize * kPageSize;
  event.memory_fault.fault_reason_mask =
      denial.read_only ? HSA_AMD_MEMORY_FAULT_READ_ONLY : HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT;

  auto& handlers = immortal<FaultHandlers>();
  const std::lock_guard lock(handlers.mutex);
  bool claimed = false;
  for (const auto& [handler, data] : handlers.list) claimed |= handler(&event, data) == HSA_STATUS_SUCCESS;
  if (claimed) return;
  std::fprintf(stderr,
               "Memory access fault by GPU node-%" PRIu64 " (Agent handle: 0x%" PRIx64 ") on address %p. Reason: %s.\n",
               agent - kCpuAgent, agent, reinterpret_cast<void*>(event.memory_fault.virtual_address),
               denial.read_only ? "Write access to a read-only page" : "Page not present or supervisor privilege");
  std::abort();
}

char* checked(const Accessor& accessor, uintptr_t address, size_t size, Direction direction) {
  const auto denial = address_space().check(accessor.rights, address, size, direction);
  if (!denial) return address_space().host_address(address);
  if (!immortal<FaultHandlers>().delivered.exchange(true)) {
    post_event([agent = accessor.agent, denial] { deliver(agent, *denial); });
  }
  for (;;) pause();
}

}  // namespace

const char* Accessor::read(uintptr_t address, size_t size) const {
  return checked(*this, address, size, Direction::kRead);
}

char* Accessor::write(uintptr_t address, size_t size) const { return checked(*this, address, size, Direction::kWrite); }

void Accessor::copy(uintptr_t destination, uintptr_t source, size_t size) const {
  const char* from = read(source, size);
  std::memmove(write(destination, size), from, size);
}

}  // namespace softgpu

extern "C" hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t callback, void* data) {
  auto& handlers = softgpu::immortal<softgpu::FaultHandlers>();
  const std::lock_guard lock(handlers.mutex);
  handlers.list.emplace_back(callback, data);
  return HSA_STATUS_SUCCESS;
}
