#define CATCH_CONFIG_RUNNER
#include <sys/resource.h>

#include "tests/support/catch.h"
#include "tests/support/skip.h"

// Weak, since the benchmarks use the test bed with a main of their own.
[[gnu::weak]] int main(int argc, char** argv) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);  // Many of the programs abort on purpose.
  const int failures = Catch::Session().run(argc, argv);
  return failures != 0 ? 1 : hipsentry::test::exit_code_for_skips();
}
