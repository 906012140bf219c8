// Small blocks past the limit on guards.
//
// For guards, ROCr's own packing of small blocks is switched off, and each would take one of the process's mappings. So
// the shim packs them in its place.
#pragma once

#include <set>

#include "shim/gpu/gpu_runtime.h"
#include "shim/memory/managed_blocks.h"

namespace hipsentry {

/// Thread-safe.
class PackedBlocks {
 public:
  explicit PackedBlocks(const GpuRuntime& gpu) : gpu_(gpu) {}

  /// `device` must be the current one. Nothing if the block is too large, or there is no room for a chunk.
  std::optional<Range> allocate(int32_t device, uint64_t size);
  /// Call once the work that may use the piece has finished.
  void free(Address piece);
  bool has(Address address);
  /// For a reset, which releases the chunks.
  void forget_device(int32_t device);

 private:
  static constexpr uint64_t kPieces = 64;

  /// All the pieces of a chunk have one size.
  using Kind = std::pair<int32_t, uint64_t>;
  struct Chunk {
    Kind kind;
    uint64_t used = 0;  ///< A bit for each piece.
  };

  std::optional<Range> take_piece(Kind kind);

  const GpuRuntime& gpu_;
  std::mutex mutex_;
  std::map<Address, Chunk> chunks_;
  std::set<std::pair<Kind, Address>> with_room_;
};

}  // namespace hipsentry
