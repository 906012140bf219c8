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

configure_with() {
  cmake -S "$root" -B "$work" -G Ninja -DBUILD_TESTING=OFF -DCMAKE_PREFIX_PATH="$tools" \
    -DCMAKE_CXX_FLAGS="${CXXFLAGS:-} $*" -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF \
    -DCMAKE_EXE_LINKER_FLAGS="-L$tools/lib" >/dev/null
}

# Runs a made-up training step under the shim. It needs no GPU.
run_training_step() {
  local from=$root/tests/programs to=$work/training
  rm -rf "$to" && mkdir "$to"
  library() { $CXX -std=c++20 -O2 -fPIC -shared -pthread "$from/$1" -o "$to/$2" -ldl "-Wl,-soname,$2,-Bsymbolic,--default-symver"; }
  library stand_in_cuda.cpp libcuda.so.1
  library stand_ins.cpp libstand_ins.so
  library training_step.cpp libtraining_step.so
  LD_LIBRARY_PATH=$to:$tools/lib LD_PRELOAD=$work/lib/libhipsentry.so HIPSENTRY_OUTPUT=$to/trace \
    python "$from/training_step.py" "$to" 100 >/dev/null
}

# The shim is built twice. The first build counts which way each branch goes, and the second puts the usual ways in a
# straight line. See "What the tuning is worth" in docs/performance.md.
configure_with -fprofile-arcs
cmake --build "$work" --target shim
find "$work" -name '*.gcda' -delete
run_training_step
[[ -n $(find "$work" -name '*.gcda') ]] || { echo "the training step left no profile" >&2; exit 1; }
configure_with -fbranch-probabilities -fprofile-correction -fprofile-partial-training -Wno-missing-profile
cmake --build "$work"
rm -rf "$work/installed"
cmake --install "$work" --prefix "$work/installed" --strip >/dev/null
PYTHONPATH=$root/python/backend python "$root/scripts/bundle.py" "$tools" "$work/installed" "$root/dist"
