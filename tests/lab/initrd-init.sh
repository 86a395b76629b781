#!/busybox sh
# shellcheck shell=dash
# A guest's first process. Its root is the host's, read-only, under an overlay in memory. LAB is a kernel argument.
set -e
/busybox mkdir -p /host /changes /root
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 root /host
/busybox mount -t tmpfs changes /changes
/busybox mkdir /changes/files /changes/work
/busybox tar -xf "/host/${LAB:?}/hot-files.tar" -C /changes/files
/busybox mount -t overlay -o lowerdir=/host,upperdir=/changes/files,workdir=/changes/work root /root
/busybox mount -t proc proc /root/proc
/busybox mount -t sysfs sysfs /root/sys
/busybox mount -t devtmpfs dev /root/dev
/busybox mount -t tmpfs -o mode=755 run /root/run
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,cache=mmap,msize=512000 shared "/root/$LAB/shared"
exec /busybox switch_root /root /bin/busybox sh "$LAB/guest-boot.sh"
