// The GPUs' page tables: which addresses each agent may read and write, and how full each agent is.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace softgpu {

/// A set of agents, one bit each.
using Agents = uint64_t;
constexpr Agents kAllAgents = ~Agents{0};
constexpr Agents only(uint64_t agent) { return Agents{1} << agent; }

enum class Direction : uint8_t { kRead, kWrite };

struct Region {
  uintptr_t address = 0;
  size_t size = 0;
  uint64_t owner = 0;
  Agents readers = 0;
  Agents writers = 0;
  char* pinned = nullptr;  ///< The host memory that the region stands for, if it has none of its own.
};

struct Denial {
  uintptr_t address = 0;
  bool read_only = false;
};

/// Thread-safe.
class AddressSpace {
 public:
  /// Maps fresh host pages with an unmapped page behind them, as the driver's allocator does.
  static void* map_pages(size_t size, int protection);
  static void unmap_pages(void* address, size_t size);

  bool charge(uint64_t agent, size_t size);
  void refund(uint64_t agent, size_t size);
  size_t available(uint64_t agent);

  void add(const Region& region);
  std::optional<Region> remove(uintptr_t address);
  std::optional<Region> find(uintptr_t address);
  bool overlaps(uintptr_t address, size_t size);
  void set_access(uintptr_t address, Agents agents, bool read, bool write);

  /// Gives the program's own memory a second address, by which GPUs reach it.
  void* pin(void* host, size_t size);
  void unpin(void* host);
  /// Where the host finds the byte that GPUs have at the address.
  char* host_address(uintptr_t address);

  /// The first address of the range that none of `agents` may use.
  std::optional<Denial> check(Agents agents, uintptr_t address, size_t size, Direction direction);

 private:
  Region* containing(uintptr_t address);

  std::mutex mutex_;
  std::map<uintptr_t, Region> regions_;
  std::multimap<void*, uintptr_t> pins_;
  std::map<uint64_t, size_t> used_;
};

AddressSpace& address_space();

}  // namespace softgpu
