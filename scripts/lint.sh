#!/usr/bin/env bash
# Runs clang-format, clang-tidy and shellcheck on all code. The build folder must have been built.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
cd "$root"

install_packages clang-format clang-tidy shellcheck jq git
files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.cpp' '*.h' '*.hip' '*.cu' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck --external-sources

# The build's batches of files are checked as they are compiled, which reads each large header once a batch.
tidy() {
  if [[ $1 == *.hip ]]; then
    clang-tidy --quiet "$1" -- -x hip --cuda-host-only -nogpulib -nogpuinc -std=c++17 -D__HIP_PLATFORM_AMD__ \
      -include __clang_hip_runtime_wrapper.h -Ishim/include -DCODE_OBJECT='""' -Wno-deprecated-declarations
  else
    clang-tidy --quiet -p "$build" --config-file=.clang-tidy --extra-arg=-Wno-ignored-optimization-argument "$1"
  fi 2> >(grep -v 'warnings\? generated' >&2)
}
export -f tidy
export build
# shellcheck disable=SC2016
{ jq -r '.[].file' "$build/compile_commands.json" | sort -u; files '*.hip'; } | xargs -P "$(nproc)" -n 1 bash -c 'tidy "$0"'
