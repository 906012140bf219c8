// The padding is written and read through HSA, so no stream is involved and no capture can be broken.
#include "shim/policy/redzone.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "shim/hsa/driver.h"
#include "shim/interpose/fork_shield.h"

namespace hipsentry {
namespace {

constexpr char kPaint = '\xa5';

struct Redzones {
  struct Zone {
    Range range;
    bool on_host;
  };

  std::mutex mutex;
  std::map<Address, Zone> by_block;

  std::optional<Zone> take(Address block) {
    const Lock lock(mutex);
    const auto zone = by_block.extract(block);
    return zone ? std::optional(zone.mapped()) : std::nullopt;
  }
};

bool transfer(void* destination, const void* source, size_t size, bool on_host) {
  if (!on_host) return hsa::copy(destination, source, size);
  std::memcpy(destination, source, size);
  return true;
}

}  // namespace

void paint_redzone(Range block, uint64_t size, bool on_host) {
  const std::string paint(size, kPaint);
  if (!transfer(block.end().pointer(), paint.data(), size, on_host)) return;
  auto& zones = immortal<Redzones>();
  const Lock lock(zones.mutex);
  zones.by_block[block.address] = {{block.end(), size}, on_host};
}

bool has_redzone(Address block) {
  auto& zones = immortal<Redzones>();
  const Lock lock(zones.mutex);
  return zones.by_block.contains(block);
}

std::optional<Address> inspect_redzone(Address block) {
  const auto zone = immortal<Redzones>().take(block);
  if (!zone) return std::nullopt;
  std::string found(zone->range.size, kPaint);
  if (!transfer(found.data(), zone->range.address.pointer(), found.size(), zone->on_host)) return std::nullopt;
  const size_t changed = found.find_first_not_of(kPaint);
  return changed != std::string::npos ? std::optional(zone->range.address + changed) : std::nullopt;
}

void forget_redzone(Address block) { immortal<Redzones>().take(block); }

}  // namespace hipsentry
