#include "tracer/write/mapped_file.h"

#include <atomic>
#include <cstring>

namespace hipsentry {

MappedFile::MappedFile(std::string path, size_t capacity)
    : space_(std::make_shared<FileSpace>(std::move(path), capacity)),
      mapping_(space_->mapping()),
      capacity_(capacity) {}

void MappedFile::append(std::string_view line) {
  if (mapping_ == nullptr) {
    space_->write(size_, line);
    size_ += line.size();
    return;
  }
  if (size_ + line.size() > claimed_) grow(size_ + line.size());
  append_at_once(line);
}

bool MappedFile::append_at_once(std::string_view line) {
  if (size_ + line.size() > claimed_) return false;
  char* start = mapping_ + size_;
  size_ += line.size();
  const size_t length = line.size() - 1;
  volatile char* newline = start + length;
  *newline = ' ';  // A kill tends to land on a page fault, so any fault is taken before half a line is there.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::memcpy(start, line.data(), length);
  constexpr size_t kAhead = 1024;  // The place for later lines arrives in the caches while the program goes on.
  prefetch(start + kAhead, 3);
  if (length > 3 * kCacheLine) prefetch(start + kAhead + 3 * kCacheLine, 3);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *newline = '\n';
  return true;
}

void MappedFile::overwrite(size_t offset, std::string_view text) {
  if (mapping_ != nullptr) {
    std::memcpy(mapping_ + offset, text.data(), text.size());
  } else {
    space_->write(offset, text);
  }
}

void MappedFile::trim() {
  claimed_ = size_;
  space_->trim(size_);
}

void MappedFile::grow(size_t needed) {
  claimed_ = space_->claim(needed);
  if (on_growth && claimed_ >= FileSpace::kLargestStep) on_growth();
}

}  // namespace hipsentry
