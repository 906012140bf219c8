// What the shim says on standard error.
#pragma once

#include <string_view>

namespace hipsentry {

/// Writes the text as it is, in one piece. It allocates nothing, takes no lock and is no cancellation point.
void say(std::string_view text);

/// Call once `say` has been given the text. If standard error is captured, as by pytest, the text goes to the copy of
/// the real one that such a program keeps.
[[noreturn]] void abort_saying(std::string_view text);

constexpr std::string_view kOutOfMemoryMessage = "hipsentry: out of host memory; checking has stopped\n";

/// Writes "hipsentry [rank 0] LEVEL: text", with the text made printable.
void warn(std::string_view text);
void inform(std::string_view text);

}  // namespace hipsentry
