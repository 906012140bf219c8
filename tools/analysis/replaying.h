// Running traces through the checker, with their progress on a terminal.
#pragma once

#include "tracer/read/trace_reader.h"

namespace hipsentry {

/// A replay that has the symbols which the live run stored, and has not started.
std::unique_ptr<Replay> open_replay(const Trace& trace);
void run_replay(Replay& replay, ReplayOptions options);

struct Replayed {
  std::unique_ptr<Replay> replay;
  std::vector<Finding> stored_findings;
};

/// Replays the traces side by side, and visits them in their order on the calling thread.
void replay_each(const std::vector<Trace>& traces, ReplayOptions options, const std::function<void(Replayed)>& visit);

}  // namespace hipsentry
