// Functions, files and lines for a finding that is about to be printed. Reading DWARF is the tool's job, in a
// process of its own.
#pragma once

#include <atomic>

#include "tracer/events/dictionary.h"

namespace hipsentry {

class LiveSymbolizer {
 public:
  /// Fills in the frames' sources as far as it can. Call with no lock held: it can take seconds. Without the tool, the
  /// frames get the names of exported functions. The result says whether the sources came from the tool.
  bool resolve(const std::vector<Module>& modules, std::vector<Frame>& frames);

 private:
  /// Once the tool has timed out or failed, later findings do not wait for it again.
  std::atomic<bool> tool_is_usable_ = true;
};

}  // namespace hipsentry
