#include "control.h"

#include <atomic>

#include "address_space.h"
#include "signals.h"

namespace {
std::atomic<bool> queues_held = false;
}

void softgpu::wait_while_held() {
  wait_until([] { return !queues_held; });
}

void softgpu_hold_queues() { queues_held = true; }
void softgpu_release_queues() { queues_held = false; }

void softgpu_drop_mapping(const void* address) {
  softgpu::address_space().set_access(reinterpret_cast<uintptr_t>(address), softgpu::kAllAgents, false, false);
}
