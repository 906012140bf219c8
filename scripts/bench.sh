#!/usr/bin/env bash
# Measures the figures in docs/performance.md. Arguments go to Google Benchmark.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/debian-suites.sh
source "$root/scripts/debian-suites.sh"

install_packages time
conda_environment hip-6.3.3 hip-runtime-amd=6.3.3
conda_environment python-3.12 python=3.12
unpack_rocm_7
configure
cmake --build "$build"
"$build/tests/benchmarks" "$@"
