#include "shim/memory/device_plans.h"

#include <fmt/format.h>
#include <unistd.h>

#include "shim/interpose/fork_shield.h"
#include "tracer/system/gpu_topology.h"
#include "tracer/system/host_memory.h"

namespace hipsentry {

uint64_t DevicePlan::reserve() const {
  return std::min(std::clamp<uint64_t>(total / 16, 64 << 20, 512 << 20), total / 2);
}

uint64_t DevicePlan::combined(uint64_t device, uint64_t host) const {
  const uint64_t usable = device - std::min(device, reserve());
  return backed_by_ram ? std::max(usable, host) : usable + host;
}

DeviceFound DevicePlans::decide(const DeviceFacts& facts) const {
  DeviceFound found{
      .name = facts.architecture.empty() ? facts.name : fmt::format("{} ({})", facts.name, facts.architecture),
      .capacity = facts.total,
      .apu = !facts.apu_according_to.empty(),
      .chunk = facts.chunk};
  if (!facts.never_redirected.empty()) {
    found.reason = facts.never_redirected;
  } else if (options_.redirect != Redirect::kAuto) {
    found.redirect = options_.redirect == Redirect::kAlways;
    found.reason = fmt::format("--redirect {}", name_of(options_.redirect));
  } else if (!found.apu) {
    found.reason = "not an APU";
  } else if (has_one_memory_pool(facts.architecture)) {
    found.reason = "an MI300A, whose device memory is all of its memory already";
  } else if (access((options_.system_root + "/dev/dxg").c_str(), F_OK) == 0) {
    found.reason = "under WSL, Windows manages the GPU's memory";
  } else {
    found.redirect = true;
    found.reason = "an APU, according to " + facts.apu_according_to;
  }
  return found;
}

DevicePlan DevicePlans::of(const EventLog& log, int32_t device) {
  {
    const Lock lock(mutex_);
    if (const auto known = plans_.find(device); known != plans_.end()) return known->second;
  }
  const std::optional<DeviceFacts> facts = gpu_.describe_device(device);
  if (!facts) return {};
  DeviceFound found = decide(*facts);
  DevicePlan plan{.redirect = found.redirect,
                  .host_first = options_.redirect == Redirect::kAlways,
                  .total = facts->total,
                  .gpu = facts->gpu,
                  .guard_unit = facts->guard_unit};
  if (plan.redirect) {
    // From Linux 6.10 a small carve-out is replaced by GTT, whose default size is half of RAM.
    plan.backed_by_ram = found.apu && facts->total >= read_host_ram(options_.system_root).total / 5 * 2;
    plan.shown_total = plan.combined(facts->total, shared_.ram.total());
  }
  log.record_for_device(device, std::move(found));
  if (!facts->runtime_version.empty()) log.record(Facts{{{"rocm", facts->runtime_version}}});
  const Lock lock(mutex_);
  return plans_.try_emplace(device, plan).first->second;
}

bool DevicePlans::has_room(const DevicePlan& plan, uint64_t size) const {
  std::optional<uint64_t> free = gpu_.free_memory();
  if (!free) return true;
  if (const std::optional<Capacity> known = capacity(plan)) free = std::min(*free, known->free);
  return size <= *free && *free - size >= plan.reserve();
}

}  // namespace hipsentry
