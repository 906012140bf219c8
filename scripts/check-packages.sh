#!/usr/bin/env bash
# Tries the tarball and the wheel in dist/ inside two bare roots: glibc 2.28 as RHEL 8 has it, and Debian 13. In each,
# both must pass the self-test on the simulated GPU, and name the lines of a conda Python's bug.
# The self-test also runs on this machine's own HIP, whose libstdc++ is older, and beside its libunwind.
# It needs root. Run scripts/test.sh and scripts/package.sh first.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/debian-suites.sh
source "$root/scripts/debian-suites.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{work/tarball,include/linux}
tar xf "$root"/dist/hipsentry-*.tar.gz -C "$work/work/tarball" --strip-components 1
cp "$root"/dist/hipsentry-*.whl "$root/tests/programs/api_user.py" "$work/work"

# The simulated GPU must load in the old root too. These of the machine's headers are not in that root's sysroot.
build_simulated_gpu() {
  local compile=("$cache/packaging/bin/x86_64-conda-linux-gnu-g++" -std=c++20 -fPIC -fvisibility=hidden -w
    -I"$root/tests/simgpu" -I"$root" -I"$work/include" -I/usr/include/libdrm -I"$cache/packaging/include")
  ln -s /usr/include/{hsa,libdrm,xf86drm.h} "$work/include"
  ln -s /usr/include/linux/kfd_ioctl.h "$work/include/linux"
  "${compile[@]}" -O1 -fsanitize=thread -fno-builtin -x c++ -c "$root/tests/programs/kernels.hip" -o "$work/kernels.o"
  "${compile[@]}" -shared "$root"/tests/simgpu/*.cpp "$work/kernels.o" -o "$work/work/libsimgpu.so" -pthread -ldl \
    -static-libstdc++ -static-libgcc -Wl,--version-script="$root/tests/simgpu/exports.map",--no-undefined
}

# inside ROOT [NAME=VALUE...] COMMAND...: the root sees /work, conda's HIP and conda's Python, and none of the machine's libraries.
inside() {
  # shellcheck disable=SC2016
  unshare --mount bash -ec 'mkdir -p "$0"/{proc,dev,sys,tmp,work,opt/hip,opt/python}
    for folder in proc dev sys; do mount --rbind /$folder "$0/$folder"; done
    mount --bind "$1" "$0/work"; mount --bind "$2" "$0/opt/hip"; mount --bind "$3" "$0/opt/python"
    shift 3
    exec env -i "$(command -v chroot)" "$0" /opt/python/bin/python -c "import os, sys
settings = [word for word in sys.argv[1:] if word.split(\"=\")[0].isupper()]
os.chdir(\"/work\")
os.execve(sys.argv[len(settings) + 1], sys.argv[len(settings) + 1:], dict(word.split(\"=\") for word in settings))" "$@"' \
    "$1" "$work/work" "$cache/hip-6.3.3" "$cache/python-3.12" "${@:2}"
}

# expect TEXT COMMAND...
expect() {
  "${@:2}" >"$work/output" 2>&1 || true
  grep -q "$1" "$work/output" && ! grep -q 'libunwind.* is not installed' "$work/output" && return 0
  cat "$work/output"
  echo "FAILED: no '$1' from ${*:2}"
  exit 1
}

try_root() {
  local hip=/opt/hip/lib/libamdhip64.so.6 python=/opt/python/bin/python
  local on_gpu=(inside "$1" LD_PRELOAD=/work/libsimgpu.so PYTHONPATH=/work/site)
  rm -rf "$work/work/site"
  expect 'Successfully installed' inside "$1" "$python" -m pip install --no-index --find-links . --target site hipsentry
  for tool in tarball/bin/hipsentry "$python -m hipsentry"; do
    read -ra tool <<<"$tool"
    expect '7 of 7 bugs were caught' "${on_gpu[@]}" "${tool[@]}" doctor --self-test --runtime "$hip"
    expect 'freed here .*api_user.py:' "${on_gpu[@]}" "${tool[@]}" run --notes -- "$python" api_user.py "$hip" buggy
    echo "ok: ${tool[*]} on $(inside "$1" "$python" -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))')"
  done
}

build_simulated_gpu

libraries=/usr/lib/x86_64-linux-gnu
expect '7 of 7 bugs were caught' env LD_PRELOAD="$libraries/libunwind.so.8 $work/work/libsimgpu.so" \
  "$work/work/tarball/bin/hipsentry" doctor --self-test --runtime "$libraries/libamdhip64.so"
echo "ok: the tarball on this machine"

conda_environment gcc-8-runtime libgcc-ng=8
mkdir "$work/old"
cp -a "$cache"/packaging/x86_64-conda-linux-gnu/sysroot/lib64/ "$work/old/lib64"
cp -L "$cache/gcc-8-runtime/lib/libgcc_s.so.1" "$work/old/lib64"
try_root "$work/old"

is_unpacked debian-13 libgcc-s1 || { unpack_suite debian-13 trixie libgcc-s1 && complete_suite debian-13 libgcc-s1; }
try_root "$cache/debian-13"
