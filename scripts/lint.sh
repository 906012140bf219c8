#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck, ruff, mypy and the check of the folders' order on all code. The build folder must have been built.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
cd "$root"

# Version 22 leaves the system's headers alone, which more than halves its time.
clang_tidy=clang-tidy-22
apt-cache show "$clang_tidy" &>/dev/null || clang_tidy=clang-tidy
install_packages clang-format "$clang_tidy" shellcheck jq git
files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.cpp' '*.h' '*.hip' '*.cu' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck --external-sources
scripts/check-layers.sh
conda_environment python-lint ruff mypy pytest
"$cache/python-lint/bin/ruff" check --quiet
"$cache/python-lint/bin/mypy"

# The build's batches of files are checked as they are compiled, which reads each large header once a batch.
tidy() {
  if [[ $1 == *.hip ]]; then
    "$clang_tidy" --quiet --config-file=.clang-tidy "$1" -- -x hip --cuda-host-only -nogpulib -nogpuinc -std=c++17 -D__HIP_PLATFORM_AMD__ \
      -include __clang_hip_runtime_wrapper.h -D__AMDGCN_WAVEFRONT_SIZE=64 -Ishim/include -DCODE_OBJECT='""' -Wno-deprecated-declarations
  else
    "$clang_tidy" --quiet -p "$build" --config-file=.clang-tidy --extra-arg=-Wno-ignored-optimization-argument \
      --extra-arg=-Wno-deprecated-declarations "$1"
  fi 2> >(grep -v 'warnings\? generated' >&2)
}
export -f tidy
export build clang_tidy
# shellcheck disable=SC2016
{ jq -r '.[].file' "$build/compile_commands.json" | sort -u; ls -S "$build"/tests/programs/*.hip; } | xargs -P "$(nproc)" -n 1 bash -c 'tidy "$0"'
