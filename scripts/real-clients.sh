#!/usr/bin/env bash
# Runs programs that nobody here wrote over the software GPU, with hipsentry and without: llama.cpp's backend tests on
# HIP and rocBLAS, and clpeak on OpenCL. They come from a Debian SUITE (default: testing), which is unpacked into 6 GB
# of the cache folder. Needs root, and scripts/test.sh to have run.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

suite=${1:-testing}
debian=$cache/debian-$suite
# shellcheck disable=SC2016
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)}
((EUID == 0)) || { echo "This needs root, to run programs inside $debian." >&2; exit 2; }
[[ -n $mirror ]] || { echo "apt knows no Debian mirror here. Name one in DEBIAN_MIRROR." >&2; exit 2; }

if [[ ! -e $debian/.complete ]]; then
  install_packages mmdebstrap
  base=${suite%-backports}
  sources=("deb $mirror $base main" "deb-src $mirror $suite main")
  [[ $base == "$suite" ]] || sources+=("deb $mirror $suite main")
  rm -rf "$debian"
  mkdir -p "$cache"
  mmdebstrap --variant=apt --include=libggml0-backend-hip,rocm-opencl-icd,clpeak,g++,dpkg-dev,ltrace,libunwind8 \
    "$base" "$debian" "${sources[@]}"
  mkdir "$debian/hipsentry"
  touch "$debian/.complete"
fi

# The mounts end with the namespace.
export debian root
# shellcheck disable=SC2016
unshare --mount bash -ec '
  for folder in proc sys dev; do mount --rbind "/$folder" "$debian/$folder"; done
  mount --bind -o ro "$root" "$debian/hipsentry"
  chroot "$debian" /hipsentry/tests/clients/run.sh'

# The numeric checks fail, so the verdicts are not "clean".
report() { "$build/bin/hipsentry" report "$debian/root/$1.trace" "${@:2}" || (($? != 2)); }
failed=0
expect() {
  if report "$1" --json | jq -e "$3" >/dev/null; then
    echo "ok     $1: $2"
  else
    echo "FAILED $1: $2"
    failed=1
  fi
}
for client in ggml graphs apu clpeak; do
  expect "$client" "it ends by itself, with no false error" \
    '.processes[0].exit_status != null and all(.findings[]; .severity != "error")'
done
expect ggml "99% of launches are decoded" '.processes[0] | .launches > 1000 and .launches_decoded >= 0.99 * .launches'
expect apu "more is allocated than the carve-out" '.processes[0].devices[0] | .peak + .peak_redirected > .capacity'
report ggml | grep '^Checked'
exit "$failed"
