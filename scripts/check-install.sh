#!/usr/bin/env bash
# Clones the last commit by its URL, and installs it from the source in each way that the manual has. Then it deletes the
# clone, and has each installed copy find a bug. Run scripts/test.sh first, for the buggy program and the simulated GPU.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages git dpkg-dev file python3-venv "${build_packages[@]}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "file://$root" "$work/clone"
cd "$work/clone"
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }; }

quietly cmake --preset release -DCMAKE_UNITY_BUILD=OFF
quietly cmake --build --preset release --parallel "$(nproc)"
quietly cmake --install build-release --prefix "$work/installed"
quietly cpack --config build-release/CPackConfig.cmake -B "$work/packages"
for environment in checkout url; do /usr/bin/python3 -m venv "$work/$environment"; done
quietly "$work/checkout/bin/pip" install .
quietly "$work/url/bin/pip" install "git+file://$PWD"

cd "$work"
rm -rf clone
dpkg -x packages/*.deb deb
mkdir tarball && tar xf packages/*.tar.gz -C tarball --strip-components 1
for tool in {installed,deb/usr,tarball,checkout,url}/bin/hipsentry 'url/bin/python -m hipsentry'; do
  read -ra tool <<<"$tool"
  LD_PRELOAD=$build/tests/simgpu/libsimgpu.so "${tool[@]}" run -- "$build/tests/programs/scenarios-system" double_free >output 2>&1
  grep -q 'freed here .* lifetimes.hip:' output || { cat output; exit 1; }
  echo "ok ${tool[*]}: $("${tool[@]}" --version)"
done
