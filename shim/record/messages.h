// What the shim says on standard error.
#pragma once

#include <string_view>

namespace hipsentry {

/// Writes the text as it is, in one piece.
void say(std::string_view text);

/// Writes "hipsentry [rank 0] LEVEL: text", with the text made printable.
void warn(std::string_view text);
void inform(std::string_view text);

}  // namespace hipsentry
