// For code that runs inside the program's calls.
#pragma once

#include <cerrno>

namespace hipsentry {

/// The program sees errno as its own calls left it.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace hipsentry
