// Where a kernel has its parameters.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "tracer/events/events.h"

namespace hipsentry {

struct Parameter {
  uint32_t offset = 0;
  uint32_t size = 0;
  bool pointer = false;
  Effect effect = Effect::kUnknown;

  auto operator<=>(const Parameter&) const = default;
};

/// The explicit parameters, in order.
using Layout = std::vector<Parameter>;

}  // namespace hipsentry
