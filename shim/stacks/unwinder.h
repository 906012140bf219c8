// Captures the calling thread's return addresses, with libunwind if it is installed.
#pragma once

#include <span>
#include <vector>

#include "shim/interpose/loaded_object.h"

namespace hipsentry {

/// Thread-safe. Use it under a ForkShield, since the library has locks.
class Unwinder {
 public:
  /// Call with no lock held, since it waits for the dynamic linker.
  static std::optional<LoadedObject> open_library();

  /// Without a library, it uses the C library's far slower backtrace().
  explicit Unwinder(const std::optional<LoadedObject>& library);

  /// Returns how many addresses it stored, innermost first.
  size_t unwind(std::span<void*> addresses) const;

  /// The words on the thread's stack that lead from each frame to the next: the return addresses, innermost first and
  /// up to the `count`th that is not the shim's, and the saved frame pointers. Empty if a return address is not where a
  /// call leaves it, as in a signal handler. Slow.
  std::vector<void* const*> find_frame_links(size_t count) const;

 private:
  std::optional<LoadedObject> library_;
  int (*backtrace_)(void** addresses, int size);
};

bool is_shim_code(const void* address);

}  // namespace hipsentry
