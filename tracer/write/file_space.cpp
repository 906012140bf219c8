#include "tracer/write/file_space.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "tracer/base/values.h"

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
class FileSpace::Descriptor {
 public:
  Descriptor(FileSpace& file, int flags) : path_(file.path_), number_(open_file(path_, O_RDWR | flags)) {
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

FileSpace::FileSpace(std::string path, size_t capacity) : path_(std::move(path)), capacity_(capacity) {
  const Descriptor file(*this, O_CREAT | O_EXCL);
  void* mapping = mmap(nullptr, capacity_, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (mapping != MAP_FAILED) mapping_ = static_cast<char*>(mapping);
}

FileSpace::~FileSpace() {
  if (mapping_ != nullptr) munmap(mapping_, capacity_);
}

void FileSpace::write(size_t offset, std::string_view text) { Descriptor(*this, 0).write(offset, text); }

size_t FileSpace::claim(size_t needed) {
  const std::lock_guard lock(mutex_);
  if (needed > claimed_) extend(needed);
  return given_ = claimed_;
}

bool FileSpace::claim_ahead() {
  const std::lock_guard lock(mutex_);
  try {
    if (given_ == claimed_ && claimed_ < capacity_) extend(claimed_ + 1);
  } catch (const std::system_error&) {
    return false;
  }
  return claimed_ == capacity_;
}

void FileSpace::trim(size_t size) {
  const std::lock_guard lock(mutex_);
  given_ = 0;
  if (claimed_ <= size) return;
  const Descriptor file(*this, 0);
  if (ftruncate(file.number(), static_cast<off_t>(size)) == 0) claimed_ = size;
}

void FileSpace::extend(size_t needed) {
  constexpr size_t kSmallestStep = 16 << 10;
  const size_t step = std::clamp(claimed_, kSmallestStep, kLargestStep);
  const size_t target = std::min(round_up(std::max(needed, claimed_ + step), kPageSize), capacity_);
  const Descriptor file(*this, 0);
  const std::string blanks(std::min<size_t>(target - claimed_, 256 << 10), ' ');
  for (size_t end = claimed_; end < target; end += blanks.size())
    file.write(end, {blanks.data(), std::min(blanks.size(), target - end)});
  // One call instead of a fault for each page. A kernel that lacks it takes the faults.
  constexpr int kPopulateWrite = 23;
  const size_t start = claimed_ / kPageSize * kPageSize;
  if (madvise(mapping_ + start, target - start, kPopulateWrite) != 0 && errno == EFAULT) fail(ENOSPC, path_);
  claimed_ = target;
}

void FileSpace::sync(size_t size) {
  if (mapping_ == nullptr) return sync_file(path_);
  // The kernel protects each mapped page that it writes out, and interrupts the program's threads to do so. So it is
  // kept from the blanks, and the full pages are unmapped first.
  madvise(mapping_, size / kPageSize * kPageSize, MADV_DONTNEED);
  syscall(SYS_msync, mapping_, size, MS_SYNC);
}

void sync_file(const std::string& path) {
  const int number = open_file(path, O_RDONLY);
  if (number < 0) return;
  syscall(SYS_fsync, number);
  syscall(SYS_close, number);
}

}  // namespace hipsentry
