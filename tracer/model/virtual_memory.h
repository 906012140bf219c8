// Address reservations, physical allocations, and what each mapping allows. The mappings' ranges and history
// are blocks, in Model::mappings.
#pragma once

#include <map>
#include <unordered_map>

#include "tracer/events/events.h"

namespace hipsentry {

struct Reservation {
  Range range;
  Site site;
  uint64_t released = 0;  ///< Bytes of physical memory that were mapped here and then given up.
  HIPSENTRY_LINE("state.reservation", ("range", range), ("site", site), ("released", released))
};

/// Lives until its last reference is released and its last mapping is gone.
struct Physical {
  uint64_t id = 0;  ///< The call that made it. Handles are reused.
  Handle handle{};
  uint64_t size = 0;
  int32_t device = 0;
  uint32_t references = 0;
  uint32_t mappings = 0;
  Site create;
  Site release;
  Address last_mapped;
  HIPSENTRY_LINE("state.physical", ("id", id), ("handle", handle), ("size", size), ("device", device),
                 ("references", references), ("mappings", mappings), ("create", create), ("release", release),
                 ("last_mapped", last_mapped))
};

struct Mapping {
  Address address;
  uint64_t physical = 0;
  uint64_t readers = 0;  ///< A bit for each device.
  uint64_t writers = 0;
  Site access;

  static uint64_t bit(int32_t device) { return uint64_t{1} << (static_cast<uint32_t>(device) % 64); }
  HIPSENTRY_LINE("state.mapping", ("address", address), ("physical", physical), ("readers", readers),
                 ("writers", writers), ("access", access))
};

class VirtualMemory {
 public:
  Reservation* reservation_at(Address address) {
    const auto after = reservations.upper_bound(address);
    if (after == reservations.begin() || !std::prev(after)->second.range.contains(address)) return nullptr;
    return &std::prev(after)->second;
  }

  /// Also finds one that is gone, for as long as it is remembered and its handle has not been reused.
  Physical* physical(Handle handle) {
    const auto id = ids_.find(handle);
    return id == ids_.end() ? nullptr : physical(id->second);
  }

  Physical* physical(uint64_t id) {
    if (const auto found = physicals_.find(id); found != physicals_.end()) return &found->second;
    const auto found = gone_.find(id);
    return found != gone_.end() ? &found->second : nullptr;
  }

  void add(const Physical& physical) {
    uint64_t& id = ids_[physical.handle];
    id = std::max(id, physical.id);
    (physical.references + physical.mappings > 0 ? physicals_ : gone_)[physical.id] = physical;
  }

  /// Call when neither a reference nor a mapping is left.
  void retire(uint64_t id) {
    constexpr size_t kRemembered = 128;
    if (gone_.size() >= kRemembered) {
      const auto oldest = gone_.extract(gone_.begin());
      const auto handle = ids_.find(oldest.mapped().handle);
      if (handle != ids_.end() && handle->second == oldest.key()) ids_.erase(handle);
    }
    gone_.insert(physicals_.extract(id));
  }

  const std::map<uint64_t, Physical>& physicals() const { return physicals_; }

  template <class Sink>
  void save(Sink& sink) const {
    for (const auto& [address, reservation] : reservations) sink(reservation);
    for (const auto& [id, physical] : gone_) sink(physical);
    for (const auto& [id, physical] : physicals_) sink(physical);
    for (const auto& [address, mapping] : mappings) sink(mapping);
  }

  std::map<Address, Reservation> reservations;
  std::map<Address, Mapping> mappings;

 private:
  std::map<uint64_t, Physical> physicals_;
  std::map<uint64_t, Physical> gone_;
  std::unordered_map<Handle, uint64_t> ids_;
};

}  // namespace hipsentry
