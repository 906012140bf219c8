#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them. Arguments go to ctest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages python3-torch jq zstd
conda_environment hip-6.3.3 hip-runtime-amd=6.3.3
configure ${CI:+-DHIPSENTRY_WERROR=ON}
cmake --build "$build"
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
