// The blocks and mappings that work names: use-after-free, out-of-bounds, null-access, vmm-unmapped, vmm-no-access,
// wrong-device and uninitialised-read.
#include "tracer/checks/accesses.h"

#include "tracer/checks/facts.h"

namespace hipsentry {

void WorkCheck::check(const std::optional<Operand>& dst, const std::optional<Operand>& src) {
  if (dst) check(*dst, true);
  if (src) check(*src, false);
  if (dst && stream_.capture == 0) model_.tensors.mark_filled(dst->range());
  operand_ = nullptr;
  write_ = false;
}

void WorkCheck::check_arguments() {
  for (const Argument& argument : pointers_.all()) {
    argument_ = &argument;
    address_ = argument.address;
    check_pointer();
  }
}

void WorkCheck::check(const Operand& operand, bool write) {
  if (operand.size == 0) return;
  operand_ = &operand;
  write_ = write;
  address_ = operand.address;
  if (address_ < kNullZoneEnd) return report_null();
  if (Block* block = model_.blocks.live_at(address_)) {
    saw_host |= !block->in_device_memory();
    const TensorTable::Owner tensor = check_tensor(*block);
    if (operand.range().end() > block->range.end()) report_overrun(*block);
    use(*block, tensor);
  } else if (const Reservation* reservation = model_.vmm.reservation_at(address_)) {
    check_mappings(*reservation);
  } else if (FreedBlock* freed = model_.freed_at(address_)) {
    // Once its addresses are given up, the range may belong to an honest host buffer.
    report_freed(*freed, operand.maybe_host && freed->held_by == HeldBy::kNobody ? Trust::kGuess : Trust::kCertain);
  } else {
    saw_pageable = saw_host = true;
    if (operand.maybe_host) note_stray();
    // The rest of a block's last page belongs to nobody.
    if (const Block* below = model_.blocks.live_below(address_, address_.page())) report_overrun(*below);
  }
}

void WorkCheck::check_pointer() {
  Block* block = model_.blocks.live_at(address_);
  if (block == nullptr) return check_pointer_outside_blocks();
  trust_ = pointers_.trust_in(*argument_, *block);
  // A pool's blocks touch, and each has a stream of its own.
  if (block->kind == MemoryKind::kPool && address_ == block->range.address && is_end_of_block()) trust_ = Trust::kGuess;
  if (block->device != stream_.device && block->in_device_memory() && trust_ == Trust::kCertain) check_device(*block);
  use(*block, check_tensor(*block));
}

void WorkCheck::check_pointer_outside_blocks() {
  const bool is_word = argument_->in == Passing::kWord;
  if (Block* mapping = model_.mappings.live_at(address_)) {
    trust_ = pointers_.trust_in(*argument_, *mapping);
    // A kernel may only read, so any access will do. And this may be the end of the mapping before.
    if (!is_word && !allows(*mapping, Mapping::bit(stream_.device)) && !ends_live_memory()) report_no_access(*mapping);
    use(*mapping, check_tensor(*mapping));
  } else if (const Reservation* reservation = model_.vmm.reservation_at(address_)) {
    // A sparse array is named by its base, which need never have been mapped.
    FreedBlock* unmapped = model_.mappings.freed_at(address_);
    const bool sparse = unmapped == nullptr && model_.mappings.first_live_in(reservation->range) != nullptr &&
                        address_ == reservation->range.address;
    if (!is_word && !sparse && !ends_live_memory()) report_hole(*reservation, address_);
    if (unmapped == nullptr) return;
    trust_ = pointers_.trust_in(*argument_, unmapped->block);
    if (trust_ == Trust::kLikely && node_ != nullptr) check_tensor_of_node(nullptr);
    note_only(unmapped->block, is_word ? Trust::kGuess : Trust::kCertain);
  } else if (FreedBlock* freed = model_.freed_at(address_)) {
    trust_ = pointers_.trust_in(*argument_, freed->block);
    if (trust_ != Trust::kGuess && ends_live_memory()) {
      ++model_.summary.doubtful_ends;
      trust_ = Trust::kGuess;
    }
    if (trust_ == Trust::kLikely && node_ != nullptr) check_tensor_of_node(nullptr);
    report_freed(*freed, trust_);
  } else if (argument_->passing() == Passing::kPointer) {
    note_stray();
  }
}

void WorkCheck::note_stray() const {
  if (stream_.capture != 0) return;
  const Site& site = context_.site;
  Streams::note_stray(stream_, {.address = address_,
                                .range = operand_ != nullptr ? operand_->range() : Range{address_, 1},
                                .seq = site.seq,
                                .api = site.api,
                                .stack = site.stack,
                                .kernel = kernel_,
                                .argument = static_cast<uint16_t>(argument_ != nullptr ? argument_->index : 0),
                                .exact = operand_ != nullptr});
}

/// A pointer one past the end of a live block is a legal argument. A declared one is taken for that only where the
/// kernel also gets the range's begin. Inside a struct it may well stand alone, as in a reverse iterator.
bool WorkCheck::is_end_of_block() const {
  const Block* before = model_.blocks.live_at(address_ - 1);
  return before != nullptr && (argument_->passing() != Passing::kPointer || has_argument_in(before->range));
}

bool WorkCheck::ends_live_memory() const {
  if (is_end_of_block()) return true;
  const Block* before = model_.mappings.live_at(address_ - 1);
  if (before == nullptr || before->range.end() != address_) return false;
  // Another argument must point into the run of mappings that ends here.
  const Reservation* reservation = model_.vmm.reservation_at(address_ - 1);
  return reservation != nullptr && has_argument_in({reservation->range.address, address_ - reservation->range.address});
}

bool WorkCheck::has_argument_in(Range range) const {
  return std::any_of(pointers_.all().begin(), pointers_.all().end(),
                     [&](const Argument& other) { return range.contains(other.address); });
}

void WorkCheck::check_mappings(const Reservation& reservation) {
  const Address end = operand_->range().end();
  std::optional<TensorTable::Owner> tensor;
  for (Address next = address_; next < end;) {
    Block* mapping = model_.mappings.live_at(next);
    if (mapping == nullptr) return report_hole(reservation, next);
    // The runtime may carry out a fill or a copy on any device that has the access.
    if (!allows(*mapping, ~uint64_t{0})) return report_no_access(*mapping);
    if (!tensor) tensor = check_tensor(*mapping);
    use(*mapping, *tensor);
    next = operand_->strided ? std::max(mapping->range.end(), end - 1) : mapping->range.end();
  }
}

bool WorkCheck::allows(const Block& mapping, uint64_t devices) const {
  const Mapping& rights = model_.vmm.mappings[mapping.range.address];
  return ((write_ ? rights.writers : rights.readers | rights.writers) & devices) != 0;
}

/// The block is in another device's memory.
void WorkCheck::check_device(const Block& block) {
  for (const PeerAccess& peer : model_.summary.peers) {
    const bool covers = peer.owner ? *peer.owner == block.device : block.kind == MemoryKind::kPool;
    if (peer.accessor == stream_.device && covers) return;
  }
  if (Finding* finding = raise(Kind::kWrongDevice)) {
    point_at(*finding, address_, block);
    context_.describe(*finding, {NoPeerAccess{pointer(), block.device, stream_.device}});
  }
}

void WorkCheck::use(Block& block, const TensorTable::Owner& tensor) {
  if (stream_.capture != 0) return;
  if (touches_ != nullptr) return add_touch(block, tensor);
  Access* access = place_for_access(context_, stream_, trust_);
  if (access != nullptr) describe(*access, block, tensor);
  use_block(context_, stream_, block, kernel_, trust_, access, tensor.made);
}

void WorkCheck::add_touch(const Block& block, const TensorTable::Owner& tensor) {
  touches_->push_back({{.kernel = kernel_}, block.range.address, tensor.made, trust_});
  if (trust_ != Trust::kGuess) describe(touches_->back().access, block, tensor);
}

/// Fills `access` in place. Building it on the stack and copying it would stall the CPU on stores that have not
/// finished.
void WorkCheck::describe(Access& access, const Block& block, const TensorTable::Owner& tensor) const {
  const bool in_tensor = tensor.range.size != 0;
  access.address = address_;
  access.kernel = kernel_;
  access.in_tensor = in_tensor;
  if (operand_ != nullptr) {
    // Of rows with gaps between them, only the first byte is certain.
    access.range = {address_, operand_->strided ? 1 : operand_->size};
    access.effect = write_ ? Effect::kWrite : Effect::kRead;
    access.exact = true;
  } else {
    const Range owner = in_tensor ? tensor.range : block.range;
    access.range = owner;
    access.argument = static_cast<uint16_t>(argument_->index);
    if (argument_->effect) access.effect = *argument_->effect;
    access.in_struct = trust_ == Trust::kLikely;
    if (!follows_every_pointer(pointers_.family()) && (!access.in_struct || !in_tensor))
      access.doubt = pointers_.doubt_about(*argument_, owner, in_tensor).doubt;
  }
  // Any kernel may write any memory, through a stored pointer.
  const uint64_t made = in_tensor ? tensor.made : block.alloc.seq;
  if (made > model_.summary.last_kernel && node_ == nullptr) describe_new_memory(access, block, tensor);
}

/// No kernel has been launched since the memory was made. But the host or another process may write it, if they can
/// reach it.
void WorkCheck::describe_new_memory(Access& access, const Block& block, const TensorTable::Owner& tensor) const {
  const bool is_private = block.in_device_memory() && !block.shared && !block.graph_pool;
  if (access.in_tensor) {
    access.first = !access.exact && tensor.made > model_.summary.last_work;
    access.unwritten = is_private && !tensor.filled;
  } else if (block.uses.empty()) {
    access.first = !access.exact && block.in_device_memory();
    access.unwritten = is_private && !block.has_tensors;
  }
  if (access.effect == Effect::kRead && access.unwritten) report_uninitialised(block, tensor, access.doubt);
}

void WorkCheck::report_uninitialised(const Block& block, const TensorTable::Owner& tensor, Doubt doubt) const {
  // In the caller, the compiler would read the effect and the doubt as one word, and wait for the stores of both.
  if (doubt != Doubt::kNone) return;
  // A log leaves out calls, and on an APU the CPU writes device memory as its own.
  if (model_.summary.from_log || model_.summary.device(block.device).info.apu || stream_.has_unknown_order()) return;
  // A kernel may get one buffer as both its input and its output, and then need not read it.
  const Range range = tensor.range.size != 0 ? tensor.range : block.range;
  const auto is_alias = [&](const Argument& other) {
    return other.effect != Effect::kRead && range.contains(other.address);
  };
  if (std::any_of(pointers_.all().begin(), pointers_.all().end(), is_alias)) return;
  Finding* finding = raise(Kind::kUninitialisedRead);
  if (finding == nullptr) return;
  point_at(*finding, address_, tensor.range.size != 0 ? model_.tensors.live_at(address_).value() : block);
  if (tensor.range.size != 0) finding->segment = block.range;
  context_.describe(*finding, {UninitialisedRead{pointer()}});
}

void WorkCheck::note_only(Block& block, Trust trust) const {
  if (stream_.capture == 0)
    note_use(context_, stream_, block, kernel_, trust == Trust::kCertain ? trust : Trust::kGuess);
}

/// Captured work does not run now, and the graph can still be changed. It is checked when it is launched.
Finding* WorkCheck::raise(Kind kind, Uncertainty uncertainty) const {
  return stream_.capture != 0 ? nullptr : context_.raise(kind, uncertainty);
}

Pointer WorkCheck::pointer() const {
  Pointer pointer{write_ ? Pointer::Role::kDestination : Pointer::Role::kSource, address_, kernel_};
  if (argument_ != nullptr) {
    pointer.role =
        argument_->passing() == Passing::kPointer ? Pointer::Role::kArgument : Pointer::Role::kInsideArgument;
    pointer.argument = argument_->index;
  }
  if (node_ != nullptr) pointer.node = node_->site;
  return pointer;
}

void WorkCheck::report_freed(FreedBlock& freed, Trust trust) {
  note_only(freed.block, trust);
  if (trust == Trust::kGuess ||
      (trust == Trust::kLikely && context_.findings.has_raised(Kind::kUseAfterFree, Severity::kWarning)))
    return;
  const Uncertainty uncertainty = trust == Trust::kLikely ? Uncertainty::kStructWord : Uncertainty::kNone;
  Finding* finding = raise(Kind::kUseAfterFree, uncertainty);
  if (finding == nullptr) return;
  point_at(*finding, address_, freed);
  const bool held = freed.held_by == HeldBy::kAddressHold || freed.held_by == HeldBy::kMemoryHold;
  context_.describe(*finding, {UseOfFreed{pointer(), age_of(freed, context_),
                                          earlier_owners(context_, {address_, 1}, &freed), held, uncertainty}});
}

void WorkCheck::report_overrun(const Block& block, const Block* segment) const {
  // Other memory may rightly follow these, or have taken their place unseen.
  if (block.kind == MemoryKind::kRegistered || block.kind == MemoryKind::kGraph || block.dropped) return;
  if (Finding* finding = raise(Kind::kOutOfBounds)) {
    point_at(*finding, address_, block);
    if (segment != nullptr) finding->segment = segment->range;
    context_.describe(*finding, {Overrun{pointer(), operand_->size}});
  }
}

void WorkCheck::report_null() const {
  Finding* finding = raise(Kind::kNullAccess);
  if (finding == nullptr) return;
  const std::optional<NullAllocation>& source = model_.summary.null_allocation;
  finding->address = address_;
  if (source) finding->alloc = source->site.stack;
  context_.describe(*finding, {NullAccess{pointer(), source}});
}

void WorkCheck::report_hole(const Reservation& reservation, Address hole) const {
  Finding* finding = raise(Kind::kVmmUnmapped);
  if (finding == nullptr) return;
  UseOfUnmapped problem{pointer()};
  if (const FreedBlock* unmapped = model_.mappings.freed_at(hole)) {
    point_at(*finding, hole, *unmapped);
    problem.age = age_of(*unmapped, context_);
    problem.earlier_owners = earlier_owners(context_, {hole, 1}, unmapped);
  } else {
    point_at(*finding, hole, reservation);
  }
  context_.describe(*finding, {std::move(problem)});
}

void WorkCheck::report_no_access(const Block& mapping) const {
  Finding* finding = raise(Kind::kVmmNoAccess);
  if (finding == nullptr) return;
  const Mapping& rights = model_.vmm.mappings[mapping.range.address];
  point_at(*finding, std::max(address_, mapping.range.address), mapping);
  NoAccess problem{pointer(), stream_.device, write_ && rights.readers != 0};
  if (rights.access.seq != 0) problem.last_set = rights.access;
  context_.describe(*finding, {problem});
}

}  // namespace hipsentry
