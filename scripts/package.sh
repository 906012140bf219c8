#!/usr/bin/env bash
# Makes a tarball and a manylinux_2_28 wheel in dist/. They need only glibc 2.28. This needs micromamba, and no root.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

command -v micromamba >/dev/null || { echo "scripts/package.sh needs micromamba" >&2; exit 1; }
# libarchive's other build links LZO, which is under the GPL.
CONDA_OVERRIDE_GLIBC=2.28 conda_environment packaging gxx_linux-64=14 sysroot_linux-64=2.28 cmake ninja \
  patchelf python=3.12 libunwind fmt nlohmann_json simdjson elfutils cli11 'libarchive=*=lgpl*' zlib icu utfcpp tsl_robin_map
tools=$cache/packaging
work=$root/build-package
export PATH=$tools/bin:$PATH
export CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++

cmake -S "$root" -B "$work" -G Ninja -DBUILD_TESTING=OFF -DCMAKE_PREFIX_PATH="$tools" \
  -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DCMAKE_EXE_LINKER_FLAGS="-L$tools/lib" >/dev/null
cmake --build "$work"
rm -rf "$work/installed"
cmake --install "$work" --prefix "$work/installed" --strip >/dev/null
PYTHONPATH=$root/python/backend python "$root/scripts/bundle.py" "$tools" "$work/installed" "$root/dist"
