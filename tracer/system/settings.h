// The machine's name, and the environment variables that bear on a GPU program.
#pragma once

#include <string>
#include <vector>

namespace hipsentry {

/// Safe to use in a file's name.
std::string host_name();

/// The NAME=VALUE entries that set up the GPU runtime, the framework or the launcher, and no others.
std::vector<std::string> gpu_settings(const char* const* environment);

/// Whether a "NAME=value" is one of those.
bool is_gpu_setting(std::string_view entry);

}  // namespace hipsentry
