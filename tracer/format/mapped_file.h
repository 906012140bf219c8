// A file that is appended to through a shared mapping, so that what was written survives any death of the process.
//
// No descriptor stays open: the program may close them all and reuse the numbers. Space is claimed by writing
// blanks, so a full disk is an error here and never a SIGBUS later, and the unused end is valid in JSON.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace hipsentry {

/// Failures throw std::system_error. Not thread-safe.
class MappedFile {
 public:
  /// Creates the file, which must not exist, not even as a link.
  MappedFile(std::string path, size_t capacity);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  bool fits(size_t bytes) const { return size_ + bytes <= capacity_; }
  size_t size() const { return size_; }
  const std::string& path() const { return path_; }

  /// Appends one whole line, which must fit. Its newline is written last, so a torn line has none.
  void append(std::string_view line);
  void overwrite(size_t offset, std::string_view text);

  /// Cuts off the blanks. Appending may go on.
  void trim();

 private:
  class Descriptor;

  [[gnu::cold]] void grow(size_t needed);
  [[gnu::cold]] void append_unmapped(std::string_view line);

  std::string path_;
  size_t capacity_;
  ino_t inode_ = 0;
  char* mapping_ = nullptr;  ///< Null on a file system without shared mappings, where each append is a write.
  size_t size_ = 0;
  size_t claimed_ = 0;
};

/// Waits until the file's contents are on the disk. A file that is gone needs nothing.
void sync_file(const std::string& path);

}  // namespace hipsentry
