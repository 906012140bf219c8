// Preloaded, it makes every file system one that cannot map a file for sharing, as some network and FUSE ones cannot.
#include <linux/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

extern "C" [[gnu::visibility("default")]] long mmap(void* address, size_t size, int protection, int flags, int file,
                                                    off_t offset) {
  if ((flags & MAP_SHARED) == 0 || file < 0) return syscall(SYS_mmap, address, size, protection, flags, file, offset);
  std::fputs("a shared mapping was refused\n", stderr);
  errno = ENODEV;
  return -1;
}
