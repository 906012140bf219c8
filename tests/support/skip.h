// Skipping a test for want of something that is not installed. In CI that is a failure.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace hipsentry::test {

inline bool something_skipped = false;

/// Returns `present`, and if it is false says by name what is skipped.
inline bool have(bool present, const std::string& what) {
  if (!present) std::printf("SKIPPED: the part of this test that needs %s\n", what.c_str());
  something_skipped |= !present;
  return present;
}

inline int exit_code_for_skips() {
  constexpr int kSkipped = 77;
  if (!something_skipped) return 0;
  return std::getenv("CI") != nullptr ? 1 : kSkipped;
}

}  // namespace hipsentry::test
