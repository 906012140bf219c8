// The memory that fills, copies, kernels and graphs name: use-after-free, out-of-bounds, null-access,
// vmm-unmapped, vmm-no-access and wrong-device.
#include <fmt/format.h>

#include "tracer/checks/phrases.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

/// One piece of work's operands and arguments.
class WorkCheck {
 public:
  /// `node` is the graph node that a launch replays, or null for work that the call itself submits.
  WorkCheck(const Context& context, const Stream& stream, KernelId kernel, const Node* node = nullptr)
      : context_(context), model_(context.model), stream_(stream), kernel_(kernel), node_(node) {}

  void check(const std::optional<Operand>& dst, const std::optional<Operand>& src) {
    if (dst) check(*dst, true);
    if (src) check(*src, false);
  }

  void check(const std::vector<Argument>& arguments) {
    arguments_ = &arguments;
    for (const Argument& argument : arguments) {
      argument_ = &argument;
      address_ = argument.address;
      check_pointer();
    }
  }

  /// Whether an operand was ordinary host memory, or host memory of any kind.
  bool saw_pageable = false;
  bool saw_host = false;

 private:
  [[gnu::hot]] void check(const Operand& operand, bool write) {
    if (operand.size == 0) return;
    write_ = write;
    address_ = operand.address;
    if (address_ < kNullZoneEnd) return report_null();
    if (Block* block = model_.blocks.live_at(address_)) {
      saw_host |= !block->in_device_memory();
      if (operand.range().end() > block->range.end()) report_overrun(operand, *block);
      use(*block);
      check_tensor(*block);
    } else if (const Reservation* reservation = model_.vmm.reservation_at(address_)) {
      check_mappings(operand, *reservation);
    } else if (FreedBlock* freed = find_freed()) {
      // Once its addresses are given up, the range may belong to an honest host buffer.
      report_freed(*freed, operand.maybe_host && freed->keeper == Keeper::kNobody);
    } else {
      saw_pageable = saw_host = true;
      // The rest of a block's last page belongs to nobody.
      if (const Block* below = model_.blocks.live_below(address_, address_.page())) report_overrun(operand, *below);
    }
  }

  void check_pointer() {
    if (Block* block = model_.blocks.live_at(address_)) [[likely]] {
      // A pool's blocks touch, and each has a stream of its own.
      if (block->kind == MemoryKind::kPool && address_ == block->range.address && is_end_of_block())
        return note_use(*block, true);
      if (!likely(block->device == stream_.device) && block->in_device_memory() && !is_guess()) check_device(*block);
      use(*block);
      check_tensor(*block);
    } else {
      check_pointer_outside_blocks();
    }
  }

  [[gnu::noinline]] void check_pointer_outside_blocks() {
    if (Block* mapping = model_.mappings.live_at(address_)) {
      // A kernel may only read, so any access will do. And this may be the end of the mapping before.
      if (!is_guess() && !allows(*mapping, Mapping::bit(stream_.device)) && !ends_live_memory())
        report_no_access(*mapping);
      use(*mapping);
      check_tensor(*mapping);
    } else if (const Reservation* reservation = model_.vmm.reservation_at(address_)) {
      // A sparse array is named by its base, which need never have been mapped.
      FreedBlock* unmapped = model_.mappings.freed_at(address_);
      const bool sparse = unmapped == nullptr && model_.mappings.first_live_in(reservation->range) != nullptr &&
                          address_ == reservation->range.address;
      if (!is_guess() && !sparse && !ends_live_memory()) report_hole(*reservation, address_);
      if (unmapped != nullptr) note_use(unmapped->block, is_guess());
    } else if (FreedBlock* freed = find_freed()) {
      const bool may_be_end = !is_guess() && ends_live_memory();
      if (may_be_end) ++model_.summary.doubtful_ends;
      report_freed(*freed, is_guess() || may_be_end);
    }
  }

  bool is_guess() const { return argument_ != nullptr && argument_->passing() == Passing::kWord; }

  /// A pointer one past the end of a live block is a legal argument. A declared one is taken for that only where the
  /// kernel also gets the range's begin. Inside a struct it may well stand alone, as in a reverse iterator.
  [[gnu::noinline]] bool is_end_of_block() const {
    const Block* before = model_.blocks.live_at(address_ - 1);
    return before != nullptr && (argument_->passing() != Passing::kPointer || has_argument_in(before->range));
  }

  bool ends_live_memory() const {
    if (is_end_of_block()) return true;
    const Block* before = model_.mappings.live_at(address_ - 1);
    return before != nullptr && before->range.end() == address_ && names_another_part_of(address_);
  }

  /// Whether another argument points into the run of mappings that ends at `end`.
  bool names_another_part_of(Address end) const {
    const Reservation* reservation = model_.vmm.reservation_at(end - 1);
    return reservation != nullptr && has_argument_in({reservation->range.address, end - reservation->range.address});
  }

  bool has_argument_in(Range range) const {
    return arguments_ != nullptr && std::any_of(arguments_->begin(), arguments_->end(),
                                                [&](const Argument& other) { return range.contains(other.address); });
  }

  FreedBlock* find_freed() const {
    FreedBlock* freed = model_.blocks.freed_at(address_);
    return freed != nullptr ? freed : model_.mappings.freed_at(address_);
  }

  /// A graph replays over tensors that its allocator has freed but keeps for it, so those are not checked.
  /// torch.compile also makes a graph's results into tensors again without telling the allocator.
  void check_tensor(const Block& segment) {
    if (node_ != nullptr || segment.graph_pool || is_guess()) return;
    if (model_.tensors.is_freed(address_)) [[unlikely]]
      report_freed_tensor();
  }

  [[gnu::cold, gnu::noinline]] void report_freed_tensor() const {
    // This may be the end of a live neighbour that the kernel is also given.
    const std::optional<Block> neighbour = model_.tensors.live_at(address_ - 1);
    if (neighbour && has_argument_in(neighbour->range)) return;
    if (Finding* finding = raise(Kind::kUseAfterFree, true))
      describe_freed(*finding, model_.tensors.freed_at(address_).value());
  }

  void check_mappings(const Operand& operand, const Reservation& reservation) {
    const Address end = operand.range().end();
    const Block* first = nullptr;
    for (Address next = address_; next < end;) {
      Block* mapping = model_.mappings.live_at(next);
      if (first == nullptr) first = mapping;
      if (mapping == nullptr) return report_hole(reservation, next);
      // The runtime may carry out a fill or a copy on any device that has the access.
      if (!allows(*mapping, ~uint64_t{0})) return report_no_access(*mapping);
      use(*mapping);
      next = operand.strided ? std::max(mapping->range.end(), end - 1) : mapping->range.end();
    }
    if (first != nullptr) check_tensor(*first);
  }

  bool allows(const Block& mapping, uint64_t devices) const {
    const Mapping& rights = model_.vmm.mappings[mapping.range.address];
    return ((write_ ? rights.writers : rights.readers | rights.writers) & devices) != 0;
  }

  /// The block is in another device's memory.
  [[gnu::cold, gnu::noinline]] void check_device(const Block& block) {
    for (const PeerAccess& peer : model_.summary.peers) {
      const bool covers = peer.owner ? *peer.owner == block.device : block.kind == MemoryKind::kPool;
      if (peer.accessor == stream_.device && covers) return;
    }
    if (Finding* finding = raise(Kind::kWrongDevice)) {
      finding->message =
          fmt::format("{}, {} on device {}, but the kernel runs on device {}, which has no peer access to it",
                      subject(), place_text(address_, block), block.device, stream_.device);
      point_at(*finding, address_, block);
    }
  }

  void use(Block& block) {
    if (stream_.capture != 0) return;
    if (!likely(block.kind != MemoryKind::kPool) && !is_guess()) check_allocation_ordered(context_, block, stream_);
    note_use(block, is_guess());
  }

  /// Keeps the latest use on each stream. A guess does not replace a use that is certain and may still be running.
  void note_use(Block& block, bool suspect) const {
    if (stream_.capture != 0) return;
    Use* use = block.uses.find(stream_.id);
    if (use == nullptr) {
      use = block.uses.empty() ? &block.uses.add() : &add_another(block.uses);
    } else if (suspect && !use->suspect && use->site.seq > stream_.done) {
      return;
    }
    use->stream = stream_.id;
    use->site = context_.site;
    use->kernel = kernel_;
    use->suspect = suspect;
  }

  [[gnu::cold, gnu::noinline]] Use& add_another(Uses& uses) const {
    const auto is_done = [&](const Use& use) { return model_.streams.is_done({use.stream, use.site.seq}); };
    if (uses.size() >= 4)
      uses.resize(static_cast<size_t>(std::remove_if(uses.begin(), uses.end(), is_done) - uses.begin()));
    return uses.add();
  }

  [[gnu::cold, gnu::noinline]] Finding* raise(Kind kind, bool about_tensor = false) const {
    // Captured work does not run now, and the graph can still be changed. Only its tensors cannot be checked later.
    if (stream_.capture != 0 && !about_tensor) return nullptr;
    Finding* finding = context_.raise(kind);
    if (finding != nullptr && node_ != nullptr) {
      finding->relate("node", fmt::format("put in the graph by {}", node_->site.api.text()), node_->site.stack);
    }
    return finding;
  }

  /// "argument 1 of scale(float*) is 0x1000".
  std::string subject() const {
    if (argument_ == nullptr) {
      return fmt::format("the {}{} is {}", write_ ? "destination" : "source", node_ != nullptr ? " of a node" : "",
                         hex(address_));
    }
    return fmt::format("argument {} of {} {} {}", argument_->index + 1, context_.dictionary.kernel_name(kernel_),
                       argument_->passing() == Passing::kPointer ? "is" : "holds", hex(address_));
  }

  void report_freed(FreedBlock& freed, bool only_evidence) {
    note_use(freed.block, only_evidence);
    if (only_evidence) return;
    if (Finding* finding = raise(Kind::kUseAfterFree)) describe_freed(*finding, freed);
  }

  [[gnu::cold, gnu::noinline]] void describe_freed(Finding& finding, const FreedBlock& freed) const {
    finding.message =
        fmt::format("{}, {} {}", subject(), place_text(address_, freed.block), freed_text(freed, context_.site));
    point_at(finding, address_, freed);
    if (freed.block.kind == MemoryKind::kTensor) {
      const Block* segment = model_.blocks.live_at(address_);
      if (segment == nullptr) segment = model_.mappings.live_at(address_);
      if (segment != nullptr) finding.segment = segment->range;
      return;
    }
    relate_earlier_owners(finding, context_, {address_, 1}, &freed);
    if (freed.keeper == Keeper::kAddressHold || freed.keeper == Keeper::kMemoryHold) {
      finding.relate("note",
                     "hipsentry keeps freed addresses from reuse. Without that (--hold-addresses 0), "
                     "this pointer could have reached another block unnoticed.");
    }
  }

  [[gnu::cold, gnu::noinline]] void report_overrun(const Operand& operand, const Block& block) const {
    // Other memory may rightly follow these, or have taken their place unseen.
    if (block.kind == MemoryKind::kRegistered || block.kind == MemoryKind::kGraph || block.dropped) return;
    if (Finding* finding = raise(Kind::kOutOfBounds)) {
      finding->message =
          fmt::format("{}, {}, and its {} end {} past the block", subject(), place_text(address_, block),
                      count_text(operand.size, "byte"), size_text(operand.range().end() - block.range.end()));
      point_at(*finding, address_, block);
    }
  }

  [[gnu::cold, gnu::noinline]] void report_null() const {
    Finding* finding = raise(Kind::kNullAccess);
    if (finding == nullptr) return;
    finding->message = fmt::format("{}, a null pointer{}", subject(), address_.is_null() ? "" : " plus an offset");
    finding->address = address_;
    if (const auto& source = model_.summary.null_allocation) {
      finding->message += fmt::format("; the last allocation to give null was a {} of {}{}", source->site.api.text(),
                                      size_text(source->size), source->size == 0 ? "" : ", which failed");
      finding->alloc = source->site.stack;
    }
  }

  [[gnu::cold, gnu::noinline]] void report_hole(const Reservation& reservation, Address hole) const {
    Finding* finding = raise(Kind::kVmmUnmapped);
    if (finding == nullptr) return;
    const std::string where = hole == address_ ? subject() : fmt::format("{} and runs on to {}", subject(), hex(hole));
    if (const FreedBlock* unmapped = model_.mappings.freed_at(hole)) {
      finding->message =
          fmt::format("{}, {} {}", where, place_text(hole, unmapped->block), freed_text(*unmapped, context_.site));
      point_at(*finding, hole, *unmapped);
      relate_earlier_owners(*finding, context_, {hole, 1}, unmapped);
    } else {
      finding->message = fmt::format("{}, {} into a reservation of {}, where nothing is mapped", where,
                                     size_text(hole - reservation.range.address), size_text(reservation.range.size));
      point_at(*finding, hole, Block{.range = reservation.range, .alloc = reservation.site});
    }
  }

  [[gnu::cold, gnu::noinline]] void report_no_access(const Block& mapping) const {
    Finding* finding = raise(Kind::kVmmNoAccess);
    if (finding == nullptr) return;
    const Mapping& rights = model_.vmm.mappings[mapping.range.address];
    const Address first = std::max(address_, mapping.range.address);
    const std::string lack = rights.access.seq == 0
                                 ? "has had no access set since it was mapped; every new mapping starts with none"
                             : write_ && rights.readers != 0 ? "is read-only"
                                                             : fmt::format("gives device {} no access", stream_.device);
    finding->message = fmt::format("{} and reaches {} at {} that {}", subject(), block_text(mapping),
                                   hex(mapping.range.address), lack);
    point_at(*finding, first, mapping);
    if (rights.access.seq != 0)
      finding->relate("access", fmt::format("last set by {}", rights.access.api.text()), rights.access.stack);
  }

  const Context& context_;
  Model& model_;
  const Stream& stream_;
  KernelId kernel_;
  const Node* node_;

  // What is being checked.
  const std::vector<Argument>* arguments_ = nullptr;
  const Argument* argument_ = nullptr;
  Address address_;
  bool write_ = false;
};

template <class MakeWork>
[[gnu::noinline]] void capture(const Context& context, const Stream& stream, MakeWork make_work) {
  Graphs& graphs = context.model.graphs;
  graphs.add_node({.graph = graphs.captures[stream.capture].graph(), .site = context.site, .work = make_work()});
}

/// Notes the work as running on its stream or, during a capture, as a node.
template <class MakeWork>
const Stream& submit(const Context& context, Handle handle, KernelId kernel, MakeWork make_work) {
  Stream& stream = context.enqueue(handle);
  if (stream.capture == 0) {
    Streams::note_work(stream, context.site, kernel);
  } else {
    capture(context, stream, make_work);
  }
  return stream;
}

void waits_for_stream(const Context& context, const Stream& stream) {
  if (stream.capture != 0) return;
  context.call.waits_for = Scope::kStream;
  context.call.handle = stream.id;
}

}  // namespace

[[gnu::hot]] void apply(const Context& context, const Fill& fill) {
  const Stream& stream = submit(context, fill.stream, {}, [&] { return NodeWork{.dst = fill.dst}; });
  WorkCheck work(context, stream, {});
  work.check(fill.dst, std::nullopt);
  // A synchronous fill does not wait when it starts at the start of plain device memory.
  const Block* block = context.model.blocks.live_at(fill.dst.address);
  if (block == nullptr || work.saw_host || block->range.address != fill.dst.address) waits_for_stream(context, stream);
}

void apply(const Context& context, const Copy& copy) {
  const Stream& stream = submit(context, copy.stream, {}, [&] { return NodeWork{.dst = copy.dst, .src = copy.src}; });
  WorkCheck work(context, stream, {});
  work.check(copy.dst, copy.src);
  // A copy between device blocks never waits, and one with pageable memory always may.
  if (work.saw_pageable || (!copy.async && (work.saw_host || !copy.dst || !copy.src)))
    waits_for_stream(context, stream);
}

[[gnu::hot, gnu::flatten]] void apply(const Context& context, const Launch& launch) {
  ++context.model.summary.launches;
  context.model.summary.opaque_launches += launch.opaque ? 1 : 0;
  const Stream& stream = submit(context, launch.stream, launch.kernel,
                                [&] { return NodeWork{.kernel = launch.kernel, .args = launch.args}; });
  WorkCheck(context, stream, launch.kernel).check(launch.args);
}

void apply(const Context& context, const GraphLaunch& launch) {
  Model& model = context.model;
  const Stream& stream = submit(context, launch.stream, {}, [] { return NodeWork{}; });
  Graph* graph = model.graphs.find(launch.graph);
  if (graph == nullptr || stream.capture != 0) return;
  const bool same_stream = graph->launch && graph->launch->stream == stream.id;
  graph->launch = Use{stream.id, context.site};
  if (same_stream && graph->clean_at == model.epoch) return;
  for (const Node& node : graph->nodes) {
    if (node.disabled) continue;
    WorkCheck work(context, stream, node.work.kernel, &node);
    work.check(node.work.dst, node.work.src);
    work.check(node.work.args);
  }
  graph->clean_at = context.findings.raised().empty() ? model.epoch : 0;
}

void apply(const Context& context, const Share& share) {
  const FreedBlock* freed = context.model.blocks.freed_at(share.address);
  const std::optional<FreedBlock> tensor = context.model.tensors.freed_at(share.address);
  if (freed == nullptr && tensor) freed = &*tensor;
  // A framework shares a segment by its start, whichever tensor is there.
  const Block* segment = context.model.blocks.live_at(share.address);
  if (freed == nullptr || (segment != nullptr && segment->range.address == share.address)) return;
  if (Finding* finding = context.raise(Kind::kUseAfterFree)) {
    finding->message = fmt::format("the shared pointer is {}, {} {}", hex(share.address),
                                   place_text(share.address, freed->block), freed_text(*freed, context.site));
    point_at(*finding, share.address, *freed);
  }
}

}  // namespace hipsentry
