// Who holds the GPU's memory, by the stack that allocated it.
#pragma once

#include "tracer/model/block_table.h"
#include "tracer/model/tensor_table.h"

namespace hipsentry {

/// The live tensors, or the blocks without tensors, from one stack.
struct Holder {
  Site site;  ///< Of the oldest.
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t lasting = 0;  ///< The bytes that were already there at the sample before.
  uint8_t eighths = 0;   ///< A bit for each eighth of the run so far in which one of them was made.
  bool tensors = false;

  HIPSENTRY_FIELDS(("site", site), ("bytes", bytes), ("count", count), ("lasting", lasting), ("tensors", tensors))
};

struct Holders {
  uint64_t seq = 0;
  int64_t time = 0;
  std::vector<Holder> largest;  ///< Largest first.
  uint64_t held = 0;            ///< By all holders, also those that are not listed.
  uint64_t count = 0;
  uint64_t cached = 0;          ///< In segments, but in no tensor.
  uint64_t largest_cached = 0;  ///< In one piece.
  uint64_t segments = 0;
  HIPSENTRY_FIELDS(("seq", seq), ("time", time), ("largest", largest), ("held", held), ("count", count),
                   ("cached", cached), ("largest_cached", largest_cached), ("segments", segments))
};

struct Model;

/// Whether the program has allocated it for a GPU, and not for the host or by importing it.
bool is_for_gpu(const Block& block);

struct HoldersQuery {
  size_t most = SIZE_MAX;
  uint64_t lasting_since = 0;
  /// Which blocks and mappings count, with their tensors. Without this, those for a GPU.
  std::function<bool(const Block&)> counts;
};

Holders holders_in(Model& model, const HoldersQuery& query = {});

/// Whether memory with these `eighths` has been made all through the run, and kept.
bool is_growing(uint8_t eighths);

}  // namespace hipsentry
