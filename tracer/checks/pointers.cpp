#include "tracer/checks/pointers.h"

#include <bit>

namespace hipsentry {
namespace {

/// A small number or a factor such as -1.0f in the lower half, and a hole with the upper half of an old pointer.
bool is_number_beside_hole(Address word) {
  constexpr int kMantissaBits = 23;
  constexpr uint32_t kSign = 1U << 31;
  constexpr uint32_t kLargestPower = 6;  // Of two, from 1/8 up to 8.
  const auto half = static_cast<uint32_t>(word.value);
  // The rotation puts the mantissa on top, so that one comparison also finds it to be zero.
  const uint32_t power = std::rotr((half & ~kSign) - std::bit_cast<uint32_t>(0.125F), kMantissaBits);
  return half < kNullZoneEnd.value || power <= kLargestPower;
}

/// A small number in the upper half, and in the lower a round stride or the multiplier of a fast division. That is
/// round too if the divisor is a power of two, and otherwise seldom aligned as a matrix is.
bool is_pair_of_numbers(Address word, Family family) {
  if (word >= kLowAddressesEnd) return false;
  return std::popcount(static_cast<uint32_t>(word.value)) <= 2 || (family == Family::kMatrix && word.value % 16 != 0);
}

}  // namespace

// A struct is built on the stack. The unused slots of its arrays, and the holes between its members, keep whatever was
// there before, and that is often an old pointer.
bool KernelPointers::is_likely_member(const Argument& word, const Block& memory) const {
  constexpr size_t kLargestWithoutSpareSlots = 256;
  constexpr size_t kLargestAmongTensors = 128;
  if (is_number_beside_hole(word.address) || is_pair_of_numbers(word.address, family_)) return false;
  if (family_ == Family::kMatrix) return true;
  if (!word.member) return false;
  const Member& member = *word.member;
  if (family_ == Family::kReduction) return member.is_near_end();
  if (family_ == Family::kElementwise)
    return member.struct_size > kLargestWithoutSpareSlots && member.is_near_end() && is_operand_of_elementwise(word);
  if (!memory.has_tensors)
    return member.offset == 0 || member.counted || member.struct_size <= kLargestWithoutSpareSlots;
  // A framework's stack is littered with the addresses of its tensors. Any other float beside half of one is seldom
  // aligned.
  return word.address.value % 16 == 0 &&
         (member.offset == 0 || (member.counted && member.struct_size <= kLargestAmongTensors));
}

/// Stale words come just before the operands, whose number is not known. There are two at least, and a new tensor is
/// one.
bool KernelPointers::is_operand_of_elementwise(const Argument& word) const {
  const auto is_far_after = [&](const Argument& other) {
    return other.index == word.index && other.member && other.member->offset > word.member->offset + sizeof(Address);
  };
  return std::none_of(all_.begin(), all_.end(), is_far_after) ||
         model_.tensors.owner_of(word.address).made > model_.summary.last_work;
}

TensorTable::Owner KernelPointers::live_owner_of(Address address) const {
  if (const TensorTable::Owner tensor = model_.tensors.owner_of(address); tensor.range.size != 0) return tensor;
  const Block* block = model_.live_at(address);
  if (block == nullptr || (block->has_tensors && !block->graph_pool)) return {};
  return {block->range, block->alloc.seq};
}

KernelPointers::Doubted KernelPointers::doubt_about(const Argument& argument, Range owner, bool among_tensors) const {
  constexpr size_t kNeighbours = 16;
  constexpr uint64_t kFarthestOffset = 2 << 20;
  if (follows_every_pointer(family_)) return {};
  const Address pointer = argument.address;
  const auto position = static_cast<size_t>(&argument - all_.data());
  const size_t first = position - std::min(position, kNeighbours);
  const std::span<const Argument> neighbours =
      all_.subspan(first, std::min(all_.size(), position + kNeighbours) - first);

  Address nearest;
  for (const Argument& other : neighbours) {
    if (other.address < pointer) nearest = std::max(nearest, other.address);
  }
  if (nearest.is_null()) return {};
  if (const TensorTable::Owner base = live_owner_of(nearest); pointer <= base.range.end())
    return {Doubt::kMayBeEnd, base};
  if (!among_tensors || pointer == owner.address) return {};

  // Several offsets may lie past one workspace, and land anywhere. A workspace is made just before its kernel runs.
  Doubted youngest;
  for (const Argument& other : neighbours) {
    const TensorTable::Owner base = other.address < pointer ? live_owner_of(other.address) : TensorTable::Owner{};
    if (base.made > youngest.base.made && pointer - base.range.end() <= kFarthestOffset)
      youngest = {Doubt::kMayBeOffset, base};
  }
  return youngest;
}

Doubt refined(Doubt doubt, KernelId kernel, uint32_t argument, Signatures& signatures) {
  return doubt == Doubt::kMayBeEnd && !signatures.may_be_end(kernel, argument) ? Doubt::kNone : doubt;
}

}  // namespace hipsentry
