// Getting the shim into a program.
#pragma once

#include <string>

namespace hipsentry {

/// Puts the shim in front of LD_PRELOAD in this process's environment, for its children. Throws BadInput.
void arrange_preload();

/// Why the dynamic linker will not preload anything into this program, or "".
std::string preload_obstacle(const std::string& program);

}  // namespace hipsentry
