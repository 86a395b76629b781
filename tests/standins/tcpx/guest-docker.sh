#!/bin/sh
# In a lab guest: starts a metadata server that answers $2, and with $3, the dockerd unpacked there, with the stand-in
# image. $1 holds this script's neighbours, root.tar (a sysroot) and the topology file.
set -eu
given=$1 machine_type=$2 docker=${3:-}
home=/run/a3 control=/opt/tcpdirect_benchmark
mkdir -p $home/root $home/www/computeMetadata/v1/instance
busybox tar -xf "$given/root.tar" -C $home/root
echo "projects/1/machineTypes/$machine_type" >$home/www/computeMetadata/v1/instance/machine-type
busybox httpd -f -p 127.0.0.1:8080 -h $home/www >/dev/null 2>&1 &
echo $! >$home/httpd.pid
[ -n "$docker" ] || exit 0

mkdir -p $control $home/bin $home/image/bin $home/image/tcpgpudmarxd/build/app
cp "$given/gpu_rxq_configuration.textproto" $control
cp /bin/busybox $home/image/bin
install "$given/in-container.sh" $home/image/tcpgpudmarxd/build/app/tcpgpudmarxd
install "$given/in-container.sh" $home/bin/nvidia-container-runtime-hook
printf '#!/bin/sh\nexec %s --config %s --host unix://%s "$@"\n' "$docker/usr/bin/docker" $home $home/docker.sock \
  >$home/bin/docker
chmod +x $home/bin/docker
PATH=$home/bin:$docker/usr/bin:$docker/usr/sbin:$PATH

# start_server READY_LINE PROGRAM ARGUMENT...
start_server() {
  ready=$1
  shift
  "$@" >"$home/$1.log" 2>&1 &
  echo $! >"$home/$1.pid"
  until grep -qs "$ready" "$home/$1.log"; do
    kill -0 $! || { tail "$home/$1.log" >&2; exit 1; }
    sleep 0.5
  done
}

# Left to start containerd itself, dockerd gives it 15 s, which is too little for an emulated guest on a busy machine.
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >$home/containerd.toml
start_server "successfully booted" containerd --config $home/containerd.toml --address $home/containerd.sock \
  --root $home/containerd-data --state $home/containerd-state
echo '{}' >$home/daemon.json
start_server "API listen" dockerd --config-file $home/daemon.json --host unix://$home/docker.sock \
  --containerd $home/containerd.sock --data-root $home/data --exec-root $home/exec --pidfile $home/docker.lock \
  --storage-driver vfs --bridge none --iptables=false --ip-forward=false --ip-masq=false
busybox tar -c -C $home/image . |
  docker import --change 'ENTRYPOINT ["/tcpgpudmarxd/build/app/tcpgpudmarxd"]' - standin.invalid/tcpx:1
docker run --detach --name bystander --network none --entrypoint /bin/busybox standin.invalid/tcpx:1 sleep 3600
docker create --name stopped-bystander --network none standin.invalid/tcpx:1
