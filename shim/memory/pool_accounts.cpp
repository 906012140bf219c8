#include "shim/memory/pool_accounts.h"

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

void PoolAccounts::note_limit(const void* pool) {
  const Lock lock(mutex_);
  limited_.insert(pool);
}

bool PoolAccounts::open(const void* pool, int32_t device, uint64_t unit) {
  const Lock lock(mutex_);
  if (limited_.contains(pool)) return false;
  accounts_.try_emplace(pool, Account{PoolUsage(unit), device});
  return true;
}

void PoolAccounts::close(const void* pool) {
  const Lock lock(mutex_);
  accounts_.erase(pool);
  limited_.erase(pool);
}

void PoolAccounts::close_all() {
  const Lock lock(mutex_);
  accounts_.clear();
}

bool PoolAccounts::change(const void* pool, const std::function<void(PoolUsage&)>& edit) {
  const Lock lock(mutex_);
  const auto found = accounts_.find(pool);
  if (found != accounts_.end()) edit(found->second.usage);
  return found != accounts_.end();
}

std::optional<PoolAccounts::Account> PoolAccounts::find(const void* pool) {
  const Lock lock(mutex_);
  const auto found = accounts_.find(pool);
  return found != accounts_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<int32_t> PoolAccounts::device_if_holding(const void* pool) {
  const std::optional<Account> account = find(pool);
  return account && account->usage.held() > 0 ? std::optional(account->device) : std::nullopt;
}

std::optional<uint64_t> PoolAccounts::shown_attribute(const void* pool, PoolAttribute attribute) {
  using enum PoolAttribute;
  const std::optional<Account> account = find(pool);
  if (!account || attribute < kReserved || attribute > kUsedPeak) return std::nullopt;
  const PoolUsage& usage = account->usage;
  const uint64_t real = gpu_.pool_attribute(pool, attribute);
  if (attribute == kReserved) return usage.reserved(real, gpu_.pool_attribute(pool, kReleaseThreshold));
  if (attribute == kReservedPeak) return usage.reserved_peak(real);
  return attribute == kUsed ? usage.used(real) : usage.used_peak(real);
}

uint64_t PoolAccounts::taken_by_hold(int32_t device) {
  std::vector<const void*> pools;
  {
    const Lock lock(mutex_);
    for (const auto& [pool, account] : accounts_) {
      if (account.device == device && account.usage.held() > 0) pools.push_back(pool);
    }
  }
  uint64_t taken = 0;
  for (const void* pool : pools) {
    const uint64_t real = gpu_.pool_attribute(pool, PoolAttribute::kReserved);
    taken += real - std::min(real, shown_attribute(pool, PoolAttribute::kReserved).value_or(real));
  }
  return taken;
}

}  // namespace hipsentry
