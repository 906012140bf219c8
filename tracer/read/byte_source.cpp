#include "tracer/read/byte_source.h"

#include <archive.h>
#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include "tracer/base/bad_input.h"

namespace hipsentry {
namespace {

/// Each library passes on unchanged what it does not recognise. zlib comes first because libarchive drops the last
/// 64 KiB of a gzip file that is cut short, and those are the events nearest to the crash.
class UnpackedFile {
 public:
  UnpackedFile(const std::string& path, uint64_t& consumed)
      : file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose),
        consumed_(consumed) {
    if (!file_) throw BadInput(std::strerror(errno));
    archive_read_support_filter_zstd(archive_.get());
    archive_read_support_format_raw(archive_.get());
    archive_read_support_format_empty(archive_.get());
    if (archive_read_open(archive_.get(), this, nullptr, read_through_zlib, nullptr) != ARCHIVE_OK) fail();
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    empty_ = status == ARCHIVE_EOF;
    if (status < ARCHIVE_OK) fail();
  }

  size_t read(char* buffer, size_t size) {
    for (la_int64_t offset = 0; block_.empty();) {
      const void* start = nullptr;
      size_t length = 0;
      const int status = empty_ ? ARCHIVE_EOF : archive_read_data_block(archive_.get(), &start, &length, &offset);
      if (status < ARCHIVE_OK || (status == ARCHIVE_EOF && !problem_.empty())) fail();
      if (status == ARCHIVE_EOF) return 0;
      block_ = {static_cast<const char*>(start), length};
    }
    const size_t length = block_.copy(buffer, size);
    block_.remove_prefix(length);
    return length;
  }

 private:
  /// Damage is passed on as the end of the file, so that all before it can still be read.
  static la_ssize_t read_through_zlib(archive* /*archive*/, void* data, const void** start) {
    auto& self = *static_cast<UnpackedFile*>(data);
    *start = self.buffer_.data();
    const int length = gzread(self.file_.get(), self.buffer_.data(), static_cast<unsigned>(self.buffer_.size()));
    int code = Z_OK;
    gzerror(self.file_.get(), &code);
    if (code != Z_OK && self.problem_.empty()) {
      self.problem_ = code == Z_ERRNO       ? std::strerror(errno)
                      : code == Z_BUF_ERROR ? "the compressed data is cut short"
                                            : "bad gzip data";
    }
    self.consumed_ = static_cast<uint64_t>(std::max<z_off_t>(gzoffset(self.file_.get()), 0));
    return std::max(length, 0);
  }

  [[noreturn]] void fail() const {
    if (!problem_.empty()) throw BadInput(problem_);
    const char* reason = archive_error_string(archive_.get());
    throw BadInput(
        fmt::format("the zstd data is damaged or cut short ({})", reason != nullptr ? reason : "no reason given"));
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> buffer_ = std::vector<char>(256 << 10);
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  uint64_t& consumed_;
  std::string_view block_;
  std::string problem_;
  bool empty_ = false;
};

}  // namespace

ByteSource unpacked_file(const std::string& path, uint64_t& consumed) {
  return [file = std::make_shared<UnpackedFile>(path, consumed)](char* buffer, size_t size) {
    return file->read(buffer, size);
  };
}

}  // namespace hipsentry
