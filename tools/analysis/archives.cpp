#include "tools/analysis/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <fstream>
#include <map>

#include "tracer/base/bad_input.h"
#include "tracer/base/text.h"
#include "tracer/read/trace_files.h"

namespace hipsentry {
namespace {

class Unpacker {
 public:
  Unpacker(std::filesystem::path file, std::filesystem::path into) : file_(std::move(file)), into_(std::move(into)) {
    for (const auto support :
         {archive_read_support_format_tar, archive_read_support_format_zip, archive_read_support_filter_gzip,
          archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_bzip2})
      support(archive_.get());
  }

  std::vector<std::filesystem::path> unpack() {
    archive_entry* entry = nullptr;
    if (archive_read_open_filename(archive_.get(), file_.c_str(), buffer_.size()) != ARCHIVE_OK) return {};
    for (int status = 0; (status = archive_read_next_header(archive_.get(), &entry)) != ARCHIVE_EOF;) {
      if (status < ARCHIVE_WARN && entries_ == 0) return {};
      if (status < ARCHIVE_WARN) fail_to_read();
      if (++entries_ > kMostEntries) refuse(fmt::format("it has over {} files", kMostEntries));
      if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_pathname(entry) != nullptr)
        unpack_file(archive_entry_pathname(entry), archive_entry_size(entry));
    }
    if (entries_ > 0 && folders_.empty()) refuse("it has no files");
    std::vector<std::filesystem::path> folders;
    folders.reserve(folders_.size());
    for (const auto& [theirs, ours] : folders_) folders.push_back(ours);
    return folders;
  }

 private:
  static constexpr size_t kMostEntries = 100'000;
  static constexpr int64_t kMostBytes = int64_t{32} << 30;

  /// The archive's own folder names are never used, so that nothing can land outside.
  void unpack_file(const std::filesystem::path& path, int64_t claimed_size) {
    if (is_macos_companion(path.native())) return;
    const auto [folder, fresh] = folders_.try_emplace(path.parent_path(), into_ / std::to_string(folders_.size()));
    if (fresh) std::filesystem::create_directories(folder->second);
    std::ofstream out(folder->second / path.filename(), std::ios::binary);
    for (la_ssize_t length = 0; out; out.write(buffer_.data(), length)) {
      if (claimed_size > kMostBytes || bytes_ > kMostBytes)
        refuse(fmt::format("it unpacks to over {}", size_text(kMostBytes)));
      length = archive_read_data(archive_.get(), buffer_.data(), buffer_.size());
      if (length < 0) fail_to_read();
      if (length == 0) break;
      bytes_ += length;
    }
    if (!out.flush()) refuse(fmt::format("{} cannot be written to {}", path.filename().native(), into_.native()));
  }

  [[noreturn]] void fail_to_read() const {
    const char* reason = archive_error_string(archive_.get());
    refuse(fmt::format("it is damaged or cut short ({})", reason != nullptr ? reason : "no reason given"));
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw BadInput(fmt::format("cannot unpack {}: {}", file_.native(), reason));
  }

  std::filesystem::path file_;
  std::filesystem::path into_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  std::vector<char> buffer_ = std::vector<char>(256 << 10);
  std::map<std::filesystem::path, std::filesystem::path> folders_;
  size_t entries_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

std::vector<std::filesystem::path> unpack_archive(const std::filesystem::path& file,
                                                  const std::filesystem::path& into) {
  return Unpacker(file, into).unpack();
}

}  // namespace hipsentry
