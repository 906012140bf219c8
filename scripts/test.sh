#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them. Arguments go to ctest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/debian-suites.sh
source "$root/scripts/debian-suites.sh"

install_packages python3-torch python3-jsonschema python3-pytest gdb jq zstd file dpkg-dev
# Ubuntu has Chromium only as a snap; there, the one test that needs it skips.
command -v chromium >/dev/null || grep -qs ID=ubuntu /etc/os-release || install_packages chromium
conda_environment hip-6.3.3 hip-runtime-amd=6.3.3
for version in 3.9 3.10 3.11 3.12 3.13 3.14 3.15; do conda_environment "python-$version" "python=$version"; done
for version in 3.13 3.14; do conda_environment "python-${version}t" "python-freethreading=$version"; done
unpack_rocm_7
configure
cmake --build "$build"
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
say_what_was_refused
