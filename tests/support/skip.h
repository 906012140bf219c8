// Skipping a test for want of something that is not installed. In CI that is a failure, unless the package archive
// refused to serve it.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace hipsentry::test {

inline bool something_skipped = false;
inline bool skipped_without_excuse = false;

/// Returns `present`, and if it is false says by name what is skipped.
inline bool have(bool present, const std::string& what, bool refused = false) {
  if (present) return true;
  std::printf("SKIPPED: the part of this test that needs %s%s\n", what.c_str(), refused ? ", which apt refused" : "");
  something_skipped = true;
  skipped_without_excuse |= !refused;
  return false;
}

inline int exit_code_for_skips() {
  constexpr int kSkipped = 77;
  if (!something_skipped) return 0;
  return skipped_without_excuse && std::getenv("CI") != nullptr ? 1 : kSkipped;
}

}  // namespace hipsentry::test
