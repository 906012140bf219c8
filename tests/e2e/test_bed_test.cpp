// The simulated GPU itself, with no shim: other tests lean on what it does.
#include "tests/support/bed.h"

namespace hipsentry::test {
namespace {

TEST_CASE("kernels run on every simulated machine, and fault where they leave their memory") {
  for (const std::string& runtime : runtimes()) {
    for (const std::string& devices : kMachines) {
      INFO(runtime << " on " << devices);
      const Outcome right = execute(Folder(), scenario(runtime, "adds_vectors", true), on_simulated_gpu(devices));
      CHECK(right.code == 0);
      CHECK(right.out == "every sum is right\n");
    }
    const Outcome wrong = execute(Folder(), scenario(runtime, "adds_vectors"), on_simulated_gpu("smallbar:512"));
    CHECK_THAT(wrong.err,
               contains(runtime == "rocm7" ? "hipErrorIllegalAddress" : "Memory access fault by GPU node-1"));
  }
}

}  // namespace
}  // namespace hipsentry::test
