// The virtual memory calls and vmm-misuse. A call is checked before it is forwarded, since the runtime accepts or
// crashes on many mistakes, and takes effect when it has succeeded.
#include "tracer/checks/facts.h"

namespace hipsentry {
namespace {

using Mistake = VmmMisuse::Mistake;

/// Returns the finding if it is new, for the caller to add stacks to.
Finding* misuse(const Context& context, const VmmMisuse& problem, std::optional<Address> address = {}) {
  Finding* finding = context.raise(Kind::kVmmMisuse);
  if (finding == nullptr) return nullptr;
  finding->address = address;
  context.describe(*finding, {problem});
  return finding;
}

template <class LiveOrFreed>
void misuse_of_mapping(const Context& context, const VmmMisuse& problem, Address address, const LiveOrFreed& mapping) {
  if (Finding* finding = context.raise(Kind::kVmmMisuse)) {
    point_at(*finding, address, mapping);
    context.describe(*finding, {problem});
  }
}

/// The physical allocation, if the program still holds a reference to it.
Physical* check_handle(const Context& context, Handle handle) {
  Physical* physical = context.model.vmm.physical(handle);
  if (physical == nullptr) {
    if (!context.model.summary.partial) misuse(context, {Mistake::kUnknownHandle, handle});
    return nullptr;
  }
  if (physical->references > 0) return physical;
  if (Finding* finding = misuse(context, {Mistake::kReleasedHandle, handle})) {
    finding->free = physical->release.stack;
    finding->alloc = physical->create.stack;
  }
  return nullptr;
}

void report_not_mapped(const Context& context, Address address) {
  if (context.model.summary.partial) return;
  if (const FreedBlock* unmapped = context.model.mappings.freed_at(address)) {
    misuse_of_mapping(context, {.mistake = Mistake::kNothingMapped, .age = age_of(*unmapped, context)}, address,
                      *unmapped);
  } else {
    misuse(context, {Mistake::kNothingMapped}, address);
  }
}

/// The range must be a gap-free run of mappings that starts where one starts.
bool check_run(const Context& context, Range range, bool whole_mappings) {
  for (Address next = range.address; next < range.end();) {
    const Block* mapping = context.model.mappings.live_at(next);
    if (mapping == nullptr) {
      report_not_mapped(context, next);
      return false;
    }
    if (mapping->range.address != next || (whole_mappings && mapping->range.end() > range.end())) {
      const Address cut = mapping->range.address != next ? next : range.end();
      misuse_of_mapping(context, {Mistake::kPartOfMapping}, cut, *mapping);
      return false;
    }
    next = mapping->range.end();
  }
  return true;
}

void retire_if_unused(Model& model, const Physical& physical) {
  if (physical.references + physical.mappings > 0) return;
  model.summary.device(physical.device).used.subtract(physical.size);
  if (Reservation* reservation = model.vmm.reservation_at(physical.last_mapped)) {
    reservation->released = std::min(reservation->released + physical.size, reservation->range.size);
  }
  model.vmm.retire(physical.id);
}

/// An expandable segment grows by mappings beside its own. A tensor that starts in the old part may reach into these.
bool extends_segment(Model& model, Range range) {
  const auto is_segment = [&](Address beside) {
    const Block* mapping = model.mappings.live_at(beside);
    return mapping != nullptr && mapping->has_tensors &&
           model.vmm.reservation_at(beside) == model.vmm.reservation_at(range.address);
  };
  return is_segment(range.address - 1) || is_segment(range.end());
}

void finish_map(const Context& context, const OpenCall& call) {
  Model& model = context.model;
  // HIP returns success even when the driver has refused these.
  if (call.range.end() == call.range.address || model.mappings.first_live_in(call.range) != nullptr) return;
  Physical* physical = model.vmm.physical(static_cast<uint64_t>(call.handle));
  if (physical != nullptr) {
    ++physical->mappings;
    physical->last_mapped = call.range.address;
  }
  if (Reservation* reservation = model.vmm.reservation_at(call.range.address)) {
    reservation->released -= std::min(reservation->released, call.range.size);
  }
  const bool has_tensors = extends_segment(model, call.range);
  if (!has_tensors) model.memory.note_allocation(call.range.size);
  model.mappings.add({.range = call.range,
                      .device = static_cast<int16_t>(physical != nullptr ? physical->device : call.caller.device),
                      .runtime = static_cast<uint8_t>(call.caller.runtime),
                      .kind = MemoryKind::kMapping,
                      .has_tensors = has_tensors,
                      .alloc = call.site});
  model.vmm.mappings[call.range.address] = {.address = call.range.address,
                                            .physical = static_cast<uint64_t>(call.handle)};
}

void finish_unmap(const Context& context, const OpenCall& call) {
  Model& model = context.model;
  model.mappings.each_live_in(call.range, [&](const Block& mapping) {
    const auto rights = model.vmm.mappings.extract(mapping.range.address);
    Physical* physical = rights ? model.vmm.physical(rights.mapped().physical) : nullptr;
    model.note_end_of(mapping);
    model.tensors.forget(mapping.range);
    model.mappings.retire(mapping, call.site, call.caller, HeldBy::kNobody);
    if (physical != nullptr && physical->mappings > 0) {
      --physical->mappings;
      retire_if_unused(model, *physical);
    }
  });
}

void finish_access(const Context& context, const OpenCall& call) {
  context.model.mappings.each_live_in(call.range, [&](const Block& mapping) {
    Mapping& rights = context.model.vmm.mappings[mapping.range.address];
    rights.access = call.site;
    for (const Grant& grant : call.grants) {
      const uint64_t bit = Mapping::bit(grant.device);
      rights.readers = grant.read ? rights.readers | bit : rights.readers & ~bit;
      rights.writers = grant.write ? rights.writers | bit : rights.writers & ~bit;
    }
  });
}

/// Another thread may get the same handle or range before this call's return is recorded, so both are matched by age.
void finish_release(const Context& context, const OpenCall& call) {
  Physical* physical = context.model.vmm.physical(static_cast<uint64_t>(call.handle));
  if (physical == nullptr || physical->references == 0) return;
  --physical->references;
  physical->release = call.site;
  retire_if_unused(context.model, *physical);
}

void finish_address_free(const Context& context, const OpenCall& call) {
  const Reservation* reservation = context.model.vmm.reservation_at(call.range.address);
  if (reservation != nullptr && reservation->site.seq < call.site.seq) {
    context.model.vmm.reservations.erase(reservation->range.address);
  }
}

bool covers_whole_mappings(Model& model, Range range) {
  const Block* first = model.mappings.live_at(range.address);
  const Block* last = model.mappings.live_at(range.end() - 1);
  return first != nullptr && last != nullptr && first->range.address == range.address &&
         last->range.end() == range.end();
}

void forget_reservations(Model& model, Range range) {
  std::erase_if(model.vmm.reservations, [&](const auto& entry) { return entry.second.range.overlaps(range); });
}

}  // namespace

void apply(const Context& context, const VmmReserve& reserve) {
  Model& model = context.model;
  model.open_calls.erase(context.caller.tid);
  if (reserve.error && reserve.error->cause == Cause::kOutOfMemory) {
    return report_out_of_memory(
        context, {.size = reserve.size, .device = context.caller.device, .host = true, .for_addresses = true});
  }
  if (reserve.error) return report_failure(context, *reserve.error);
  const Range range{reserve.address, reserve.size};
  model.make_room(range);
  forget_reservations(model, range);
  model.vmm.reservations[reserve.address] = {range, context.site};
}

void apply(const Context& context, const VmmFree& free) {
  context.call.range = {free.address, free.size};
  context.call.effect = PendingEffect::kAddressFree;
  const Reservation* reservation = context.model.vmm.reservation_at(free.address);
  if (reservation == nullptr || reservation->range.address != free.address) {
    if (!context.model.summary.partial) misuse(context, {Mistake::kNotAReservation}, free.address);
  } else if (const Block* mapping = context.model.mappings.first_live_in(reservation->range)) {
    misuse_of_mapping(context, {Mistake::kStillMapped}, mapping->range.address, *mapping);
  }
}

void apply(const Context& context, const VmmCreate& create) {
  Model& model = context.model;
  model.open_calls.erase(context.caller.tid);
  if (create.error && create.error->cause == Cause::kOutOfMemory) {
    return report_out_of_memory(context, {create.size, create.owner, false, create.capacity, create.advice});
  }
  if (create.error) return report_failure(context, *create.error);
  model.vmm.add({.id = context.site.seq,
                 .handle = create.handle,
                 .size = create.size,
                 .device = create.owner,
                 .references = 1,
                 .create = context.site});
  model.summary.device(create.owner).used.add(create.size, context.site.seq);
  note_successful_allocation(context, create.size);
}

void apply(const Context& context, const VmmRetain& retain) {
  Physical* physical = context.model.vmm.physical(retain.handle);
  if (physical != nullptr && physical->references + physical->mappings > 0) {
    ++physical->references;
  } else {
    context.model.vmm.add({.id = context.site.seq, .handle = retain.handle, .references = 1, .create = context.site});
  }
}

void apply(const Context& context, const VmmRelease& release) {
  if (const Physical* physical = check_handle(context, release.handle)) {
    context.call.effect = PendingEffect::kRelease;
    context.call.handle = Handle{physical->id};
  }
}

void apply(const Context& context, const VmmExport& offer) { check_handle(context, offer.handle); }

void apply(const Context& context, const VmmMap& map) {
  Model& model = context.model;
  const Range range{map.address, map.size};
  const Physical* physical = check_handle(context, map.handle);
  const Reservation* reservation = model.vmm.reservation_at(map.address);
  // Reservations that touch can be used as one.
  const Reservation* last = model.vmm.reservation_at(range.end() - 1);
  if (reservation == nullptr || last == nullptr) {
    if (model.summary.partial) return;
    Finding* finding = misuse(context, {.mistake = Mistake::kOutsideReservation, .size = map.size}, map.address);
    if (finding != nullptr && reservation != nullptr) finding->alloc = reservation->site.stack;
    return;
  }
  if (const Block* other = model.mappings.first_live_in(range)) {
    misuse_of_mapping(context, {Mistake::kOverlap}, std::max(map.address, other->range.address), *other);
  } else if (physical != nullptr && physical->size != 0 && map.size > physical->size) {
    const VmmMisuse problem{Mistake::kLargerThanAllocation, map.handle, map.size, physical->size};
    if (Finding* finding = misuse(context, problem, map.address)) finding->alloc = physical->create.stack;
  }
  context.call.effect = PendingEffect::kMap;
  context.call.range = range;
  context.call.handle = Handle{physical != nullptr ? physical->id : 0};
}

void apply(const Context& context, const VmmUnmap& unmap) {
  const Range range{unmap.address, unmap.size};
  if (!check_run(context, range, true)) return;
  // An unmap runs on the null stream and waits for it. That covers blocking streams, but no others.
  const Stream& stream = context.enqueue(kNullStream);
  context.model.mappings.each_live_in(range,
                                      [&](const Block& mapping) { check_uses_ordered(context, mapping, stream); });
  context.call.effect = PendingEffect::kUnmap;
  context.call.valid = covers_whole_mappings(context.model, range);
  context.call.range = range;
  context.call.waits_for = Scope::kStream;
  context.call.handle = stream.id;
}

void apply(const Context& context, const VmmAccess& access) {
  context.call.effect = PendingEffect::kAccess;
  context.call.range = {access.address, access.size};
  context.call.grants = access.grants;
  const auto is_for_known_device = [&](const Grant& grant) {
    const std::vector<Device>& devices = context.model.summary.devices;
    return grant.read && grant.write && std::any_of(devices.begin(), devices.end(), [&](const Device& one) {
             return one.index == grant.device && one.index >= 0;
           });
  };
  context.call.valid = check_run(context, context.call.range, false) &&
                       covers_whole_mappings(context.model, context.call.range) && !access.grants.empty() &&
                       std::all_of(access.grants.begin(), access.grants.end(), is_for_known_device);
}

void finish_vmm(const Context& context, const OpenCall& call) {
  if (call.effect < PendingEffect::kRelease) return;
  ++context.model.epoch;
  if (call.effect == PendingEffect::kRelease) finish_release(context, call);
  if (call.effect == PendingEffect::kAddressFree) finish_address_free(context, call);
  if (call.effect == PendingEffect::kMap) finish_map(context, call);
  if (call.effect == PendingEffect::kUnmap) finish_unmap(context, call);
  if (call.effect == PendingEffect::kAccess) finish_access(context, call);
}

}  // namespace hipsentry
