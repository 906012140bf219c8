#include "tracer/write/encoder.h"

#include <nlohmann/json.hpp>

namespace hipsentry {

void Encoder::line(const Site& site, const Caller& caller, const Event& event) {
  std::visit([&](const auto& body) { line(site, caller, body); }, event);
}

char* Encoder::grow(size_t offset, size_t bytes) {
  buffer_.resize(2 * (offset + bytes + kSlack));
  return &buffer_[offset];
}

char* Encoder::put_origin(char* at, const Site& site, const Caller& caller) {
  LineWriter writer(*this, at);
  writer(Key{",\"seq\":"}, seq_, site.seq);
  site.time >= 0 ? writer(Key{",\"time\":"}, time_, static_cast<uint64_t>(site.time))
                 : writer(Key{",\"time\":"}, site.time);
  writer(Key{",\"api\":"}, site.api);
  writer(Key{",\"stack\":"}, site.stack);
  writer(Key{",\"tid\":"}, tid_, caller.tid);
  if (caller.device != 0) writer(Key{",\"device\":"}, caller.device);
  if (caller.runtime != 0) writer(Key{",\"runtime\":"}, caller.runtime);
  return writer.at();
}

/// JSON cannot hold a byte that is not UTF-8, so that becomes the replacement character.
char* Encoder::put_text(size_t offset, std::string_view text) {
  const std::string quoted = nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  char* at = offset + quoted.size() + kSlack <= buffer_.size() ? &buffer_[offset] : grow(offset, quoted.size());
  return std::copy(quoted.begin(), quoted.end(), at);
}

}  // namespace hipsentry
