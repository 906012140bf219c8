#!/usr/bin/env bash
# Fails if an include points upward or sideways among the folders. The argument is the project's root.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

# From the bottom up. A folder may include itself and the lines above its own, but not the others on its line.
layers='
tracer/base
tracer/system
tracer/events
tracer/model
tracer/checks
tracer/report
tracer/write tracer/read
shim/include shim/interpose tools
shim/process
shim/stacks
shim/gpu
shim/record
shim/rocm shim/cuda shim/memory
shim/hooks
shim/hooks/hip shim/hooks/cuda shim/hooks/hsa shim/hooks/torch'

# shellcheck disable=SC2016
find shim tracer tools -name '*.h' -o -name '*.cpp' | sort | xargs awk -v layers="$layers" '
  BEGIN {
    lines = split(layers, line, "\n")
    for (i = 1; i <= lines; ++i) for (j = split(line[i], folders, " "); j > 0; --j) level[folders[j]] = i
  }
  function folder_of(path) {
    sub(/\/[^\/]*$/, "", path)
    return path ~ /^tools/ ? "tools" : path
  }
  function complain(text) {
    print FILENAME ":" FNR ": " text
    failed = 1
  }
  FNR == 1 {
    own = folder_of(FILENAME)
    if (!(own in level)) complain(own " is in no layer; add it to scripts/check-layers.sh")
  }
  /^#include ("|<(shim|tracer|tools|tests)\/)/ && own in level {
    used = folder_of(substr($2, 2))
    # The shim must not carry the tool, or the libraries that reading needs, into other processes.
    barred = own ~ /^shim/ && (used == "tools" || used == "tracer/read")
    if (used != own && (barred || !(used in level) || level[used] >= level[own])) complain(own " may not include " $2)
  }
  END { exit failed }'
