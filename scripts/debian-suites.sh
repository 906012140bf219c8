# shellcheck shell=bash
# Unpacks packages of other Debian releases into a folder, without installing them. Source setup.sh first.
# shellcheck disable=SC2154

# The mirror that this machine's own release comes from, unless DEBIAN_MIRROR names one.
debian_mirror() {
  local release
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016
  echo "${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | sed -n 1p)}"
}

# download_packages STATE SUITE PACKAGE...: puts the packages, with all that they need, into STATE/archives.
# apt has a state of its own there, so the machine's packages and sources stay as they are.
download_packages() {
  local state=$1 suite=$2 one
  shift 2
  mkdir -p "$state"/{lists/partial,archives/partial,no-parts}
  touch "$state/status"
  # experimental has only what differs from sid.
  for one in ${suite/experimental/sid experimental}; do echo "deb $(debian_mirror) $one main"; done >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/no-parts")
  "${apt[@]}" update --error-on=any && "${apt[@]}" install -y --download-only --no-install-recommends -t "$suite" "$@"
}

# Makes the programs under a folder start with the folder's own C library and find its other libraries.
# relocate FOLDER PROGRAM...
relocate() {
  local folder=$1 libraries=$1/usr/lib/x86_64-linux-gnu file
  shift
  # A library with a search path of its own would ignore the program's.
  while read -r file; do
    if [[ -n $(patchelf --print-rpath "$file" 2>/dev/null) ]]; then patchelf --remove-rpath "$file"; fi
  done < <(find "$libraries" -maxdepth 1 -type f -name '*.so*')
  for file in "$@"; do
    file=$(realpath "$file")
    patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$file"
    patchelf --force-rpath --set-rpath "$libraries" "$file"
  done
}

say_what_was_refused() {
  local refusal
  for refusal in "$cache"/*.refused; do
    [[ -e $refusal ]] || continue
    printf '\n*** apt refused the packages of %s, so ALL TESTS THAT NEED THEM ARE SKIPPED. It said:\n' \
      "$(basename "$refusal" .refused)"
    cat "$refusal"
  done
}

# is_unpacked NAME PACKAGE...
is_unpacked() { [[ $(cat "$cache/$1/.complete" 2>/dev/null) == "${*:2}" ]]; }

# unpack_suite NAME SUITE PACKAGE...: fills $cache/NAME. If apt refuses, it fails, says so, and leaves apt's words in
# $cache/NAME.refused.
unpack_suite() {
  local folder=$cache/$1 suite=$2 state
  shift 2
  echo "Unpacking $* from Debian $suite"
  install_packages patchelf
  rm -rf "$folder" "$folder.refused"
  mkdir -p "$folder"
  state=$(mktemp -d)
  chmod a+rx "$state"
  if ! download_packages "$state" "$suite" "$@" >"$state/log" 2>&1; then
    mv "$state/log" "$folder.refused"
    rm -rf "$state" "$folder"
    say_what_was_refused
    return 1
  fi
  # shellcheck disable=SC2016
  find "$state/archives" -name '*.deb' -print0 | xargs -0 -P "$(nproc)" -I{} dpkg -x {} "$folder"
  ln -s usr/lib usr/lib64 "$folder"
  rm -rf "$state"
}

# Marks what unpack_suite made as ready for use.
# complete_suite NAME PACKAGE...
complete_suite() { echo "${*:2}" >"$cache/$1/.complete"; }

# ROCm 7.2 with its compiler, its headers and a Python that can load it, in $cache/rocm-7. The `hipcc` there compiles
# and links programs that bring this folder's C library along.
unpack_rocm_7() {
  local folder=$cache/rocm-7 packages=(hipcc libamdhip64-dev libhsa-runtime-dev python3) tools
  is_unpacked rocm-7 "${packages[@]}" && return 0
  unpack_suite rocm-7 experimental "${packages[@]}" || return 0
  tools=$(echo "$folder"/usr/lib/llvm-*/bin)
  relocate "$folder" "$tools"/{clang,lld,clang-offload-bundler,llvm-objcopy} "$folder/usr/bin/python3"
  # For the machine's own compiler, which must not see the rest of these headers.
  mkdir "$folder/rocm-headers"
  ln -s ../usr/include/{hip,hsa} "$folder/rocm-headers"
  cat >"$folder/hipcc" <<EOF
#!/bin/sh
libraries='$folder/usr/lib/x86_64-linux-gnu'
exec '$tools/clang++' --sysroot='$folder' --rocm-path='$folder/usr' -Qunused-arguments \\
  --rocm-device-lib-path='$(echo "$tools"/../lib/clang/*/amdgcn/bitcode)' "\$@" -fuse-ld=lld -lamdhip64 \\
  -Wl,--build-id,--disable-new-dtags,-rpath,"\$libraries",--dynamic-linker="\$libraries/ld-linux-x86-64.so.2"
EOF
  chmod +x "$folder/hipcc"
  complete_suite rocm-7 "${packages[@]}"
}
