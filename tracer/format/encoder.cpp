#include "tracer/format/encoder.h"

#include <fmt/compile.h>

#include <algorithm>

#include "tracer/text.h"

namespace hipsentry {
namespace {

constexpr size_t kLongestNumber = 24;

constexpr auto kNeedsNoEscape = [](char letter) { return letter >= ' ' && letter != '"' && letter != '\\'; };

}  // namespace

void Encoder::line(const Record& record) {
  const Site& site = record.site;
  std::visit(
      [&]<class E>(const E& event) {
        raw("{\"event\":\"");
        raw(E::kTag);
        raw("\"");
        Site::fields(site, *this);
        (*this)(Key{",\"tid\":"}, record.caller.tid);
        if (record.caller.device != 0) (*this)(Key{",\"device\":"}, record.caller.device);
        if (record.caller.runtime != 0) (*this)(Key{",\"runtime\":"}, record.caller.runtime);
        E::fields(event, *this);
        raw("}\n");
      },
      record.event);
}

void Encoder::put_number(uint64_t value) {
  char* start = room(kLongestNumber);
  if (value < 10) {
    *start = static_cast<char>('0' + value);
    ++size_;
    return;
  }
  size_ += static_cast<size_t>(fmt::format_to(start, FMT_COMPILE("{}"), value) - start);
}

void Encoder::put_number(int64_t value) {
  if (value < 0) raw("-");
  put_number(value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value));
}

void Encoder::put_hex(uint64_t value) {
  const auto digits = static_cast<size_t>((67 - __builtin_clzll(value | 1)) / 4);
  raw("\"0x");
  char* start = room(digits);
  for (size_t i = digits; i-- > 0; value >>= 4) start[i] = "0123456789abcdef"[value & 15];
  size_ += digits;
  raw("\"");
}

void Encoder::put_text(std::string_view text) {
  raw("\"");
  while (!text.empty()) {
    const auto plain = static_cast<size_t>(std::find_if_not(text.begin(), text.end(), kNeedsNoEscape) - text.begin());
    raw(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    const size_t length = utf8_length(text);
    if (length > 1) {
      raw(text.substr(0, length));
    } else if (text[0] == '"' || text[0] == '\\') {
      raw(text[0] == '"' ? "\\\"" : "\\\\");
    } else {  // JSON cannot hold a byte that is not UTF-8, so it becomes the replacement character.
      raw(fmt::format("\\u{:04x}", length == 1 ? static_cast<int>(text[0]) : 0xfffd));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  raw("\"");
}

}  // namespace hipsentry
