// The machine's name, and the environment variables that bear on a GPU program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hipsentry {

/// Safe to use in a file's name.
std::string host_name();

/// The NAME=VALUE entries that set up the GPU runtime, the framework or the launcher, and no others.
std::vector<std::string> gpu_settings(const char* const* environment);

/// A small file's contents, or "" if it cannot be read.
std::string read_small_file(const std::string& path);

/// The number after `key` on a line of the form "key value" or "key: value".
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);
std::optional<uint64_t> leading_number(std::string_view text);

}  // namespace hipsentry
