#!/usr/bin/env bash
# run.sh BUILD ROOT [CLIENT...]: the part of scripts/real-clients.sh that runs the clients inside their Debian root.
#
# The simulated GPU does not run other people's kernels, so the clients' numeric checks fail, with hipsentry and
# without. What is compared is the result of each of their calls, the verdict of each of their tests, and their exit code.
set -euo pipefail
build=$1 debian=$2
shift 2
ulimit -c 0
failed=0
rocm_tests=/usr/libexec/rocm
simulated_gpu=/hipsentry/tests/simgpu/libsimgpu.so

for folder in proc sys dev; do
  mkdir -p "$debian/$folder"
  mount --rbind "/$folder" "$debian/$folder"
done
mkdir -p "$debian"/{tmp,root,hipsentry}
mount --bind -o ro "$build" "$debian/hipsentry"
cd "$debian/root"

# inside [VARIABLE=VALUE...] COMMAND...
inside() {
  timeout 600 chroot "$debian" /usr/bin/env --ignore-environment --chdir=/root HOME=/root PATH=/usr/bin \
    LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu/blas:/usr/lib/x86_64-linux-gnu/lapack "$@" </dev/null
}

# These print the results of a command, without addresses and times.
hip_results() {
  { inside AMD_LOG_LEVEL=3 "$@" >output && echo "exit: Returned 0" || echo "exit: Returned $?"; } 2>&1 |
    grep -ao '\w*: Returned \w*'
  grep -aoE '^\[ +(OK|FAILED|SKIPPED) +\] [^ ,]*' output || true
}
# For a client whose threads call in no fixed order.
sorted_hip_results() { hip_results "$@" | LC_ALL=C sort; }
opencl_results() {
  inside ltrace -f -L -x 'cl*@libOpenCL*' -o calls env "$@" >output
  sed -nE 's/^[0-9]+ (<\.\.\. )?(cl\w+).* = (0x\w{9,}|(\S+))$/\2: Returned \4/p; $s/^[0-9]+ /exit: /p' calls
}

# expect NAME WHAT JQ_CONDITION, of the report of that run.
expect() {
  # The numeric checks fail, so the verdicts are not "clean".
  if { "$build/bin/hipsentry" report "$1.trace" --json || (($? != 2)); } | jq -e "$3" >/dev/null; then
    echo "ok     $1: $2"
  else
    echo "FAILED $1: $2; see $PWD/$1.trace"
    failed=1
  fi
}

# shimmed NAME hip|sorted_hip|opencl [VARIABLE=VALUE...] COMMAND...
shimmed() {
  rm -rf "$1.trace"
  "$2_results" LD_PRELOAD="/hipsentry/lib/libhipsentry.so $simulated_gpu" HIPSENTRY_OUTPUT="$1.trace" "${@:3}" >"$1.shimmed"
  expect "$1" "it ends by itself, with no error finding" \
    'all(.processes[]; .exit_status != null) and all(.findings[]; .severity != "error")'
  expect "$1" "99% of launches are decoded" 'all(.processes[]; .launches_decoded >= 0.99 * .launches)'
  "$build/bin/hipsentry" report "$1.trace" | sed -n "s/^Checked/       $1: checked/p" || true
}

# compare NAME hip|sorted_hip|opencl [VARIABLE=VALUE...] COMMAND...
compare() {
  "$2_results" LD_PRELOAD=$simulated_gpu "${@:3}" >"$1.plain"
  shimmed "$@"
  # The shim may add queries of its own between the program's calls, and programs poll for as long as it takes.
  awk -v name="$1" '
    /hipErrorNotReady/ { next }
    NR == FNR { plain[++count] = $0; next }
    $0 == plain[matched + 1] { ++matched; next }
    !/^hip(GetDevice|FuncGetAttributes|DeviceGet[A-Za-z]*|DeviceTotalMem|GetDeviceProperties[R0-9]*|HostGetDevicePointer|PeekAtLastError): Returned hipSuccess/ { extra = $0; exit }
    END {
      if (extra == "" && matched == count && count > 20) { print "ok     " name ": the same " count " results"; exit }
      print "FAILED " name ": result " matched + 1 " is \"" plain[matched + 1] "\" without the shim, and \"" extra "\" with it"
      exit 1
    }' "$1.plain" "$1.shimmed" || failed=1
}

# expect_result FILE RESULT
expect_result() { grep -q "$2" "$1" || { echo "FAILED $1 has no '$2'"; failed=1; }; }

run_llama() {
  local tests=(/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops -b ROCm0)
  # ggml captures a graph when addresses repeat, which differs even between two runs without the shim.
  compare llama hip GGML_CUDA_DISABLE_GRAPHS=1 "${tests[@]}" -o MUL_MAT,OUT_PROD,SOFT_MAX,SUM_ROWS,PAD,CONCAT \
    -p '^(type=|type_a=(f32|f16|q4_0),type_b=f32,m=16,n=..?,k=256,bs=.[1-8],[1-8].,)'
  shimmed llama-graphs hip HIPSENTRY_HOLD_ADDRESSES=0 "${tests[@]}" -o SCALE,SUM_ROWS,CONCAT
  expect_result llama-graphs.shimmed 'hipGraphLaunch: Returned hipSuccess'

  local too_large=(SIMGPU_DEVICES=apu:128 "${tests[@]}" -o ADD -p 'type=f32,ne=.64,262144,')
  hip_results LD_PRELOAD=$simulated_gpu "${too_large[@]}" >llama-apu.plain
  expect_result llama-apu.plain 'hipMalloc: Returned hipErrorOutOfMemory'
  shimmed llama-apu hip "${too_large[@]}"
  expect llama-apu "more is allocated than the carve-out" '.processes[0].devices[0] | .peak + .peak_redirected > .capacity'
}

run_rocsolver() {
  compare rocsolver hip $rocm_tests/librocsolver0-tests/rocsolver-test \
    --gtest_filter='checkin*/GETRF.*_float/*:checkin*/POTRF.__double/*:checkin*/GEQRF.__float/*:checkin*/GELS.__float/?'
}

run_rocfft() {
  compare rocfft sorted_hip $rocm_tests/librocfft0-tests/rocfft-test --seed 1 --gtest_filter='rocfft_UnitTest.workmem*:manual.*'
}

run_rocprim() {
  local suite
  for suite in device_transform reverse_iterator hipgraph_basic hip_async_copy; do
    compare "rocprim-$suite" hip "$rocm_tests/librocprim-tests/test_$suite" --gtest_filter='-*Large*:*/[1-9]*'
  done
  # This one stops at the first wrong number in a buffer that no kernel wrote, which depends on who had its address.
  local search=("$rocm_tests/librocprim-tests/test_device_binary_search" --gtest_filter='-*Large*:*/[1-9]*')
  shimmed rocprim-search hip "${search[@]}"
  compare rocprim-search-unheld hip HIPSENTRY_HOLD_ADDRESSES=0 "${search[@]}"
}

run_miopen() {
  compare miopen hip $rocm_tests/libmiopen1-tests/MIOpenDriver gemm -V 0 -i 50
}

run_clpeak() {
  compare clpeak opencl clpeak --compute-sp
}

(($# > 0)) || set -- llama rocsolver rocfft rocprim miopen clpeak
for client in "$@"; do "run_$client"; done
((failed == 0))
