#include "tracer/format/mapped_file.h"

#include <atomic>
#include <cstring>

#include "tracer/prefetch.h"

namespace hipsentry {

MappedFile::MappedFile(std::string path, size_t capacity)
    : space_(std::make_shared<FileSpace>(std::move(path), capacity)),
      mapping_(space_->mapping()),
      capacity_(capacity) {}

[[gnu::hot]] void MappedFile::append(std::string_view line) {
  if (mapping_ == nullptr) [[unlikely]] {
    space_->write(size_, line);
    size_ += line.size();
    return;
  }
  if (size_ + line.size() > claimed_) grow(size_ + line.size());
  char* start = mapping_ + size_;
  volatile char* newline = start + line.size() - 1;
  *newline = ' ';  // A kill tends to land on a page fault, so take that before the line is half there.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::memcpy(start, line.data(), line.size() - 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *newline = '\n';
  size_ += line.size();
  // The next lines' place can arrive while the program goes on.
  constexpr size_t kAhead = 1024;
  for (size_t offset = 0; offset < std::min(line.size(), kAhead); offset += kCacheLine)
    __builtin_prefetch(mapping_ + size_ + kAhead - offset, 1);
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
