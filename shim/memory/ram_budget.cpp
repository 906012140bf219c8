#include "shim/memory/ram_budget.h"

#include <fmt/format.h>

#include "shim/interpose/fork_shield.h"
#include "tracer/base/text.h"
#include "tracer/system/host_memory.h"

namespace hipsentry {

uint64_t RamBudget::total() {
  const Lock lock(mutex_);
  if (!total_)
    total_ = (options_.host_limit ? *options_.host_limit : read_host_ram(options_.system_root).spare()) / ranks_;
  return *total_;
}

uint64_t RamBudget::room() {
  const HostRam ram = read_host_ram(options_.system_root);
  const uint64_t budget = total();
  const Lock lock(mutex_);
  return std::min(budget - std::min(budget, used_), ram.total != 0 ? ram.spare() : UINT64_MAX);
}

/// Reading the kernel's files takes longer than a small allocation, so several share one reading. Between them they
/// take far less than the RAM that is kept spare.
bool RamBudget::machine_has_room(uint64_t size) {
  constexpr auto kFresh = std::chrono::milliseconds(100);
  constexpr uint64_t kLargestAllowance = 16 << 20;
  const auto now = std::chrono::steady_clock::now();
  {
    const Lock lock(mutex_);
    if (now - last_reading_ < kFresh && size <= allowance_) {
      allowance_ -= size;
      return true;
    }
  }
  const uint64_t left = room();
  const Lock lock(mutex_);
  last_reading_ = now;
  allowance_ = std::min(left - std::min(left, size), kLargestAllowance);
  return size <= left;
}

bool RamBudget::take(uint64_t size) {
  const uint64_t budget = total();
  if (!machine_has_room(size)) return false;
  const Lock lock(mutex_);
  if (used_ + size > budget) return false;
  used_ += size;
  return true;
}

void RamBudget::give_back(uint64_t size) {
  if (size == 0) return;
  const Lock lock(mutex_);
  used_ -= size;
}

std::string RamBudget::advice() {
  return fmt::format(
      "this rank's budget in system RAM is {} ({}), of which {} can still be had", size_text(total()),
      options_.host_limit ? "its share of --host-limit" : "its share of what was available; see --host-limit",
      size_text(room()));
}

}  // namespace hipsentry
