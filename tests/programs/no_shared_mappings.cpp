// Preloaded, it makes the current folder's file system one that cannot map a file for sharing, as some network and
// FUSE ones cannot.
#include <linux/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

extern "C" [[gnu::visibility("default")]] long mmap(void* address, size_t size, int protection, int flags, int file,
                                                    off_t offset) {
  struct stat mapped {};
  struct stat folder {};
  const bool is_here = fstat(file, &mapped) == 0 && stat(".", &folder) == 0 && mapped.st_dev == folder.st_dev;
  if ((flags & MAP_SHARED) == 0 || !is_here) return syscall(SYS_mmap, address, size, protection, flags, file, offset);
  std::fputs("a shared mapping was refused\n", stderr);
  errno = ENODEV;
  return -1;
}
