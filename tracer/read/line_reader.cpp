#include "tracer/read/line_reader.h"

#include <fmt/format.h>

#include <cstring>

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"

namespace hipsentry {
namespace {

constexpr size_t kChunk = 256 << 10;

}  // namespace

LineReader::LineReader(const std::string& path, const std::function<ByteSource(ByteSource)>& filter) {
  source_ = unpacked_file(path, consumed_);
  if (filter) source_ = filter(std::move(source_));
}

std::optional<std::string_view> LineReader::next() {
  ++line_number_;
  for (size_t searched = 0;;) {
    const std::string_view pending(buffer_.data() + begin_, end_ - begin_);
    const size_t newline = pending.find('\n', searched);
    if (std::min(newline, pending.size()) > kLongestLine) {
      throw BadInput(fmt::format("the line is longer than the limit of {}", size_text(kLongestLine)));
    }
    terminated_ = newline != std::string_view::npos;
    if (terminated_) {
      begin_ += newline + 1;
      return pending.substr(0, newline);
    }
    searched = pending.size();
    if (refill()) continue;
    if (begin_ == end_) return std::nullopt;
    begin_ = end_;
    return std::string_view(buffer_.data(), end_);
  }
}

bool LineReader::refill() {
  if (begin_ > 0) std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  begin_ = 0;
  if (buffer_.size() < end_ + kChunk + kPadding) buffer_.resize(2 * end_ + kChunk + kPadding);
  const size_t length = source_(buffer_.data() + end_, kChunk);
  end_ += length;
  return length > 0;
}

}  // namespace hipsentry
