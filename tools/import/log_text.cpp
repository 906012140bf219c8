#include "tools/import/log_text.h"

#include <charconv>

#include "tracer/base/text.h"
#include "tracer/system/small_files.h"

namespace hipsentry {
namespace {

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

std::optional<double> leading_real(std::string_view text) {
  double number = 0;
  const bool is_read =
      is_number(text.substr(0, 1)) &&
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed).ec == std::errc{};
  return is_read ? std::optional(number) : std::nullopt;
}

std::optional<uint64_t> leading_size(std::string_view text) {
  constexpr std::string_view kUnits = "bKMGT";
  constexpr double kLargest = 1e18;
  const std::optional<double> number = leading_real(text);
  const std::string_view unit = after(text, " ").value_or("");
  const size_t power = unit.empty() ? std::string_view::npos : kUnits.find(unit[0]);
  if (!number || power == std::string_view::npos) return std::nullopt;
  return static_cast<uint64_t>(std::min(*number * static_cast<double>(uint64_t{1} << 10 * power), kLargest));
}

std::optional<size_t> digits_of_final_address(std::string_view text) {
  const size_t mark = text.find_last_not_of("0123456789abcdef");
  if (mark == std::string_view::npos || !text.substr(0, mark + 1).ends_with("0x")) return std::nullopt;
  return text.size() - std::min(text.find_first_not_of('0', mark + 1), text.size());
}

bool is_runtime_line(std::string_view text) {
  if (text.size() < 4 || text[0] != ':' || !is_number(text.substr(1, 1)) || text[2] != ':') return false;
  constexpr size_t kLongestFileName = 40;
  return contains_any(first_word(text.substr(3, kLongestFileName)), names(".cpp", ".hpp"));
}

std::optional<uint64_t> microsecond_of(std::string_view line) {
  const size_t unit = line.find(" us:");
  if (unit == std::string_view::npos || unit == 0) return std::nullopt;
  return leading_number(line.substr(line.find_last_of(" :", unit - 1) + 1));
}

size_t find_message(std::string_view text, size_t from) {
  constexpr auto kStarts = names(
      "Allocated ", "Attempted to free NULL", "Current thread 0x", "Disassembly for function", "Fatal Python error",
      "Faulting page:", "File \"", "Freeing memory at", "HW Exception by", "Invalid allocation size",
      "Memory access fault", "Memory critical error", "Traceback (most", "amdgpu 0000:", "torch.OutOfMemoryError");
  for (size_t at = from; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == ':' && is_runtime_line(rest)) return at;
    if (std::isupper(static_cast<unsigned char>(rest[0])) == 0 && !rest.starts_with("amd") && !rest.starts_with("tor"))
      continue;
    if (starts_with_any(rest, kStarts) &&
        (!rest.starts_with(kStarts[0]) || is_number(rest.substr(kStarts[0].size(), 1))))
      return at;
  }
  return std::string_view::npos;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongestQuote = 200;
  while (!text.empty() && std::string_view(".`\"] ").find(text.back()) != std::string_view::npos) text.remove_suffix(1);
  return abbreviate(std::string(text), kLongestQuote);
}

}  // namespace hipsentry
