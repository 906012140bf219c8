#include "shim/policy/device_plan.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "shim/policy/redirect.h"
#include "shim/policy/small_block_hold.h"
#include "tracer/system/gpu_topology.h"
#include "tracer/system/host_memory.h"

namespace hipsentry {
namespace {

struct DeviceFacts {
  std::string name;
  std::string architecture;
  uint64_t total = 0;
  bool integrated = false;
  std::optional<hsa::Gpu> gpu;
  std::optional<GpuNode> node;

  /// Who says that this is an APU, or "". Before ROCm 6.2 `integrated` is always 0, so only a yes counts.
  std::string_view apu_witness() const {
    if (integrated) return "HIP";
    if (gpu && gpu->apu) return "the HSA runtime";
    return node && node->is_apu() ? "the kernel driver" : "";
  }
};

std::optional<DeviceFacts> ask_about(const HipRuntime& runtime, int32_t device) {
  const bool modern = runtime.is_version_6_or_later();
  const hip::PropertyLayout layout = modern ? hip::kProperties6 : hip::kProperties5;
  std::vector<char> properties(hip::kRoomForProperties);
  if (runtime.invoke(modern ? "hipGetDevicePropertiesR0600" : "hipGetDeviceProperties", properties.data(), device) !=
      Call::kSuccess) {
    return std::nullopt;
  }
  const auto attribute = [&](int which) {
    int value = 0;
    runtime.invoke("hipDeviceGetAttribute", &value, which, device);
    return static_cast<uint32_t>(value);
  };
  DeviceFacts facts{.name = properties.data(),
                    .architecture = &properties[layout.architecture],
                    .integrated = attribute(hip::kAttributeIntegrated) == 1};
  std::memcpy(&facts.total, &properties[layout.total_memory], sizeof facts.total);
  const uint32_t location = attribute(hip::kAttributePciBus) << 8 | attribute(hip::kAttributePciDevice) << 3;
  // ROCm 5.2 has no attribute for the domain, and asking for it would leave an error.
  const uint32_t domain = modern ? attribute(hip::kAttributePciDomain) : 0;
  facts.gpu = hsa::gpu_at(domain, location);
  for (const GpuNode& node : read_gpu_nodes(Call::options().system_root)) {
    if (node.domain == domain && (node.location & 0xfff8) == location) facts.node = node;
  }
  // The runtime's name for the architecture can be overridden; the kernel's cannot.
  if (facts.node && facts.node->target != 0) facts.architecture = facts.node->architecture();
  return facts;
}

DeviceFound decide(const DeviceFacts& facts) {
  const Options& options = Call::options();
  DeviceFound found{.name = fmt::format("{} ({})", facts.name, facts.architecture),
                    .capacity = facts.total,
                    .apu = !facts.apu_witness().empty(),
                    .chunk = facts.gpu ? facts.gpu->chunk : 0};
  if (options.redirect != Redirect::kAuto) {
    found.redirect = options.redirect == Redirect::kAlways;
    found.reason = fmt::format("--redirect {}", name_of(options.redirect));
  } else if (!found.apu) {
    found.reason = "not an APU";
  } else if (has_one_memory_pool(facts.architecture)) {
    found.reason = "an MI300A, whose device memory is all of its memory already";
  } else if (access((options.system_root + "/dev/dxg").c_str(), F_OK) == 0) {
    found.reason = "under WSL, Windows manages the GPU's memory";
  } else {
    found.redirect = true;
    found.reason = fmt::format("an APU, according to {}", facts.apu_witness());
  }
  return found;
}

struct Plans {
  std::mutex mutex;
  std::map<std::pair<const Runtime*, int32_t>, DevicePlan> known;
};

Plans& plans() { return immortal<Plans>(); }

uint64_t combined(const DevicePlan& plan, uint64_t device, uint64_t host) {
  const uint64_t usable = device - std::min(device, plan.reserve());
  return plan.backed_by_ram ? std::max(usable, host) : usable + host;
}

}  // namespace

std::optional<Capacity> DevicePlan::capacity() const {
  std::optional<Capacity> known = gpu != nullptr ? hsa::capacity_of(*gpu) : std::nullopt;
  if (known) known->free = std::min(known->free + taken_by_small_block_hold(gpu->agent), known->total);
  return known;
}

uint64_t DevicePlan::reserve() const {
  return std::min(std::clamp<uint64_t>(total / 16, 64 << 20, 512 << 20), total / 2);
}

DevicePlan plan_for(HipCall& call, int32_t device) {
  const std::pair<const Runtime*, int32_t> key{&call.runtime(), device};
  {
    const Lock lock(plans().mutex);
    if (const auto known = plans().known.find(key); known != plans().known.end()) return known->second;
  }
  const auto facts = ask_about(call.runtime(), device);
  if (!facts) return {};
  DeviceFound found = decide(*facts);
  DevicePlan plan{
      .redirect = found.redirect, .host_first = Call::options().redirect == Redirect::kAlways, .total = facts->total};
  if (facts->gpu) plan.gpu = new hsa::Gpu(*facts->gpu);
  if (plan.redirect) {
    // From Linux 6.10 a small carve-out is replaced by GTT, whose default size is half of RAM.
    plan.backed_by_ram = found.apu && facts->total >= read_host_ram(Call::options().system_root).total / 5 * 2;
    plan.shown_total = combined(plan, facts->total, host_budget());
  }
  call.record_for_device(device, std::move(found));
  const Lock lock(plans().mutex);
  return plans().known.try_emplace(key, plan).first->second;
}

bool device_has_room(const HipCall& call, const DevicePlan& plan, uint64_t size) {
  size_t free = 0;
  size_t total = 0;
  if (call.runtime().invoke("hipMemGetInfo", &free, &total) != Call::kSuccess) return true;
  if (const auto capacity = plan.capacity()) free = std::min<size_t>(free, capacity->free);
  return size <= free && free - size >= plan.reserve();
}

uint64_t shown_free(const DevicePlan& plan, uint64_t device_free) {
  return std::min(combined(plan, device_free, host_room()), plan.shown_total);
}

}  // namespace hipsentry
