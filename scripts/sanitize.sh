#!/usr/bin/env bash
# Runs the tests of the tracer and the memory policies under ASan with UBSan, and under TSan.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# The sanitizers of GCC 12 cannot start under the wide address randomisation of recent kernels.
build_and_test() {
  setarch --addr-no-randomize cmake --build "$build" --target core_tests
  setarch --addr-no-randomize "$build/tests/core_tests" 2>&1 | sed "s/^/-fsanitize=$sanitizers: /"
}

# Side by side, since each leaves a core idle for much of its time.
jobs=()
for sanitizers in address,undefined thread; do
  build=$root/build/sanitize-${sanitizers%,*}
  configure -DCMAKE_BUILD_TYPE=Sanitize \
    -DCMAKE_CXX_FLAGS="-g1 -fsanitize=$sanitizers -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
  build_and_test &
  jobs+=($!)
done
failed=0
for job in "${jobs[@]}"; do wait "$job" || failed=1; done
exit "$failed"
