// Who an event comes from.
#pragma once

#include "shim/interpose/thread_state.h"
#include "tracer/events/events.h"

namespace hipsentry {

struct Origin {
  Name api;
  Caller caller;
  std::optional<StackId> stack;  ///< Captured for the first event, and kept for later ones.
  bool line_is_enough = false;   ///< The stack needs no native frames if it has a Python line or a backward node.

  /// For an event of the shim's own, which has no function and no stack.
  static Origin of_shim() { return {.caller = {.tid = thread_id()}, .stack = StackId{}}; }
};

}  // namespace hipsentry
