// A file that is appended to through a shared mapping, so that what was written survives any death of the process.
#pragma once

#include <functional>
#include <memory>

#include "tracer/base/hints.h"
#include "tracer/write/file_space.h"

namespace hipsentry {

/// Failures throw std::system_error. Not thread-safe.
class MappedFile {
 public:
  /// Creates the file, which must not exist, not even as a link.
  MappedFile(std::string path, size_t capacity);

  bool fits(size_t bytes) const { return size_ + bytes <= capacity_; }
  size_t size() const { return size_; }
  const std::shared_ptr<FileSpace>& space() const { return space_; }

  /// Appends one whole line, which must fit. Its newline is written last, so a torn line has none.
  void append(std::string_view line);
  /// The same, if that needs no system call.
  HIPSENTRY_FREQUENT bool append_at_once(std::string_view line);
  void overwrite(size_t offset, std::string_view text);

  /// Cuts off the blanks. Appending may go on.
  void trim();

  /// Told whenever a large file has moved on to new space, so that the next can be claimed on another thread.
  std::function<void()> on_growth;

 private:
  void grow(size_t needed);

  std::shared_ptr<FileSpace> space_;
  char* mapping_;
  size_t capacity_;
  size_t size_ = 0;
  size_t claimed_ = 0;
};

}  // namespace hipsentry
