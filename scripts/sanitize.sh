#!/usr/bin/env bash
# Runs the tracer's tests under ASan with UBSan, and under TSan.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

for sanitizers in address,undefined thread; do
  build=$root/build/sanitize-${sanitizers%,*}
  configure -DCMAKE_BUILD_TYPE=Sanitize \
    -DCMAKE_CXX_FLAGS="-g1 -fsanitize=$sanitizers -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
  # The sanitizers of GCC 12 cannot start under the wide address randomisation of recent kernels.
  setarch --addr-no-randomize cmake --build "$build" --target tracer_tests
  echo "The tracer's tests under -fsanitize=$sanitizers:"
  setarch --addr-no-randomize "$build/tests/tracer_tests"
done
