// Runs each planted bug and its corrected twin under the checker, and says what was caught.
#pragma once

#include <string>

#include "tools/json.h"

namespace hipsentry {

struct SelfTest {
  Json json;
  size_t passed = 0;
  size_t failed = 0;  ///< A bug was missed, or a twin was blamed or broken. The rest could not run.
};

/// Unless `quiet`, it prints each result as it comes, since a GPU fault may take the machine down.
SelfTest run_self_test(const std::string& runtime, bool with_fault, bool quiet);

}  // namespace hipsentry
