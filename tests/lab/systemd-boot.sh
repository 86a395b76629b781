#!/bin/sh
# systemd-boot.sh UNITS: becomes systemd, as process 1 of new namespaces on the lab's login side. It sees only the
# units in that folder, and can change neither the machine's files nor its kernel settings.
set -e
units=$1
mount -t tmpfs -o mode=755 lib /var/lib
mount -t tmpfs -o mode=755 log /var/log
mkdir -p /run/new/dev
mount -t tmpfs -o mode=755 dev /run/new/dev
for name in null zero full random urandom; do cp -a /dev/$name /run/new/dev; done
touch /run/new/dev/console
mount --bind "$units/console" /run/new/dev/console
mount --move /run/new/dev /dev
munge=$(readlink /run/munge)
mount -t tmpfs -o mode=755 run /run
ln -s "$munge" /run/munge
for folder in /etc /usr /proc/sys /sys; do
  mount --rbind $folder $folder
  mount -o remount,bind,ro $folder
done
mount -t cgroup2 cgroup /sys/fs/cgroup
for folder in /etc/systemd/system /etc/default; do mount -t tmpfs -o mode=755 own $folder; done
exec env -i container=lab SYSTEMD_UNIT_PATH="/etc/systemd/system:$units" \
  SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none \
  /lib/systemd/systemd --unit=timers.target --log-target=console --default-standard-output=inherit
