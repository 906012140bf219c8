// Logs as people paste them, and the scanning that the log readers share.
#pragma once

#include "tracer/format/line_reader.h"
#include "tracer/values.h"

namespace hipsentry {

/// Makes UTF-16 readable, with or without a byte-order mark.
LineReader::ByteSource as_utf8(LineReader::ByteSource bytes);

/// Without colour codes, and with each run of white space as one space.
std::string cleaned(std::string_view line);

/// What follows the first `marker`, less any spaces.
std::optional<std::string_view> after(std::string_view text, std::string_view marker);
std::optional<uint64_t> decimal_after(std::string_view text, std::string_view marker);
std::optional<uint64_t> hex_after(std::string_view text, std::string_view marker);

/// The number at the start, with or without 0x. "(nil)" and "<null>" are 0.
std::optional<uint64_t> leading_hex(std::string_view text);

}  // namespace hipsentry
