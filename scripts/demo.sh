#!/usr/bin/env bash
# Builds hipsentry, runs a program with a use-after-free under it, and shows the report.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

configure
cmake --build "$build" --target hipsentry shim simgpu stale_cache-system

simulated_gpu=
if [[ -r /dev/kfd && -w /dev/kfd ]]; then
  echo "Running tests/programs/stale_cache.hip on this machine's AMD GPU."
else
  echo "There is no AMD GPU here, so tests/programs/stale_cache.hip runs on hipsentry's simulated GPU, under the real HIP and ROCr."
  simulated_gpu=$build/tests/simgpu/libsimgpu.so
fi
trace=$build/demo-trace
rm -rf "$trace"
ulimit -c 0
# The program faults, and the report exits with 1 because it has an error.
(LD_PRELOAD=$simulated_gpu "$build/bin/hipsentry" run -o "$trace" -- "$build/tests/programs/stale_cache-system" || true) >/dev/null 2>&1
echo "\$ hipsentry report $trace"
"$build/bin/hipsentry" report "$trace" || (($? == 1))
