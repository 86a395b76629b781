# shellcheck shell=bash
# Minimal Debian systems to test in, kept in the cache.
# shellcheck source=tests/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(LABEL) $(REPO_URI)' | awk '$1 == "Debian" && !found++ {print $2}'
}

# bootstrap SUITE FOLDER. Debian 12's debootstrap knows newer suites only by the script that they all share.
bootstrap() {
  [[ -d $2 ]] && return
  [[ -n $(debian_mirror) ]] || apt-get update -qq
  [[ -n $(debian_mirror) ]] || fail "apt has no Debian mirror among its sources"
  say "Creating a Debian $1 root in $2"
  rm -rf --one-file-system "$2.draft"
  mkdir -p "$2.draft"
  unshare --mount debootstrap --variant=minbase "$1" "$2.draft" "$(debian_mirror)" sid >"$2.log" ||
    fail "debootstrap failed: see $2.log"
  echo force-unsafe-io >"$2.draft/etc/dpkg/dpkg.cfg.d/unsafe-io"
  mv "$2.draft" "$2"
}

# in_root FOLDER COMMAND... The checkout is /src/checkout, read-only. All roots share this machine's ccache.
# The mounts end with the command.
in_root() {
  local root=$1 file
  # Replacing a file undoes the mounts on it, such as those of a lab that is running in this root.
  for file in /etc/resolv.conf /etc/hosts; do
    if [[ -L $root$file ]] || ! cmp --silent $file "$root$file"; then
      cp --dereference --remove-destination $file "$root/etc"
    fi
  done
  apt-config dump Acquire::http::Proxy Acquire::https::Proxy >"$root/etc/apt/apt.conf.d/proxy"
  mkdir -p "$root/src/checkout" "$root/src/shared" "$root/var/cache/rdma-probe-tests/ccache" "$cache/ccache"
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    root=$1 checkout=$2 cache=$3
    shift 3
    mount --bind "$root" "$root"
    for folder in proc sys dev; do mount --rbind /$folder "$root/$folder"; done
    mount --bind -o ro "$checkout" "$root/src/checkout"
    mount --bind "$cache/ccache" "$root/var/cache/rdma-probe-tests/ccache"
    if [ -d "$checkout/../shared" ]; then mount --bind -o ro "$checkout/../shared" "$root/src/shared"; fi
    exec chroot "$root" env -i -C /src/checkout PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 CI="${CI:-}" "$@"
  ' sh "$root" "$checkout" "$cache" "${@:2}"
}
