// The kernel's small text files, and the numbers in them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hipsentry {

/// Up to 16 KiB of a file, or "" if it cannot be read.
std::string read_small_file(const std::string& path, uint64_t offset = 0);

/// Whether a file of any size, such as /proc/PID/maps, has the text.
bool has_in_file(const std::string& path, std::string_view text);

/// The number after `key` on a line of the form "key value" or "key: value".
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);
std::optional<uint64_t> leading_number(std::string_view text);

}  // namespace hipsentry
