#include "tracer/format/encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/text.h"

namespace hipsentry {

void Encoder::line(const Site& site, const Caller& caller, const Event& event) {
  std::visit([&](const auto& body) { line(site, caller, body); }, event);
}

[[gnu::hot, gnu::flatten]] char* Encoder::put_origin(char* at, const Site& site, const Caller& caller) {
  Pen pen(*this, at);
  pen(Key{",\"seq\":"}, seq_, site.seq);
  if (site.time >= 0) [[likely]] {
    pen(Key{",\"time\":"}, time_, static_cast<uint64_t>(site.time));
  } else {
    pen(Key{",\"time\":"}, site.time);
  }
  pen(Key{",\"api\":"}, site.api);
  pen(Key{",\"stack\":"}, site.stack);
  pen(Key{",\"tid\":"}, tid_, caller.tid);
  if (caller.device != 0) pen(Key{",\"device\":"}, caller.device);
  if (caller.runtime != 0) [[unlikely]]
    pen(Key{",\"runtime\":"}, caller.runtime);
  return pen.at();
}

char* Encoder::grow(size_t offset, size_t bytes) {
  buffer_.resize(2 * (offset + bytes + kSlack));
  limit_ = &buffer_[buffer_.size() - kSlack];
  return &buffer_[offset];
}

char* Encoder::put_text(size_t offset, std::string_view text) {
  constexpr size_t kLongestEscape = 6;
  const size_t most = text.size() * kLongestEscape + 2;
  char* at = offset + most + kSlack < buffer_.size() ? &buffer_[offset] : grow(offset, most);
  *at++ = '"';
  while (!text.empty()) {
    const size_t length = is_plain_letter(text[0]) ? 1 : utf8_length(text);
    if (is_plain_letter(text[0]) || length > 1) {
      at = std::copy_n(text.data(), length, at);
    } else if (text[0] == '"' || text[0] == '\\') {
      *at++ = '\\';
      *at++ = text[0];
    } else {  // JSON cannot hold a byte that is not UTF-8, so it becomes the replacement character.
      at = fmt::format_to(at, "\\u{:04x}", length == 1 ? static_cast<int>(text[0]) : 0xfffd);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  *at++ = '"';
  return at;
}

}  // namespace hipsentry
