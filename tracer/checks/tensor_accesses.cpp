// The tensors that work names: use-after-free, also at a graph's replay, and out-of-bounds.
#include "tracer/checks/accesses.h"
#include "tracer/checks/facts.h"
#include "tracer/checks/private_pools.h"

namespace hipsentry {
namespace {

/// Whether the allocator could have given both to equal requests. It adds a rest that is too small to split off, which
/// is never larger than the request.
bool is_same_place(Range first, Range second) {
  return first.address == second.address && std::max(first.size, second.size) / 2 <= std::min(first.size, second.size);
}

}  // namespace

TensorTable::Owner WorkCheck::check_tensor(Block& segment) {
  // Every return is of `tensor`, so that it is built in the caller's place and never copied.
  const bool is_plain = trust_ != Trust::kGuess && node_ == nullptr && !segment.graph_pool;
  TensorTable::Owner tensor = is_plain ? model_.tensors.owner_of(address_) : TensorTable::Owner{};
  if (trust_ != Trust::kGuess && node_ != nullptr) {
    tensor = check_tensor_of_node(&segment);
    return tensor;
  }
  if (tensor.freed) report_freed_tensor(segment);
  if (operand_ != nullptr && tensor.range.size != 0 && !tensor.range.covers(operand_->range()))
    check_tensors_end(segment);
  return tensor;
}

/// An allocator may clear, save or restore a segment, whatever smaller tensors are in it.
bool WorkCheck::is_whole(const Block& segment, Range tensor) const {
  return operand_ != nullptr && operand_->range().covers(segment.range) && !tensor.covers(segment.range);
}

void WorkCheck::check_tensors_end(Block& segment) {
  const Block tensor = model_.tensors.live_at(address_).value();
  if (!is_whole(segment, tensor.range) && !is_in_private_pool(context_, segment, tensor.alloc))
    report_overrun(tensor, &segment);
}

void WorkCheck::report_freed_tensor(Block& segment) {
  const FreedBlock tensor = model_.tensors.freed_at(address_).value();
  if (is_whole(segment, tensor.block.range) || is_in_private_pool(context_, segment, tensor.block.alloc)) return;
  const std::optional<Uncertainty> uncertainty = argument_ != nullptr ? judge_pointer_into(tensor) : Uncertainty::kNone;
  if (!uncertainty) return void(++model_.summary.doubtful_ends);
  // This is reported during a capture too, since a launch could no longer tell.
  if (Finding* finding = context_.raise(Kind::kUseAfterFree, *uncertainty)) {
    point_at(*finding, address_, tensor);
    finding->segment = segment.range;
    context_.describe(*finding,
                      {UseOfFreed{.pointer = pointer(), .age = age_of(tensor, context_), .uncertainty = *uncertainty}});
  }
}

/// Nothing if the pointer is innocent. A library may work out an address past its workspace, and never follow it. That
/// address is seldom where a tensor starts, and the tensor there has usually died before the workspace was made.
std::optional<Uncertainty> WorkCheck::judge_pointer_into(const FreedBlock& tensor) const {
  const Uncertainty at_best = trust_ == Trust::kLikely ? Uncertainty::kStructWord : Uncertainty::kNone;
  // Even a cleared struct can have a pointer that is left over from the call before.
  if (trust_ == Trust::kLikely && pointers_.family() == Family::kMatrix && address_ != tensor.block.range.address)
    return std::nullopt;
  const auto [doubt, below] = pointers_.doubt_about(*argument_, {}, true);
  if (doubt == Doubt::kNone) return at_best;
  const bool at_start = address_ == tensor.block.range.address;
  const bool lived_together = tensor.free.seq > below.made;
  if (doubt == Doubt::kMayBeEnd || (!at_start && !lived_together)) return std::nullopt;
  return at_start && lived_together ? at_best : Uncertainty::kMayBeBound;
}

/// `segment` is null if that has been freed too.
TensorTable::Owner WorkCheck::check_tensor_of_node(Block* segment) {
  const auto named = std::find_if(node_->tensors.begin(), node_->tensors.end(),
                                  [&](const NamedTensor& one) { return one.range.contains(address_); });
  if (named == node_->tensors.end() || (segment != nullptr && is_whole(*segment, named->range))) return {};
  const TensorTable::Owner now = model_.tensors.owner_of(address_);
  if (now.made != named->alloc.seq) {
    if (may_live_on(*named, now, segment)) return {};
    if (!is_new_input(*named, now)) {
      report_dead_tensor(*named, segment);
      return {};
    }
    model_.tensors.mark_in_graph(address_);  // Its free, too, must have the graph checked again.
  }
  if (segment == nullptr || segment->graph_pool) return {};
  if (operand_ != nullptr && !now.range.covers(operand_->range())) check_tensors_end(*segment);
  return now;
}

/// Whether the graph may go on using a tensor that is no longer among the live ones.
bool WorkCheck::may_live_on(const NamedTensor& tensor, const TensorTable::Owner& now, Block* segment) const {
  // A tensor is also forgotten when its memory is unmapped, and may live on once that is mapped again.
  if (now.made == 0 && !now.freed && model_.graphs.death_of(tensor.alloc.seq) == nullptr) return true;
  if (segment == nullptr || !is_in_private_pool(context_, *segment, tensor.alloc)) return false;
  // Not every allocator of pinned memory has private pools. One that has none hands the memory out again.
  const std::optional<Block> next = model_.tensors.live_at(address_);
  return segment->kind != MemoryKind::kHost || !next || next->graph_pool;
}

/// torch.compile replays a graph whenever its inputs are at the captured addresses, whichever tensors they are.
/// transformers relies on that: each call of `generate` makes a new cache, which lands where the last one was.
bool WorkCheck::is_new_input(const NamedTensor& tensor, const TensorTable::Owner& now) const {
  return now.range.size != 0 && is_same_place(tensor.range, now.range) &&
         passes_through_graph_trees(context_.dictionary, context_.site.stack);
}

/// Other programs can compare addresses too. And an input that is a view can have its address in any tensor.
bool WorkCheck::may_be_new_input(const NamedTensor& tensor, const Block& new_owner) const {
  return (is_same_place(tensor.range, new_owner.range) && tensor.alloc.stack == new_owner.alloc.stack) ||
         passes_through_graph_trees(context_.dictionary, context_.site.stack);
}

void WorkCheck::report_dead_tensor(const NamedTensor& tensor, const Block* segment) {
  const std::optional<Block> new_owner = model_.tensors.live_at(address_);
  Uncertainty uncertainty =
      new_owner && may_be_new_input(tensor, *new_owner) ? Uncertainty::kMayBeMeant : Uncertainty::kNone;
  if (argument_ != nullptr) {
    const Doubt doubt = pointers_.doubt_about(*argument_, tensor.range, true).doubt;
    if (refined(doubt, kernel_, argument_->index, context_.signatures) != Doubt::kNone)
      uncertainty = Uncertainty::kMayBeBound;
    // A kernel works on something. If this tensor is all that it is given, that is no padding.
    const auto in_tensor = [&](const Argument& one) { return tensor.range.contains(one.address); };
    if (trust_ == Trust::kLikely && !std::all_of(pointers_.all().begin(), pointers_.all().end(), in_tensor))
      uncertainty = Uncertainty::kStructWord;
  }
  Finding* finding = raise(Kind::kUseAfterFree, uncertainty);
  if (finding == nullptr) return;
  point_at(*finding, address_, Block{.range = tensor.range, .kind = MemoryKind::kTensor, .alloc = tensor.alloc});
  if (segment != nullptr) finding->segment = segment->range;
  ReplayOfDead problem{.pointer = pointer(), .new_owner = new_owner, .uncertainty = uncertainty};
  if (const Site* free = model_.graphs.death_of(tensor.alloc.seq)) {
    finding->free = free->stack;
    problem.age = context_.site.time - free->time;
  }
  context_.describe(*finding, {std::move(problem)});
}

}  // namespace hipsentry
