// Python's tracebacks, and the stacks that its fault handler prints.
#pragma once

#include <map>
#include <vector>

#include "tools/import/speaker.h"
#include "tracer/events/dictionary.h"

namespace hipsentry {

/// Innermost first.
using PythonLines = std::vector<Source>;

class Tracebacks {
 public:
  /// Call for each line that is nothing else.
  void read(std::string_view line, const Speaker& speaker);

  /// The traceback that has led up to the speaker's present line, which is then the exception's.
  PythonLines take(const Speaker& speaker);
  /// The stack of the first thread that died by a signal.
  const PythonLines& of_fatal_signal() const { return fatal_; }

 private:
  std::map<Speaker, PythonLines> open_;
  PythonLines fatal_;
  std::optional<Speaker> dying_;  ///< While its stack is being read.
};

}  // namespace hipsentry
