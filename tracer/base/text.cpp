#include "tracer/base/text.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <utf8/unchecked.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace hipsentry {
namespace {

std::string scaled(double value, std::string_view unit) {
  std::string number = fmt::format("{:.{}f}", value, value < 10 ? 2 : value < 100 ? 1 : 0);
  if (number.find('.') != std::string::npos) {
    number.erase(number.find_last_not_of('0') + 1);
    if (number.back() == '.') number.pop_back();
  }
  return fmt::format("{} {}", number, unit);
}

/// Control characters, line separators, and the marks that change the direction of the text after them.
bool steers_terminal(char32_t character) {
  const auto between = [&](char32_t low, char32_t high) { return character >= low && character <= high; };
  return character < ' ' || between(0x7f, 0x9f) || between(0x2028, 0x202e) || between(0x2066, 0x2069);
}

}  // namespace

std::string hex(uint64_t value) { return fmt::format("{:#x}", value); }

std::string hex_bytes(std::span<const unsigned char> bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

std::string size_text(uint64_t bytes) {
  constexpr auto kUnits = names("KiB", "MiB", "GiB", "TiB", "PiB", "EiB");
  if (bytes < 1024) return count_text(bytes, "byte");
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return scaled(value, kUnits[unit]);
}

std::string duration_text(int64_t nanoseconds) {
  constexpr auto kUnits = names("ns", "µs", "ms", "s");
  auto value = static_cast<double>(nanoseconds);
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < kUnits.size(); value /= 1000) ++unit;
  return scaled(value, kUnits[unit]);
}

std::string count_text(uint64_t count, std::string_view noun) {
  const bool hisses = noun.ends_with("ch") || noun.ends_with('s');
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : hisses ? "es" : "s");
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  return plain ? plain.get() : symbol;
}

std::string abbreviate(std::string text, size_t longest) {
  if (text.size() <= longest) return text;
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;
  return text.erase(longest) + "...";
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<std::string_view> after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

bool is_one_of(std::string_view text, std::span<const std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool starts_with_any(std::string_view text, std::span<const std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool contains_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

std::string printable(std::string_view text) {
  std::string safe;
  const auto spell_out = [&](const char* byte, const char* end) {
    for (; byte != end; ++byte) safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(*byte));
  };
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    for (const char* invalid = utf8::find_invalid(next, end); next != invalid;) {
      const char* start = next;
      steers_terminal(utf8::unchecked::next(next)) ? spell_out(start, next) : void(safe.append(start, next));
    }
    if (next == end) break;
    spell_out(next, next + 1);
    ++next;
  }
  return safe;
}

}  // namespace hipsentry
