#!/bin/sh
# Brings up a namespace node from inside its namespaces, and leaves a process that holds them.
set -e
lab=$1 node=$2
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 run /run
mkdir /run/sshd /run/slurmd
ln -s "$lab/munge" /run/munge
ln -s "$lab/shared/plugstack/$node.conf" /run/plugstack.conf
echo "$node" >/proc/sys/kernel/hostname
if [ -e /etc/machine-id ]; then mount --bind "$lab/nodes/$node/machine-id" /etc/machine-id; fi
# shellcheck source=/dev/null
. "$lab/nodes/$node/network.sh"
sleep infinity >/dev/null 2>&1 &
echo $! >"$lab/nodes/$node/pid"
/usr/sbin/sshd -f "$lab/ssh/sshd_config"
# The lab takes a node for ready once slurmd has registered, and sshd writes this file once it listens.
until [ -s /run/sshd.pid ]; do sleep 0.01; done
slurmd
