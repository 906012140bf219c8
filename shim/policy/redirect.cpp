#include "shim/policy/redirect.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <map>

#include "shim/record/identity.h"
#include "shim/record/messages.h"
#include "tracer/system/gpu_topology.h"
#include "tracer/system/host_memory.h"
#include "tracer/text.h"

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
                    .apu = !facts.apu_witness().empty()};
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

struct Redirection {
  std::mutex mutex;
  std::map<std::pair<const Runtime*, int32_t>, DevicePlan> plans;
  std::optional<uint64_t> budget;
  std::map<Address, uint64_t> blocks;
  uint64_t used = 0;
  std::chrono::steady_clock::time_point ram_read;
  uint64_t allowance = 0;  ///< What may still be taken on the strength of that reading.
};

Redirection& redirection() { return immortal<Redirection>(); }
std::atomic<bool> redirection_started = false;

HostRam host_ram() { return read_host_ram(Call::options().system_root); }

/// This rank's equal share of the machine's, fixed at the first use so that the device's size stays the same.
uint64_t host_budget() {
  const Lock lock(redirection().mutex);
  auto& budget = redirection().budget;
  if (!budget)
    budget = (Call::options().host_limit ? *Call::options().host_limit : host_ram().spare()) / local_rank_count();
  return *budget;
}

/// Other processes may have taken RAM since the budget was fixed.
uint64_t host_room() {
  const HostRam ram = host_ram();
  const uint64_t budget = host_budget();
  const Lock lock(redirection().mutex);
  return std::min(budget - std::min(budget, redirection().used), ram.total != 0 ? ram.spare() : UINT64_MAX);
}

/// Reading the kernel's files takes longer than a small allocation, so several share one reading. Between them they
/// take far less than the RAM that is kept spare.
bool host_has_room(uint64_t size) {
  constexpr auto kFresh = std::chrono::milliseconds(100);
  constexpr uint64_t kLargestAllowance = 16 << 20;
  Redirection& state = redirection();
  const auto now = std::chrono::steady_clock::now();
  {
    const Lock lock(state.mutex);
    if (now - state.ram_read < kFresh && size <= state.allowance) {
      state.allowance -= size;
      return true;
    }
  }
  const uint64_t room = host_room();
  const Lock lock(state.mutex);
  state.ram_read = now;
  state.allowance = std::min(room - std::min(room, size), kLargestAllowance);
  return size <= room;
}

uint64_t combined(const DevicePlan& plan, uint64_t device, uint64_t host) {
  const uint64_t usable = device - std::min(device, plan.reserve());
  return plan.backed_by_ram ? std::max(usable, host) : usable + host;
}

bool allocate_host_memory(const HipCall& call, void** out, size_t size) {
  const HostMemory kind = Call::options().host_memory;
  // Without HMM, the runtime limits a managed block to the device's size. A larger one gets coherent memory.
  if (kind == HostMemory::kManaged &&
      call.runtime().invoke("hipMallocManaged", out, size, hip::kAttachGlobal) == Call::kSuccess) {
    call.runtime().invoke("hipMemAdvise", *out, size, hip::kAdviseCoarseGrain, call.device());  // Only a hint.
    return true;
  }
  const unsigned flags = kind == HostMemory::kNoncoherent ? hip::kHostNonCoherent : hip::kHostCoherent;
  return call.runtime().invoke("hipHostMalloc", out, size, flags) == Call::kSuccess;
}

}  // namespace

uint64_t DevicePlan::reserve() const {
  return std::min(std::clamp<uint64_t>(total / 16, 64 << 20, 512 << 20), total / 2);
}

DevicePlan plan_for(HipCall& call, int32_t device) {
  const std::pair<const Runtime*, int32_t> key{&call.runtime(), device};
  {
    const Lock lock(redirection().mutex);
    if (const auto known = redirection().plans.find(key); known != redirection().plans.end()) return known->second;
  }
  const auto facts = ask_about(call.runtime(), device);
  if (!facts) return {};
  DeviceFound found = decide(*facts);
  DevicePlan plan{
      .redirect = found.redirect, .host_first = Call::options().redirect == Redirect::kAlways, .total = facts->total};
  if (facts->gpu) plan.gpu = new hsa::Gpu(*facts->gpu);
  if (plan.redirect) {
    // From Linux 6.10 a small carve-out is replaced by GTT, whose default size is half of RAM.
    plan.backed_by_ram = found.apu && facts->total >= host_ram().total / 5 * 2;
    plan.shown_total = combined(plan, facts->total, host_budget());
  }
  call.record_for_device(device, std::move(found));
  const Lock lock(redirection().mutex);
  return redirection().plans.try_emplace(key, plan).first->second;
}

bool device_has_room(const HipCall& call, const DevicePlan& plan, uint64_t size) {
  size_t free = 0;
  size_t total = 0;
  if (call.runtime().invoke("hipMemGetInfo", &free, &total) != Call::kSuccess) return true;
  if (const auto capacity = plan.capacity()) free = std::min<size_t>(free, capacity->free);
  return size <= free && free - size >= plan.reserve();
}

bool allocate_redirected(HipCall& call, void** out, uint64_t size) {
  const uint64_t budget = host_budget();
  if (!host_has_room(size)) return false;
  {
    // Booked first, so that two threads cannot both take the last of it.
    const Lock lock(redirection().mutex);
    if (redirection().used + size > budget) return false;
    redirection().used += size;
  }
  const bool allocated = allocate_host_memory(call, out, size) && *out != nullptr;
  {
    const Lock lock(redirection().mutex);
    if (allocated) redirection().blocks[Address::of(*out)] = size;
    if (!allocated) redirection().used -= size;
  }
  if (allocated && !redirection_started.exchange(true)) {
    inform(fmt::format("device {} now takes up to {} from system RAM, as {} memory (--redirect never turns this off)",
                       call.device(), size_text(budget), name_of(Call::options().host_memory)));
  }
  return allocated;
}

std::string budget_advice() {
  return fmt::format(
      "this rank's budget in system RAM is {} ({}), of which {} can still be had", size_text(host_budget()),
      Call::options().host_limit ? "its share of --host-limit" : "its share of what was available; see --host-limit",
      size_text(host_room()));
}

bool is_redirected(Range range) {
  if (!redirection_started) return false;
  const Lock lock(redirection().mutex);
  const auto after = redirection().blocks.upper_bound(range.address);
  return after != redirection().blocks.begin() && range.end() <= std::prev(after)->first + std::prev(after)->second;
}

Range unbook_redirected(const void* pointer) {
  if (!redirection_started) return {};
  const Lock lock(redirection().mutex);
  const auto block = redirection().blocks.extract(Address::of(pointer));
  if (!block) return {};
  redirection().used -= block.mapped();
  return {block.key(), block.mapped()};
}

void book_redirected(Range block) {
  if (block.size == 0) return;
  const Lock lock(redirection().mutex);
  redirection().blocks[block.address] = block.size;
  redirection().used += block.size;
}

uint64_t shown_free(const DevicePlan& plan, uint64_t device_free) {
  return std::min(combined(plan, device_free, host_room()), plan.shown_total);
}

}  // namespace hipsentry
