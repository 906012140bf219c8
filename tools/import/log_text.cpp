#include "tools/import/log_text.h"

#include <charconv>

#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

/// Only ASCII means anything in these logs, so every other character becomes a space.
LineReader::ByteSource from_utf16(LineReader::ByteSource bytes, size_t low_byte) {
  return [bytes = std::move(bytes), low_byte](char* out, size_t size) {
    const std::string wide = read_start(bytes, 2 * size);
    for (size_t i = 0; i + 1 < wide.size(); i += 2)
      out[i / 2] = wide[i + 1 - low_byte] == 0 && wide[i + low_byte] > 0 ? wide[i + low_byte] : ' ';
    return wide.size() / 2;
  };
}

/// How long the colour code at the start of the text is, in any of the ways that it gets pasted.
size_t colour_code_length(std::string_view text) {
  for (const std::string_view escape :
       {"\x1b[", "^[[", "\\x1b[", "\\033[", "#033[", "\xe2\x90\x9b[", "\xef\xbf\xbd[", "["}) {
    if (!text.starts_with(escape)) continue;
    const size_t end = text.find_first_not_of("0123456789;", escape.size());
    if (end != std::string_view::npos && (text[end] == 'm' || (escape.size() > 1 && text[end] == 'K')))
      return end > 1 ? end + 1 : 0;
  }
  return 0;
}

}  // namespace

LineReader::ByteSource as_utf8(LineReader::ByteSource bytes) {
  const std::string start = read_start(bytes, 2);
  bytes = prepend(start, std::move(bytes));
  if (start == "\xff\xfe" || (start.size() == 2 && start[0] != 0 && start[1] == 0))
    bytes = from_utf16(std::move(bytes), 0);
  if (start == "\xfe\xff" || (start.size() == 2 && start[0] == 0 && start[1] != 0))
    bytes = from_utf16(std::move(bytes), 1);
  return bytes;
}

std::string cleaned(std::string_view line) {
  std::string text;
  while (!line.empty()) {
    const bool plain = std::isalnum(static_cast<unsigned char>(line[0])) != 0;
    size_t skipped = plain ? 0 : colour_code_length(line);
    if (!plain && line.starts_with("\xc2\xa0")) skipped = 2;
    const bool space = skipped > 0 || static_cast<unsigned char>(line[0]) <= ' ';
    if (!space) text += line[0];
    if (space && !text.empty() && text.back() != ' ') text += ' ';
    line.remove_prefix(std::max<size_t>(skipped, 1));
  }
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

std::optional<std::string_view> after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

std::optional<uint64_t> decimal_after(std::string_view text, std::string_view marker) {
  return leading_number(after(text, marker).value_or(""));
}
std::optional<uint64_t> hex_after(std::string_view text, std::string_view marker) {
  return leading_hex(after(text, marker).value_or(""));
}

std::optional<uint64_t> leading_hex(std::string_view text) {
  if (text.starts_with("(nil)") || text.starts_with("<null>")) return 0;
  while (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number, 16).ec != std::errc{}) return std::nullopt;
  return number;
}

}  // namespace hipsentry
