#!/bin/busybox sh
# shellcheck shell=dash
# Plays the installer, the daemon or NVIDIA's container hook. The test steers it through files in $control.
control=/opt/tcpdirect_benchmark

stage() {
  echo "$1" >>"$control/events"
  while [ -e "$control/hold-$1" ]; do sleep 0.1; done
}

case ${1:-} in
  prestart)
    stage starting
    ;;
  install)
    stage installing
    mkdir -p /var/lib/tcpx/lib64
    : >/var/lib/tcpx/lib64/libnccl-net.so
    ;;
  --gpu_nic_preset)
    trap 'echo stopped >>"$control/events"; exit 0' TERM
    while [ "$1" != --uds_path ]; do shift; done
    if [ -e "$control/crash" ]; then
      echo "CUDA could not be initialised" >&2
      exit 3
    fi
    stage initialising
    # shellcheck disable=SC3045
    echo "memlock=$(ulimit -l) $(grep CapEff /proc/self/status)" >"$2/rx_rule_manager"
    echo "Rx Rule Manager server(s) started..." >&2
    sleep 3600 &
    wait
    ;;
esac
