// The disk space of a mapped file.
//
// No descriptor stays open: the program may close them all and reuse the numbers. Space is claimed by writing
// blanks, so a full disk is an error here and never a SIGBUS later, and the unused end is valid in JSON.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>
#include <string_view>

namespace hipsentry {

/// Failures throw std::system_error. Thread-safe, so that a helper can claim space ahead of the writer.
class FileSpace {
 public:
  static constexpr size_t kLargestStep = 1 << 20;

  /// Creates the file, which must not exist, not even as a link.
  FileSpace(std::string path, size_t capacity);
  FileSpace(const FileSpace&) = delete;
  FileSpace& operator=(const FileSpace&) = delete;
  ~FileSpace();

  const std::string& path() const { return path_; }

  /// Null on a file system without shared mappings. There, nothing is claimed and `write` does the writing.
  char* mapping() const { return mapping_; }
  void write(size_t offset, std::string_view text);

  /// Makes at least `needed` bytes of the mapping writable, and returns how many are.
  size_t claim(size_t needed);

  /// Claims the step after the one that `claim` gave. It leaves any failure for `claim` to meet. Returns whether the
  /// whole capacity is claimed.
  bool claim_ahead();

  /// Gives back all past `size`.
  void trim(size_t size);

  /// Waits until the first `size` bytes are on the disk.
  void sync(size_t size);

 private:
  class Descriptor;

  void extend(size_t needed);

  const std::string path_;
  const size_t capacity_;
  ino_t inode_ = 0;
  char* mapping_ = nullptr;

  std::mutex mutex_;
  size_t claimed_ = 0;
  size_t given_ = 0;  ///< What `claim` last returned, or zero after a trim.
};

/// Waits until the file's contents are on the disk. A file that is gone needs nothing.
void sync_file(const std::string& path);

}  // namespace hipsentry
