// A trace as a list of whole calls, each with its result.
#pragma once

#include <functional>

#include "tracer/read/trace_reader.h"

namespace hipsentry {

struct TracedCall {
  Record record;
  std::optional<Error> error;
};

/// The calls up to `until` for which `keep` is true. It may also change them. If the trace's start has rotated away,
/// calls that rebuild the first checkpoint come first. Captured work never ran, and is left out.
/// Whenever there are many calls, `thin_out` may drop some.
std::vector<TracedCall> read_calls(const Trace& trace, uint64_t until, const std::function<bool(Record& record)>& keep,
                                   const std::function<void(std::vector<TracedCall>&)>& thin_out = {});

}  // namespace hipsentry
