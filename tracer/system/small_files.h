// The kernel's small text files, and the numbers in them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hipsentry {

/// A small file's contents, or "" if it cannot be read.
std::string read_small_file(const std::string& path);

/// The number after `key` on a line of the form "key value" or "key: value".
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);
std::optional<uint64_t> leading_number(std::string_view text);

}  // namespace hipsentry
