#include "tracer/format/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <system_error>

#include "tracer/values.h"

namespace hipsentry {
namespace {

// Opening, writing and closing use syscall(), because the C library's versions are cancellation points, and a
// thread must not be cancelled while it holds the recorder's lock.
int open_file(const std::string& path, int flags) {
  return static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK, 0600));
}

[[noreturn]] void fail(int code, const std::string& path) {
  throw std::system_error(code, std::generic_category(), path);
}

}  // namespace

/// The file, opened for a moment.
class MappedFile::Descriptor {
 public:
  Descriptor(MappedFile& file, int flags) : path_(file.path_), number_(open_file(path_, O_RDWR | flags)) {
    if (number_ < 0) fail(errno, path_);
    struct stat status {};
    fstat(number_, &status);
    if ((flags & O_CREAT) != 0) file.inode_ = status.st_ino;
    if (status.st_ino != file.inode_ || !S_ISREG(status.st_mode)) {
      syscall(SYS_close, number_);
      fail(ESTALE, path_);
    }
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { syscall(SYS_close, number_); }

  int number() const { return number_; }

  void write(size_t offset, std::string_view text) const {
    // Writing past this limit would raise SIGXFSZ and kill the program.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + text.size() > limit.rlim_cur) fail(EFBIG, path_);
    while (!text.empty()) {
      const long written = syscall(SYS_pwrite64, number_, text.data(), text.size(), offset);
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) fail(written < 0 ? errno : ENOSPC, path_);
      offset += static_cast<size_t>(written);
      text.remove_prefix(static_cast<size_t>(written));
    }
  }

 private:
  const std::string& path_;
  int number_;
};

MappedFile::MappedFile(std::string path, size_t capacity) : path_(std::move(path)), capacity_(capacity) {
  const Descriptor file(*this, O_CREAT | O_EXCL);
  void* mapping = mmap(nullptr, capacity_, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (mapping != MAP_FAILED) mapping_ = static_cast<char*>(mapping);
}

MappedFile::~MappedFile() {
  if (mapping_ != nullptr) munmap(mapping_, capacity_);
}

[[gnu::hot]] void MappedFile::append(std::string_view line) {
  if (mapping_ == nullptr) return append_unmapped(line);
  if (size_ + line.size() > claimed_) grow(size_ + line.size());
  char* start = mapping_ + size_;
  volatile char* newline = start + line.size() - 1;
  *newline = ' ';  // A kill tends to land on a page fault, so take that before the line is half there.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::memcpy(start, line.data(), line.size() - 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  *newline = '\n';
  size_ += line.size();
  // The next line's place can arrive while the program goes on.
  constexpr size_t kCacheLine = 64;
  for (size_t ahead = 1; ahead <= 5; ++ahead) __builtin_prefetch(mapping_ + size_ + ahead * kCacheLine, 1);
}

void MappedFile::append_unmapped(std::string_view line) {
  Descriptor(*this, 0).write(size_, line);
  claimed_ = size_ += line.size();
}

void MappedFile::overwrite(size_t offset, std::string_view text) {
  if (mapping_ != nullptr) {
    std::memcpy(mapping_ + offset, text.data(), text.size());
  } else {
    Descriptor(*this, 0).write(offset, text);
  }
}

void MappedFile::trim() {
  if (claimed_ == size_) return;
  const Descriptor file(*this, 0);
  if (ftruncate(file.number(), static_cast<off_t>(size_)) == 0) claimed_ = size_;
}

void MappedFile::grow(size_t needed) {
  constexpr size_t kSmallestStep = 16 << 10;
  constexpr size_t kLargestStep = 1 << 20;
  const size_t step = std::clamp(claimed_, kSmallestStep, kLargestStep);
  const size_t target = std::min(round_up(std::max(needed, claimed_ + step), kPageSize), capacity_);
  const Descriptor file(*this, 0);
  const std::string blanks(std::min<size_t>(target - claimed_, 256 << 10), ' ');
  const size_t start = claimed_ / kPageSize * kPageSize;
  while (claimed_ < target) {
    const size_t length = std::min(blanks.size(), target - claimed_);
    file.write(claimed_, {blanks.data(), length});
    claimed_ += length;
  }
  // One call instead of a fault for each page. A kernel that lacks it takes the faults.
  constexpr int kPopulateWrite = 23;
  if (madvise(mapping_ + start, claimed_ - start, kPopulateWrite) != 0 && errno == EFAULT) fail(ENOSPC, path_);
}

void sync_file(const std::string& path) {
  const int number = open_file(path, O_RDONLY);
  if (number < 0) return;
  syscall(SYS_fsync, number);
  syscall(SYS_close, number);
}

}  // namespace hipsentry
