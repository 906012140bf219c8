// A finding as text for a terminal. Everything that came from the program is made printable.
#pragma once

#include "tracer/finding.h"
#include "tracer/report/places.h"

namespace hipsentry {

struct TextStyle {
  bool full_stacks = false;
};

/// `who` is "rank 0" or "pid 1234".
std::string finding_text(const Finding& finding, const Dictionary& dictionary, std::string_view who,
                         TextStyle style = {});

/// The frames of a stack, indented to stand under a related fact.
std::string stack_text(const Dictionary& dictionary, StackId stack, size_t most_frames, TextStyle style);

/// "rank 0", "rank 0, restart 1" or "pid 1234".
std::string process_text(std::optional<int32_t> rank, uint32_t restart, uint32_t pid);

}  // namespace hipsentry
