#include "tracer/format/mapped_file.h"

#include <atomic>
#include <cstring>

#include "tracer/prefetch.h"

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

[[gnu::hot]] bool MappedFile::append_at_once(std::string_view line) {
  if (size_ + line.size() > claimed_) [[unlikely]]
    return false;
  char* start = mapping_ + size_;
  size_ += line.size();
  const size_t length = line.size() - 1;
  volatile char* newline = start + length;
  *newline = ' ';  // A kill tends to land on a page fault, so take that before the line is half there.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (length >= kCacheLine) [[likely]] {
    const auto copy_piece = [&](size_t offset) {
      constexpr size_t kAhead = 1024;  // The next lines' place can arrive while the program goes on.
      std::memcpy(start + offset, line.data() + offset, kCacheLine);
      __builtin_prefetch(start + offset + kAhead, 1);
    };
    for (size_t offset = 0; offset < length - kCacheLine; offset += kCacheLine) copy_piece(offset);
    copy_piece(length - kCacheLine);
  } else {
    std::memcpy(start, line.data(), length);
  }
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
