#include "shim/record/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "shim/interpose/fork_shield.h"
#include "shim/interpose/routing.h"

namespace hipsentry {
namespace {

using Backtrace = int (*)(void** addresses, int size);
std::atomic<Backtrace> unwinder = nullptr;

// libunwind tests whether an address is readable by writing one byte from it into a pipe that it keeps open, after
// draining one byte. If the program closes that pipe and reuses the numbers, libunwind reads and writes the program's
// files. So its imports are rebound: the pipe is never made, and the test uses no descriptor.

long probe_readable(const void* address) {
  // The kernel reads the mask before it looks at the bad first argument.
  const auto word = reinterpret_cast<uintptr_t>(address) & ~uintptr_t{7};
  if (word != 0 && syscall(SYS_rt_sigprocmask, -1, word, nullptr, _NSIG / 8) != 0 && errno == EINVAL) return 1;
  errno = EFAULT;
  return -1;
}

int no_pipe(int* descriptors) {
  descriptors[0] = descriptors[1] = INT_MAX;
  return 0;
}

long read_unless_draining(int descriptor, void* buffer, size_t size) {
  if (size != 1) return syscall(SYS_read, descriptor, buffer, size);
  errno = EAGAIN;
  return -1;
}

long write_unless_probing(int descriptor, const void* buffer, size_t size) {
  return size == 1 ? probe_readable(buffer) : syscall(SYS_write, descriptor, buffer, size);
}

long syscall_unless_probing(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_write && c == 1) return probe_readable(reinterpret_cast<const void*>(b));
  return syscall(number, a, b, c, d, e, f);
}

void* replacement_for(std::string_view import) {
  if (import == "pipe" || import == "pipe2") return reinterpret_cast<void*>(no_pipe);
  if (import == "read" || import == "__read_chk") return reinterpret_cast<void*>(read_unless_draining);
  if (import == "write") return reinterpret_cast<void*>(write_unless_probing);
  if (import == "syscall") return reinterpret_cast<void*>(syscall_unless_probing);
  return nullptr;
}

}  // namespace

void load_unwinder() {
  if (unwinder != nullptr) return;
  // In a local scope, because libunwind also exports _Unwind_RaiseException.
  void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? real_dlsym()(library, "unw_backtrace") : nullptr;
  const auto object = LoadedObject::containing(function);
  if (!object) {
    dlerror();
    std::array<void*, 1> first{};
    backtrace(first.data(), 1);  // The first call loads a library.
    unwinder = backtrace;
    return;
  }
  static std::mutex mutex;
  const Lock lock(mutex);
  if (unwinder == nullptr)
    object->rebind([](const char* import, void* /*current*/) { return replacement_for(import); });
  unwinder = reinterpret_cast<Backtrace>(function);
}

bool has_fast_unwinder() { return unwinder != backtrace; }

size_t unwind(std::span<void*> addresses) {
  return static_cast<size_t>(std::max(unwinder.load()(addresses.data(), static_cast<int>(addresses.size())), 0));
}

}  // namespace hipsentry
