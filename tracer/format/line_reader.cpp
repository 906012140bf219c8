#include "tracer/format/line_reader.h"

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <cstdio>
#include <cstring>
#include <memory>

#include "tracer/bad_input.h"
#include "tracer/text.h"

namespace hipsentry {
namespace {

using ByteSource = LineReader::ByteSource;
constexpr size_t kChunk = 256 << 10;

/// Drives a decompressor, whose `step` moves bytes from its input to its output.
template <class Codec>
ByteSource unpack(ByteSource packed) {
  struct Unpacker {
    Codec codec;
    std::vector<char> buffer = std::vector<char>(kChunk);
    std::string_view input;
    bool complete = false;
  };
  return [packed = std::move(packed), state = std::make_shared<Unpacker>()](char* out, size_t size) -> size_t {
    for (;;) {
      if (state->input.empty()) state->input = {state->buffer.data(), packed(state->buffer.data(), kChunk)};
      const bool at_end = state->input.empty();
      if (at_end && state->complete) return 0;
      const size_t made = state->codec.step(state->input, out, size, state->complete);
      if (made > 0) return made;
      if (at_end && !state->complete) throw BadInput("the compressed data is cut short");
    }
  };
}

struct Zstd {
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context{ZSTD_createDCtx(), ZSTD_freeDCtx};

  size_t step(std::string_view& input, void* out, size_t size, bool& complete) const {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{out, size, 0};
    const size_t result = ZSTD_decompressStream(context.get(), &to, &from);
    if (ZSTD_isError(result) != 0) throw BadInput(fmt::format("bad zstd data ({})", ZSTD_getErrorName(result)));
    input.remove_prefix(from.pos);
    complete = result == 0;
    return to.pos;
  }
};

struct Gzip {
  z_stream stream{};

  Gzip() { inflateInit2(&stream, MAX_WBITS + 16); }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream); }

  size_t step(std::string_view& input, void* out, size_t size, bool& complete) {
    if (complete) inflateReset(&stream);
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream.avail_in = static_cast<uInt>(input.size());
    stream.next_out = static_cast<Bytef*>(out);
    stream.avail_out = static_cast<uInt>(size);
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) throw BadInput("bad gzip data");
    input.remove_prefix(input.size() - stream.avail_in);
    complete = result == Z_STREAM_END;
    return size - stream.avail_out;
  }
};

}  // namespace

ByteSource prepend(std::string start, ByteSource rest) {
  return [start = std::move(start), rest = std::move(rest)](char* out, size_t size) mutable {
    if (start.empty()) return rest(out, size);
    const size_t length = start.copy(out, size);
    start.erase(0, length);
    return length;
  };
}

std::string read_start(const ByteSource& source, size_t size) {
  std::string start(size, '\0');
  size_t length = 0;
  for (size_t more = 1; more > 0 && length < size; length += more) more = source(&start[length], size - length);
  start.resize(length);
  return start;
}

LineReader::LineReader(const std::string& path, const std::function<ByteSource(ByteSource)>& filter) {
  std::FILE* opened = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (opened == nullptr) throw BadInput(std::strerror(errno));
  const std::shared_ptr<std::FILE> file(opened, [](std::FILE* one) { return one == stdin ? 0 : std::fclose(one); });
  source_ = [this, file](char* out, size_t size) {
    const size_t length = std::fread(out, 1, size, file.get());
    if (length == 0 && std::ferror(file.get()) != 0) throw BadInput(std::strerror(errno));
    consumed_ += length;
    return length;
  };
  const std::string magic = read_start(source_, 4);
  source_ = prepend(magic, std::move(source_));
  if (magic.starts_with("\x1f\x8b")) source_ = unpack<Gzip>(std::move(source_));
  if (magic == "\x28\xb5\x2f\xfd") source_ = unpack<Zstd>(std::move(source_));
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
