// Hides the failures of a policy's own calls from the program's last error.
//
// Up to ROCm 6.4 every call sets the last error, so a success leaves none. From ROCm 7 a failure stays until it is
// read, so the program's own earlier error has to be put back. The runtime cannot be told to do that, and so the
// hooks of hipGetLastError and hipPeekAtLastError give it out.
#pragma once

#include "shim/hip/runtime.h"

namespace hipsentry {

class LastErrorKeeper {
 public:
  explicit LastErrorKeeper(const HipRuntime& runtime)
      : runtime_(runtime), earlier_(runtime.invoke("hipPeekAtLastError")) {
    if (earlier_ == Call::kSuccess) return;
    int version = 0;
    runtime.invoke("hipRuntimeGetVersion", &version);
    earlier_ = runtime.invoke("hipPeekAtLastError");  // Still there only if this runtime keeps errors.
  }

  /// Leaves the last error as a successful call would have.
  void restore() const {
    runtime_.invoke("hipGetLastError");
    if (earlier_ != Call::kSuccess) this_thread().displaced_error = earlier_;
  }

 private:
  const HipRuntime& runtime_;
  int earlier_;
};

}  // namespace hipsentry
