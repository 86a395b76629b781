# shellcheck shell=bash
# What the scripts in this folder share.

set -euo pipefail
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build=${RDMA_PROBE_BUILD:-$checkout/build}
if ((EUID == 0)); then cache=/var/cache/rdma-probe-tests; else cache=$HOME/.cache/rdma-probe-tests; fi
cache=${RDMA_PROBE_CACHE:-$cache}
export RDMA_PROBE_BUILD=$build RDMA_PROBE_CACHE=$cache PATH=$PATH:/usr/sbin:/sbin

say() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS"; }

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

need_root() { ((EUID == 0)) || fail "needs root, for its private namespaces: run it with sudo"; }

packages_of() {
  local group
  for group; do sed -n "s/^$group: //p" "$checkout/tests/packages.txt"; done | xargs -n1 | sort -u
}

# Installs what is missing from these groups of packages.txt.
need() {
  local missing sudo=()
  command -v apt-get >/dev/null || fail "only Debian's packages are installed for you; see tests/packages.txt"
  mapfile -t missing < <(packages_of "$@" |
    grep -vxFf <(dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'))
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" "$checkout/tests/install-packages" "${missing[@]}"
}

# configure FOLDER [CMAKE OPTION...]. One translation unit per target parses the heavy headers once.
configure() {
  local launcher
  launcher=$(command -v ccache) || true
  cmake -S "$checkout" -B "$1" -G Ninja --log-level=WARNING -DRDMA_PROBE_WERROR=ON -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" "${@:2}"
}

# compile FOLDER [TARGET...]. In its depend mode, ccache does not run the preprocessor a second time on a miss.
compile() {
  CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$checkout CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 \
    ninja -C "$1" -k 0 -j "$(nproc)" "${@:2}"
}

build_release() {
  say "Building in $build"
  configure "$build" -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=ON
  compile "$build" "$@"
}

run_ctest() {
  ctest --test-dir "$1" --no-tests=error --parallel "$(nproc)" "${@:2}"
}
