#include "shim/memory/packed_blocks.h"

#include <bit>

#include "shim/interpose/fork_shield.h"

namespace hipsentry {

std::optional<Range> PackedBlocks::take_piece(Kind kind) {
  const auto found = with_room_.lower_bound({kind, {}});
  if (found == with_room_.end() || found->first != kind) return std::nullopt;
  const Address start = found->second;
  uint64_t& used = chunks_.at(start).used;
  const auto index = static_cast<uint64_t>(std::countr_one(used));
  used |= uint64_t{1} << index;
  if (used == UINT64_MAX) with_room_.erase(found);
  return Range{start + index * kind.second, kind.second};
}

std::optional<Range> PackedBlocks::allocate(int32_t device, uint64_t size) {
  constexpr uint64_t kLargestPiece = 1 << 20;
  if (size > kLargestPiece) return std::nullopt;
  const Kind kind{device, round_up(size, kPageSize)};
  {
    const Lock lock(mutex_);
    if (const std::optional<Range> piece = take_piece(kind)) return piece;
  }
  const Address start = Address::of(gpu_.allocate(kPieces * kind.second));
  if (start.is_null()) return std::nullopt;
  const Lock lock(mutex_);
  chunks_[start] = {kind, 1};
  with_room_.emplace(kind, start);
  return Range{start, kind.second};
}

void PackedBlocks::free(Address piece) {
  Address start;
  {
    const Lock lock(mutex_);
    const auto entry = std::prev(chunks_.upper_bound(piece));
    start = entry->first;
    Chunk& chunk = entry->second;
    chunk.used &= ~(uint64_t{1} << (piece - start) / chunk.kind.second);
    with_room_.emplace(chunk.kind, start);
    if (chunk.used != 0) return;
    with_room_.erase({chunk.kind, start});
    chunks_.erase(entry);
  }
  gpu_.free(start);
}

bool PackedBlocks::has(Address address) {
  const Lock lock(mutex_);
  const auto after = chunks_.upper_bound(address);
  return after != chunks_.begin() && address - std::prev(after)->first < kPieces * std::prev(after)->second.kind.second;
}

void PackedBlocks::forget_device(int32_t device) {
  const Lock lock(mutex_);
  std::erase_if(chunks_, [&](const auto& entry) { return entry.second.kind.first == device; });
  std::erase_if(with_room_, [&](const auto& entry) { return entry.first.first == device; });
}

}  // namespace hipsentry
