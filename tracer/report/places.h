// A stack as people read it: functions, files and lines, with inlined calls spelt out.
#pragma once

#include "tracer/events/dictionary.h"

namespace hipsentry {

struct Place {
  Source source;
  std::string module;
  Address offset;
  bool python = false;

  /// "model.py:88", or "libfoo.so+0x1234" without debug information.
  std::string where() const;
  /// The function's name without its arguments.
  std::string short_function() const;
  /// Whether this is the C library, an interpreter, a GPU runtime or a framework, and not the user's own code.
  bool is_plumbing() const;
};

/// Innermost first.
std::vector<Place> places_of(const Dictionary& dictionary, StackId stack);

/// What a short report shows of a stack: the user's own frames, or if there are none, the innermost ones.
std::vector<Place> folded(std::vector<Place> places, size_t most);

}  // namespace hipsentry
