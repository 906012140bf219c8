#!/usr/bin/env bash
# Runs programs that nobody here wrote on the real HIP and ROCr over the simulated GPU, with hipsentry and without.
# They come from Debian sid, and take 10 GB of the cache folder. Needs root, and scripts/test.sh to
# have run. Arguments name the clients to run; the default is all that tests/clients/run.sh has.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"
# shellcheck source=scripts/debian-suites.sh
source "$root/scripts/debian-suites.sh"
((EUID == 0)) || { echo "This needs root, to run programs inside the folders that it unpacks." >&2; exit 2; }

name=clients-rocm-6
packages=(coreutils libunwind8 ltrace llama.cpp-tests libggml0-backend-hip librocsolver0-tests librocfft0-tests
  librocprim-tests libmiopen1-tests clpeak rocm-opencl-icd)
if ! is_unpacked $name "${packages[@]}" && unpack_suite $name sid "${packages[@]}"; then
  complete_suite $name "${packages[@]}"
fi

# The mounts that it makes end with the namespace.
if is_unpacked $name "${packages[@]}"; then unshare --mount "$root/tests/clients/run.sh" "$build" "$cache/$name" "$@"; fi
say_what_was_refused
