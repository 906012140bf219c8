#include "shim/policy/redirect.h"

#include <fmt/format.h>

#include <chrono>

#include "shim/policy/sizes_by_address.h"
#include "shim/record/identity.h"
#include "shim/record/messages.h"
#include "tracer/system/host_memory.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

struct Redirection {
  std::mutex mutex;
  std::optional<uint64_t> budget;
  SizesByAddress blocks;
  uint64_t used = 0;
  std::chrono::steady_clock::time_point ram_read;
  uint64_t allowance = 0;  ///< What may still be taken on the strength of that reading.
};

Redirection& redirection() { return immortal<Redirection>(); }
std::atomic<bool> redirection_started = false;

HostRam host_ram() { return read_host_ram(Call::options().system_root); }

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

uint64_t host_budget() {
  const Lock lock(redirection().mutex);
  auto& budget = redirection().budget;
  if (!budget)
    budget = (Call::options().host_limit ? *Call::options().host_limit : host_ram().spare()) / local_rank_count();
  return *budget;
}

uint64_t host_room() {
  const HostRam ram = host_ram();
  const uint64_t budget = host_budget();
  const Lock lock(redirection().mutex);
  return std::min(budget - std::min(budget, redirection().used), ram.total != 0 ? ram.spare() : UINT64_MAX);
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
  return lies_in_any(redirection().blocks, range);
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

}  // namespace hipsentry
