# shellcheck shell=bash
# Compilers and libraries from conda-forge. The caller defines `fail`.
# shellcheck disable=SC2034

case $(uname -m) in
  x86_64) conda_platform=linux-64 ;;
  aarch64) conda_platform=linux-aarch64 ;;
  *) fail "runs only on x86_64 and aarch64, not on $(uname -m)" ;;
esac
conda_compiler=$(uname -m)-conda-linux-gnu-g++

# conda_environment FOLDER PACKAGE... It is kept until the list of packages changes.
conda_environment() {
  local folder=$1 installer
  shift
  [[ -f $folder/packages.txt && $(<"$folder/packages.txt") == "$*" ]] && return
  installer=$(type -P micromamba || type -P mamba || type -P conda) ||
    fail "needs micromamba, mamba or conda on PATH, to install a compiler from conda-forge"
  rm -rf "$folder"
  timeout --foreground 1h "$installer" create --quiet --yes --prefix "$folder" --override-channels \
    --channel conda-forge "$@" || fail "$installer could not install $*"
  # GNU libiconv comes along with libxml2, and its header would hide glibc's.
  rm -f "$folder/include/iconv.h"
  echo "$*" >"$folder/packages.txt"
}
