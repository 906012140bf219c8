#!/usr/bin/env bash
# The part of scripts/real-clients.sh that runs inside the Debian root. It leaves a trace of each client in /root.
# The software GPU does not run their kernels, so their numeric checks fail, with hipsentry and without.
set -euo pipefail
cd /root
build=/hipsentry/build

# llama.cpp's backend tests are part of ggml's source, which is there even where they are not packaged.
if [[ ! -x test-backend-ops ]]; then
  apt-get update -qq
  apt-get source -qq "ggml=$(dpkg-query -W -f '${source:Version}' libggml0-backend-hip)" >/dev/null 2>&1
  (cd ggml-*/ && g++ -O1 -Iinclude -Isrc tests/test-backend-ops.cpp -o ../test-backend-ops -l:libggml.so.0 -l:libggml-base.so.0)
fi
export LD_LIBRARY_PATH=$build/tests/softgpu
echo "HIP $(dpkg-query -W -f '${Version}' 'libamdhip64-[0-9]*'), ggml $(dpkg-query -W -f '${Version}' libggml0)"

# These print the result of each call that a command makes, and its exit code. Addresses are left out.
hip_results() {
  { AMD_LOG_LEVEL=3 env "$@" >/dev/null && echo "exit: Returned 0" || echo "exit: Returned $?"; } 2>&1 |
    grep -ao '\w*: Returned \w*'
}
opencl_results() {
  ltrace -f -L -x 'cl*@libOpenCL*' -o calls env "$@" >/dev/null
  sed -nE 's/^[0-9]+ (<\.\.\. )?(cl\w+).* = (0x\w{9,}|(\S+))$/\2: Returned \4/p; $s/^[0-9]+ /exit: /p' calls
}

# shimmed NAME hip|opencl COMMAND...
shimmed() {
  rm -rf "$1.trace"
  "$2_results" LD_PRELOAD="$build/lib/libhipsentry.so" HIPSENTRY_OUTPUT="$1.trace" "${@:3}" >"$1.shimmed"
}
both_ways() {
  "$2_results" "${@:3}" >"$1.plain"
  shimmed "$@"
}

# The shim may add queries of its own between the program's calls.
expect_same_calls() {
  awk -v name="$1" '
    NR == FNR { plain[++count] = $0; next }
    $0 == plain[matched + 1] { ++matched; next }
    !/^hip(GetDevice|FuncGetAttributes|DeviceGet[A-Za-z]*|DeviceTotalMem|GetDeviceProperties[R0-9]*): Returned hipSuccess/ { extra = $0; exit }
    END {
      if (extra == "" && matched == count && count > 100) { print "ok     " name ": the same " count " results"; exit }
      print "FAILED " name ": result " matched + 1 " is \"" plain[matched + 1] "\" without the shim, and \"" extra "\" with it"
      exit 1
    }' "$1.plain" "$1.shimmed"
}

# ggml captures a graph when addresses repeat, which differs even between two runs without the shim.
GGML_CUDA_DISABLE_GRAPHS=1 both_ways ggml hip ./test-backend-ops -b ROCm0 -p '^(type=|type_a=(f32|f16|q4_0),type_b=f32,m=16,n=..?,k=256,bs=.[1-8],[1-8].,)' \
  -o MUL_MAT,OUT_PROD,SOFT_MAX,SUM_ROWS,PAD,CONCAT
expect_same_calls ggml

HIPSENTRY_HOLD_ADDRESSES=0 shimmed graphs hip ./test-backend-ops -b ROCm0 -o SCALE,SUM_ROWS,CONCAT
grep -q 'hipGraphLaunch: Returned hipSuccess' graphs.shimmed || { echo "FAILED graphs: ggml launched none"; exit 1; }

both_ways clpeak opencl clpeak --compute-sp --global-bandwidth
expect_same_calls clpeak

SOFTGPU_DEVICES=apu:128 both_ways apu hip ./test-backend-ops -b ROCm0 -o ADD -p 'type=f32,ne=.64,262144,'
grep -q 'hipMalloc: Returned hipErrorOutOfMemory' apu.plain || { echo "FAILED apu: the carve-out was enough"; exit 1; }
