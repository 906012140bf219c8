// Runs a helper program without the host program being able to tell.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace hipsentry {

struct ChildResult {
  enum class End : uint8_t { kSucceeded, kFailed, kTimedOut };

  End end = End::kFailed;
  std::string output;
};

/// The host gets no SIGCHLD, has no child to reap by accident, runs no fork handler, and sees no new descriptor.
ChildResult run_child(const std::vector<std::string>& command, const std::vector<std::string>& environment,
                      std::string_view input, std::chrono::milliseconds timeout);

}  // namespace hipsentry
