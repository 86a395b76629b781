#!/bin/busybox sh
# shellcheck shell=dash
# Brings a guest up, then stays as its init. LAB, NODE and KERNEL are kernel arguments.
# Busybox runs its own small tools where it has them, which start several times faster under emulation.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mkdir -p /dev/pts /dev/shm /run/munge /run/sshd /run/slurmd /lib/modules
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount --bind "${KERNEL:?}/lib/modules" /lib/modules
mount --bind "${LAB:?}/shared/slurm" /etc/slurm
ln -s /proc/self/fd /dev/fd
for fd in 0:in 1:out 2:err; do ln -s "fd/${fd%:*}" "/dev/std${fd#*:}"; done
ln -s "$LAB/shared/plugstack/${NODE:?}.conf" /run/plugstack.conf
echo "$NODE" >/proc/sys/kernel/hostname
cat "$LAB/nodes/$NODE/machine-id" >/etc/machine-id

mount -t tmpfs cgroup /sys/fs/cgroup
for controller in blkio cpu cpuacct cpuset devices freezer memory pids; do
  mkdir "/sys/fs/cgroup/$controller"
  mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/$controller"
done

# The fourth byte of a NIC's address says which link it is on.
for nic in /sys/class/net/eth*; do
  IFS=: read -r _ _ _ link _ <"$nic/address"
  case $link in 00) name=mgmt ;; *) name=rail${link#0} ;; esac
  echo "link set ${nic##*/} name $name"
done | /bin/ip -batch -
# shellcheck source=/dev/null
. "$LAB/nodes/$NODE/network.sh"
/usr/bin/rdma -b /dev/stdin <<RDMA
link add rxe1 type rxe netdev rail1
link add rxe2 type rxe netdev rail2
RDMA
chmod 666 /dev/infiniband/*

# shellcheck disable=SC3045
ulimit -l unlimited
/usr/sbin/sshd -f "$LAB/ssh/sshd_config" -E "$LAB/shared/logs/$NODE-sshd.log" &
munged --force --key-file "$LAB/munge.key" --log-file /run/munged.log --seed-file /run/munge/seed
# The lab takes a node for ready once slurmd has registered, and sshd writes this file once it listens.
until [ -s /run/sshd.pid ]; do sleep 0.1; done
slurmd
while :; do
  sleep 86400 &
  wait $!
done
