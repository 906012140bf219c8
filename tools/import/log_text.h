// Logs as people paste them, and the scanning that the log readers share.
#pragma once

#include <optional>
#include <string>

#include "tracer/base/text.h"

namespace hipsentry {

/// Without colour codes, and with each run of white space as one space.
std::string cleaned(std::string_view line);

std::optional<uint64_t> decimal_after(std::string_view text, std::string_view marker);
std::optional<uint64_t> hex_after(std::string_view text, std::string_view marker);

/// The number at the start, with or without 0x. "(nil)" and "<null>" are 0.
std::optional<uint64_t> leading_hex(std::string_view text);
std::optional<double> leading_real(std::string_view text);
/// "2.00 MiB", "0 MB", "512 bytes".
std::optional<uint64_t> leading_size(std::string_view text);

inline std::string_view first_word(std::string_view text) { return text.substr(0, text.find(' ')); }
inline bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// An address of a process has this many, as a rule.
constexpr size_t kAddressDigits = 12;
/// How many digits the hex number at the end of the text has, without leading zeros. Nothing if there is none.
std::optional<size_t> digits_of_final_address(std::string_view text);

/// Whether the text starts as the runtime's lines do, with ":3:hip_memory.cpp".
bool is_runtime_line(std::string_view text);
/// The time that such a line has.
std::optional<uint64_t> microsecond_of(std::string_view line);
/// Where the first of the messages starts that the importer reads from their start, or npos.
size_t find_message(std::string_view text, size_t from = 0);

/// Without the punctuation at its end, and cut to a length that suits a finding.
std::string quote(std::string_view text);

}  // namespace hipsentry
