// The simplest record of some blocks, for a policy that must know its own.
#pragma once

#include <map>

#include "tracer/values.h"

namespace hipsentry {

using SizesByAddress = std::map<Address, uint64_t>;

/// Whether the whole range is inside one of the blocks.
inline bool lies_in_any(const SizesByAddress& blocks, Range range) {
  const auto after = blocks.upper_bound(range.address);
  return after != blocks.begin() && range.end() <= std::prev(after)->first + std::prev(after)->second;
}

}  // namespace hipsentry
