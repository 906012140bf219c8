# shellcheck shell=bash
# Shared by the other scripts: installs what is missing, and configures the build folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hipsentry

build_packages=(g++ cmake ninja-build libunwind-dev libfmt-dev nlohmann-json3-dev libsimdjson-dev
  libdw-dev libcli11-dev libarchive-dev zlib1g-dev libicu-dev libutfcpp-dev robin-map-dev)
hip_packages=(pkg-config hipcc libamdhip64-dev libhsa-runtime-dev rocm-device-libs libdrm-dev patchelf catch2 libbenchmark-dev)

install_packages() {
  local missing=() as_root=() package
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_environment NAME PACKAGE...: without micromamba there is none, and the tests that need it skip.
conda_environment() {
  local prefix=$cache/$1
  shift
  [[ $(cat "$prefix/.complete" 2>/dev/null) == "$*" ]] && return 0
  command -v micromamba >/dev/null || { echo "micromamba is not installed, so there is no $*"; return 0; }
  echo "Installing $* from conda-forge"
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >/dev/null
  echo "$*" >"$prefix/.complete"
}

# Arguments go to cmake.
# shellcheck disable=SC2120
configure() {
  install_packages "${build_packages[@]}" "${hip_packages[@]}"
  cmake -S "$root" -B "$build" -G Ninja -DBUILD_TESTING=ON -DHIPSENTRY_CACHE_DIR="$cache" \
    ${CI:+-DHIPSENTRY_WERROR=ON} "$@" >/dev/null
}
