// Holders of memory by source line. One line is often reached through many stacks.
#pragma once

#include "tracer/model/holders.h"
#include "tracer/report/places.h"

namespace hipsentry {

/// The innermost line of the program's own. The backward pass has the line of its forward pass.
std::optional<Place> own_line_of(const Dictionary& dictionary, StackId stack);
/// The stack that has that line.
StackId stack_with_own_line(const Dictionary& dictionary, StackId stack);

/// The same for stacks with the same line, also in two runs. A stack that has no symbols is a line of its own.
std::string line_key(const Dictionary& dictionary, StackId stack);

/// Each has the site of its largest stack. Largest first.
std::vector<Holder> by_line(const Dictionary& dictionary, const std::vector<Holder>& holders);

}  // namespace hipsentry
