// Reads a file line by line in bounded memory.
#pragma once

#include <optional>
#include <vector>

#include "tracer/read/byte_source.h"

namespace hipsentry {

/// Failures throw BadInput.
class LineReader {
 public:
  static constexpr size_t kLongestLine = size_t{16} << 20;
  /// This many bytes after any line may be read, which simdjson needs.
  static constexpr size_t kPadding = 64;

  /// The path "-" is standard input. `filter` may put a decoder behind the unpacked bytes.
  explicit LineReader(const std::string& path, const std::function<ByteSource(ByteSource)>& filter = {});
  explicit LineReader(ByteSource source) : source_(std::move(source)) {}
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  /// The next line without its newline, valid until the next call.
  std::optional<std::string_view> next();

  uint64_t line_number() const { return line_number_; }
  /// Whether the line from `next` had a newline.
  bool terminated() const { return terminated_; }
  /// Bytes taken from the file so far, before unpacking.
  uint64_t consumed() const { return consumed_; }

 private:
  bool refill();

  ByteSource source_;
  std::vector<char> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t line_number_ = 0;
  uint64_t consumed_ = 0;
  bool terminated_ = true;
};

}  // namespace hipsentry
