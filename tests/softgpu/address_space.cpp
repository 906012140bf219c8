#include "address_space.h"

#include <sys/mman.h>

#include "machine.h"

namespace softgpu {

AddressSpace& address_space() { return immortal<AddressSpace>(); }

void* AddressSpace::map_pages(size_t size, int protection) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = size >= kHugePage ? kHugePage : kPageSize;
  const size_t padded = size + alignment;
  void* mapped = mmap(nullptr, padded, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<char*>(mapped);
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % alignment;
  const size_t kept = lead + size + kPageSize;
  if (lead != 0) munmap(start, lead);
  if (kept != padded) munmap(start + kept, padded - kept);
  return start + lead;
}

void AddressSpace::unmap_pages(void* address, size_t size) { munmap(address, size + kPageSize); }

bool AddressSpace::charge(uint64_t agent, size_t size) {
  const std::lock_guard lock(mutex_);
  if (size > capacity_of(agent) - used_[agent]) return false;
  used_[agent] += size;
  return true;
}

void AddressSpace::refund(uint64_t agent, size_t size) {
  const std::lock_guard lock(mutex_);
  used_[agent] -= size;
}

size_t AddressSpace::available(uint64_t agent) {
  const std::lock_guard lock(mutex_);
  return capacity_of(agent) - used_[agent];
}

void AddressSpace::add(const Region& region) {
  const std::lock_guard lock(mutex_);
  regions_[region.address] = region;
}

std::optional<Region> AddressSpace::remove(uintptr_t address) {
  const std::lock_guard lock(mutex_);
  const auto node = regions_.extract(address);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

std::optional<Region> AddressSpace::find(uintptr_t address) {
  const std::lock_guard lock(mutex_);
  const Region* region = containing(address);
  return region != nullptr ? std::optional(*region) : std::nullopt;
}

bool AddressSpace::overlaps(uintptr_t address, size_t size) {
  const std::lock_guard lock(mutex_);
  const auto next = regions_.lower_bound(address);
  return containing(address) != nullptr || (next != regions_.end() && next->first < address + size);
}

void AddressSpace::set_access(uintptr_t address, Agents agents, bool read, bool write) {
  const std::lock_guard lock(mutex_);
  if (Region* region = containing(address)) {
    region->readers = read ? region->readers | agents : region->readers & ~agents;
    region->writers = write ? region->writers | agents : region->writers & ~agents;
  }
}

void* AddressSpace::pin(void* host, size_t size) {
  const size_t offset = reinterpret_cast<uintptr_t>(host) % kPageSize;
  size = (offset + size + kPageSize - 1) / kPageSize * kPageSize;
  auto* alias = static_cast<char*>(map_pages(size, PROT_NONE));
  add({reinterpret_cast<uintptr_t>(alias), size, kCpuAgent, kAllAgents, kAllAgents, static_cast<char*>(host) - offset});
  const std::lock_guard lock(mutex_);
  pins_.emplace(host, reinterpret_cast<uintptr_t>(alias));
  return alias + offset;
}

void AddressSpace::unpin(void* host) {
  const std::lock_guard lock(mutex_);
  const auto pin = pins_.extract(host);
  const auto region = pin ? regions_.extract(pin.mapped()) : decltype(regions_)::node_type{};
  if (region) unmap_pages(reinterpret_cast<void*>(region.key()), region.mapped().size);
}

char* AddressSpace::host_address(uintptr_t address) {
  const auto region = find(address);
  return region && region->pinned != nullptr ? region->pinned + (address - region->address)
                                             : reinterpret_cast<char*>(address);
}

std::optional<Denial> AddressSpace::check(Agents agents, uintptr_t address, size_t size, Direction direction) {
  const std::lock_guard lock(mutex_);
  for (const uintptr_t end = address + size; address < end;) {
    const Region* region = containing(address);
    if (region == nullptr || (region->readers & agents) == 0) return Denial{address, false};
    if (direction == Direction::kWrite && (region->writers & agents) == 0) return Denial{address, true};
    address = region->address + region->size;
  }
  return std::nullopt;
}

Region* AddressSpace::containing(uintptr_t address) {
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  Region& region = (--after)->second;
  return address - region.address < region.size ? &region : nullptr;
}

}  // namespace softgpu
