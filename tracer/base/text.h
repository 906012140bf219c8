// Numbers and names as people read them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tracer/base/values.h"

namespace hipsentry {

std::string hex(uint64_t value);
inline std::string hex(Address address) { return hex(address.value); }
inline std::string hex(Handle handle) { return hex(static_cast<uint64_t>(handle)); }

std::string hex_bytes(std::span<const unsigned char> bytes);

/// "572 KiB", "1.5 GiB", "12 bytes".
std::string size_text(uint64_t bytes);
/// "41 µs", "2.5 s".
std::string duration_text(int64_t nanoseconds);
/// "1 block", "2 blocks".
std::string count_text(uint64_t count, std::string_view noun);

std::string demangle(const std::string& symbol);
std::string abbreviate(std::string text, size_t longest);
std::string_view base_name(std::string_view path);
/// What follows the first `marker`, less any spaces.
std::optional<std::string_view> after(std::string_view text, std::string_view marker);
bool is_one_of(std::string_view text, std::span<const std::string_view> choices);
bool starts_with_any(std::string_view text, std::span<const std::string_view> prefixes);
bool contains_any(std::string_view text, std::span<const std::string_view> parts);

/// Spells out control characters, direction overrides and broken UTF-8, so that the text cannot steer a terminal.
std::string printable(std::string_view text);

}  // namespace hipsentry
