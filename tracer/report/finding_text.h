// A finding as text for a terminal. Everything that came from the program is made printable.
#pragma once

#include <functional>

#include "tracer/checks/finding.h"
#include "tracer/report/places.h"

namespace hipsentry {

struct TextStyle {
  bool full_stacks = false;
  bool colour = false;
  /// Gives the text of a source line, or "" if that is not to be had.
  std::function<std::string(const Source&)> source_line;
};

/// `who` is "rank 0" or "pid 1234".
std::string finding_text(const Finding& finding, const Dictionary& dictionary, std::string_view who,
                         const TextStyle& style = {});

/// The frames of a stack, indented to stand under a related fact.
std::string stack_text(const Dictionary& dictionary, StackId stack, size_t most_frames, const TextStyle& style);

/// In the severity's colour, if the style has colours.
std::string coloured(std::string_view text, Severity severity, const TextStyle& style);
/// Whether the descriptor is a terminal whose user wants colours.
bool wants_colour(int descriptor);

/// "rank 0", "rank 0, restart 1" or "pid 1234".
std::string process_text(std::optional<int32_t> rank, uint32_t restart, uint32_t pid);

}  // namespace hipsentry
