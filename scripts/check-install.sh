#!/usr/bin/env bash
# Clones the last commit by its URL, builds, installs and packs it as a user would, deletes the clone, and has each
# installed copy find a bug. Run scripts/test.sh first, for the buggy program and the simulated GPU.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages git dpkg-dev file "${build_packages[@]}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "file://$root" "$work/clone"
(
  cd "$work/clone"
  cmake -S . -B build -DBUILD_TESTING=OFF && cmake --build build --parallel "$(nproc)"
  cmake --install build --prefix "$work/installed"
  cpack --config build/CPackConfig.cmake -B "$work/packages"
) >"$work/log" || { cat "$work/log"; exit 1; }
rm -rf "$work/clone"

cd "$work"
dpkg -x packages/*.deb deb
mkdir tarball && tar xf packages/*.tar.gz -C tarball --strip-components 1
for prefix in installed deb/usr tarball; do
  LD_PRELOAD=$build/tests/simgpu/libsimgpu.so "$prefix/bin/hipsentry" run -o "$prefix/trace" -- \
    "$build/tests/programs/scenarios-system" double_free >output 2>&1
  grep -q 'freed here .* lifetimes.hip:' output || { cat output; exit 1; }
  echo "ok $prefix: $("$prefix/bin/hipsentry" --version)"
done
