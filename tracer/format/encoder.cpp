#include "tracer/format/encoder.h"

#include <fmt/format.h>

#include <algorithm>

#include "tracer/text.h"

namespace hipsentry {

template <class E>
[[gnu::flatten]] void Encoder::event_line(const Site& site, const Caller& caller, const E& event) {
  Pen pen(*this, E::kTag);
  Site::fields(site, pen);
  pen(Key{",\"tid\":"}, caller.tid);
  if (caller.device != 0) pen(Key{",\"device\":"}, caller.device);
  if (caller.runtime != 0) [[unlikely]]
    pen(Key{",\"runtime\":"}, caller.runtime);
  E::fields(event, pen);
  pen.end_line();
}

[[gnu::hot, gnu::flatten]] void Encoder::line(const Site& site, const Caller& caller, const Event& event) {
  visit_event(event, [&](const auto& body) { event_line(site, caller, body); });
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
