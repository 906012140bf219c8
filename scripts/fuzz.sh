#!/usr/bin/env bash
# Fuzzes each reader of outside input for SECONDS (default 60), under ASan and UBSan. Run scripts/test.sh first.
# An input that fails is left in build/fuzz; once that is mended, it belongs in tests/unit/inputs_test.cpp.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

install_packages clang libclang-rt-dev
work=$build/fuzz
mkdir -p "$work"/{trace,log,code-object}
cd "$root"
for source in $(find tracer tools/import -name '*.cpp') shim/rocm/code_object.cpp tests/support/process.cpp tests/fuzz/fuzzer.cpp; do
  echo "#include \"$source\""
done >"$work/all.cpp"
clang++ -std=c++20 -O1 -gline-tables-only -w -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I. -I/usr/include/utf8cpp \
  -DHIPSENTRY_VERSION='""' "$work/all.cpp" -o "$work/fuzzer" -lfmt -lsimdjson -larchive -lz -licuuc -licui18n

cp tests/data/format-1/*.jsonl "$work/trace"
cp tests/data/*.log "$work/log"
# The first ELF file inside the bundle.
bundle=$build/tests/programs/kernels.hsaco
tail -c +"$(($(grep -abo $'\x7fELF' "$bundle" | head -n 1 | cut -d: -f1) + 1))" "$bundle" >"$work/code-object/kernels"
head -c 4096 "$bundle" >"$work/code-object/bundle"
for target in trace log code-object; do
  TMPDIR=/dev/shm FUZZ_TARGET=$target "$work/fuzzer" -max_total_time="${1:-60}" -timeout=10 -artifact_prefix="$work/$target-" \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 "$work/$target"
done
