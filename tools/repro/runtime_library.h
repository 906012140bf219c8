// Loading a HIP runtime into the tool. It may need a newer libstdc++ than the tool has started with.
#pragma once

#include <string>

namespace hipsentry {

/// Loads that file or, without one, the system's runtime or else PyTorch's. Null if none loads; dlerror says why.
void* open_runtime(const std::string& runtime);

/// Restarts the tool with the runtime's libstdc++ preloaded, if that is newer. Call before any input has been read.
void restart_for_runtime(const std::string& runtime);

}  // namespace hipsentry
