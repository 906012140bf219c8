// The C library's functions through which ROCr finds the driver. Whatever else they are asked for is passed on.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "tests/simgpu/driver.h"
#include "tests/simgpu/topology.h"

namespace {

/// dlsym would be hipsentry's, which is what is being tested.
template <class Function>
Function* in_libc(const char* name) {
  return reinterpret_cast<Function*>(dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"));
}

/// The folder of nodes, while it is being read. ROCr lists no other, and this one on one thread.
struct NodeListing {
  size_t next = 0;
  dirent entry{};
} node_listing;

bool is_node_listing(const DIR* folder) { return folder == static_cast<void*>(&node_listing); }

}  // namespace

SIMGPU_EXPORT int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const auto mode = va_arg(rest, mode_t);
  va_end(rest);
  const std::optional<int> device = simgpu::open_device(path);
  return device ? *device : openat(AT_FDCWD, path, flags, mode);
}

SIMGPU_EXPORT FILE* fopen(const char* path, const char* mode) {
  static auto* const real = in_libc<FILE*(const char*, const char*)>("fopen");
  const std::optional<std::string> content = path != nullptr ? simgpu::topology_file(path) : std::nullopt;
  if (!content) return real(path, mode);
  // A C++ stream reads from the descriptor, so fmemopen would not do.
  const int file = memfd_create("topology", MFD_CLOEXEC);
  return pwrite(file, content->data(), content->size(), 0) >= 0 ? fdopen(file, "r") : nullptr;
}

SIMGPU_EXPORT [[gnu::alias("fopen")]] FILE* fopen64(const char* path, const char* mode);

SIMGPU_EXPORT DIR* opendir(const char* path) {
  static auto* const real = in_libc<DIR*(const char*)>("opendir");
  if (path != simgpu::kNodesFolder) return real(path);
  node_listing = {};
  return reinterpret_cast<DIR*>(&node_listing);
}

SIMGPU_EXPORT dirent* readdir(DIR* folder) {
  static auto* const real = in_libc<dirent*(DIR*)>("readdir");
  if (!is_node_listing(folder)) return real(folder);
  if (node_listing.next > simgpu::machine().gpus.size()) return nullptr;
  std::snprintf(node_listing.entry.d_name, sizeof node_listing.entry.d_name, "%zu", node_listing.next++);
  return &node_listing.entry;
}

SIMGPU_EXPORT int closedir(DIR* folder) {
  static auto* const real = in_libc<int(DIR*)>("closedir");
  return is_node_listing(folder) ? 0 : real(folder);
}

SIMGPU_EXPORT int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* args = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) return static_cast<int>(syscall(SYS_ioctl, descriptor, request, args));
  simgpu::Driver& driver = simgpu::Driver::of_this_process();
  // The driver refuses a descriptor that came through a fork.
  const int error = driver.physical.is_file(descriptor) ? simgpu::serve_ioctl(driver, _IOC_NR(request), args) : EBADF;
  if (error != 0) errno = error;
  return error == 0 ? 0 : -1;
}
