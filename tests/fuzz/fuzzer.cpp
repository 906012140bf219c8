// libFuzzer's entry. FUZZ_TARGET is "trace", "log" or "code-object".
#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace hipsentry::test;
  static const std::string target = std::getenv("FUZZ_TARGET");
  (target == "trace" ? read_as_trace : target == "log" ? read_as_log : read_as_code_object)(std::string(data, size));
  return 0;
}
