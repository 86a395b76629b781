# shellcheck shell=dash disable=SC2317,SC2016
# Four nodes, each a set of namespaces with eth0 and eth1 on two bridges, whose ranks all share one GPU.

folder=${0%/*}
nodes="n1 n2 n3 n4"
scratch=$(mktemp -d)
export ON_GPU_SCRATCH="$scratch" PATH="$folder/tools:$PATH" RDMA_PROBE_CONFIG=/dev/null
export CUDA_VISIBLE_DEVICES=0 NCCL_CONF_FILE=/dev/null NCCL_NET=Socket NCCL_SOCKET_IFNAME=eth0
trap 'kill $(cat "$scratch"/*.pid); rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM

# The shell has an `ip` of its own, which knows no veth.
ip() { "$folder/tools/ip" "$@"; }
on() { "$folder/tools/ssh" -- "$1" "$2"; }
now_s() { cut -d' ' -f1 /proc/uptime; }
since() { awk "BEGIN { print $(now_s) - $1 }"; }
holds() { awk "BEGIN { exit !($1) }" || { echo "    not so: $2" && false; }; }

add_link() {
  ip link add "$1-$2" type veth peer name "$2" netns "$(cat "$scratch/$1.pid")"
  on "$1" "ip address add $3/24 dev $2"
  on "$1" "ip link set $2 up"
  ip link set "$1-$2" up
}

make_nodes() {
  for link in eth0 eth1; do ip link add "to-$link" up type bridge; done
  for node in $nodes; do
    unshare -m -n -u sh -c 'hostname "$1" && mount -t sysfs sysfs /sys && echo $$ >"$2" && exec sleep 86400' - \
      "$node" "$scratch/$node.pid" &
    for _ in $(seq 100); do [ -s "$scratch/$node.pid" ] || sleep 0.05; done
    on "$node" "ip link set lo up"
    for net in 0 1; do
      add_link "$node" "eth$net" "10.78.$net.${node#n}"
      ip link set "$node-eth$net" master "to-eth$net"
    done
  done
}

choose_library() {
  if [ ! -e /dev/nvidiactl ]; then
    echo "This machine has no NVIDIA GPU, so stand-ins take the place of the driver and of NCCL."
    export LD_LIBRARY_PATH="$folder/standins" CUDA_STANDIN_GPUS=0000:01:00.0
    # The stand-in is no match for a bare veth.
    usual_mbit=200
  elif prefix=$(python3 -c 'import sys, torch; print(sys.prefix)' 2>/dev/null); then
    export VIRTUAL_ENV="$prefix"
    has_torch=1
  fi
}

# shape NODE MBIT [LINK]. Without a rate it lifts the limit.
shape() {
  for link in ${3:-eth0 eth1}; do
    if [ -z "$2" ]; then
      on "$1" "tc qdisc delete dev $link root" 2>/dev/null
    else
      on "$1" "tc qdisc replace dev $link root tbf rate $2mbit burst $(($2 * 500 + 8000)) limit 8mb"
    fi
  done
}
# slow_down NODE LINK. A kernel may have no tbf, and tiny packets then do as well.
slow_down() {
  if [ -z "$ON_GPU_NO_TBF" ] && shape_all "${usual_mbit:-1000}" 2>/dev/null; then
    shape "$1" 50 "$2"
  else
    on "$1" "ip link set $2 gso_max_segs 1" && on "$1" "ip route replace 10.78.${2#eth}.0/24 dev $2 advmss 64"
  fi
}
shape_all() { for node in $nodes; do shape "$node" "$1"; done; }
cut_link() { ip link set "$1-eth0" nomaster; }

restore() {
  shape_all "$usual_mbit"
  for node in $nodes; do
    ip link set "$node-eth0" master to-eth0
    ip link delete "$node-ib0" 2>/dev/null
    on "$node" "ip neighbour flush all"
    on "$node" "ip link set eth0 gso_max_segs 65535"
    on "$node" "ip route replace 10.78.0.0/24 dev eth0"
  done
}

probe() {
  rm -f "$scratch/report.json"
  started_s=$(now_s)
  rdma-probe run nccl --launcher=ssh -w 'n[1-4]' --agent-path="$folder/tools/rdma-probe" --transport=tcp \
    --output="$scratch/report.json" "$@" >"$scratch/said" 2>&1
  status=$?
  took_s=$(since "$started_s")
}
value() { jq -r "$1" "$scratch/report.json"; }
expect() { [ "$(value "$1")" = "$2" ] || { echo "    $1 is '$(value "$1")', and should be '$2'" && false; }; }
expect_findings() { expect '[.findings[] | "\(.code) \(.node // .nodes)"] | unique | join(", ")' "$1"; }
others_are_good() { expect '[.nodes[] | select(.standing == "good").name] | join(" ")' "n1 n2 n4"; }

# The processes of the rank program, in all the nodes or in one.
ranks_on() {
  for pid in $(pidof rdma-probe-rank); do
    for each in ${1:-$nodes}; do
      [ "$(readlink "/proc/$pid/ns/net")" != "$(readlink "/proc/$(cat "$scratch/$each.pid")/ns/net")" ] || echo "$pid"
    done
  done
}

# when_ranks_talk COMMAND...: runs it once n3's rank has sent a few megabytes.
when_ranks_talk() {
  sent() { awk '$1 == "eth0:" { print $10 }' "/proc/$(cat "$scratch/n3.pid")/net/dev"; }
  before=$(sent)
  for _ in $(seq 3000); do
    if [ $(($(sent) - before)) -gt 2000000 ]; then "$@" && return; fi
    sleep 0.01
  done
}
kill_rank() {
  for pid in $(ranks_on n3); do
    if grep -q -e --rank "/proc/$pid/cmdline"; then kill -9 "$pid"; fi
  done
}

torchrun_all() {
  started_s=$(now_s) launched=
  port=$((${port:-29500} + 1))
  for node in $nodes; do
    on "$node" "timeout 120 python3 -m torch.distributed.run --nnodes=4 --node-rank=$((${node#n} - 1)) \
      --master-addr=10.78.0.1 --master-port=$port $folder/torch_all_reduce.py $*" >"$scratch/torch.$node" 2>&1 &
    launched="$launched $!"
  done
  for pid in $launched; do wait "$pid" || { cat "$scratch"/torch.* && return 1; }; done
  torch_s=$(since "$started_s")
}
median() { sort -g | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

case_healthy() {
  probe
  cat "$scratch/said"
  holds "$status == 0" "status $status is 0" && expect_findings "" &&
    expect '[.collectives[] | "\(.operation) \(.ranks) \(.bus_gbytes_per_s > 0)"] | join(", ")' \
      "all-reduce 4 true, all-to-all 4 true" &&
    expect '[.nodes[].nccl | "\(.network) \(.gpudirect)"] | unique | join(", ")' "Socket false"
}

case_slow_link() {
  slow_down n3 eth0 && probe && expect_findings "slow n3" && others_are_good
}

# The scan is told to test the other link, so only the collectives can name the node.
case_slow_link_that_only_nccl_uses() {
  slow_down n3 eth0 && probe --dev=eth1 &&
    expect_findings "slow-collective n3" && expect .exclude n3
}

case_cut_link() {
  cut_link n3 && probe && expect_findings "bootstrap-unreachable n3, unreachable n3" && others_are_good
}

case_link_cut_during_a_collective() {
  when_ranks_talk cut_link n3 &
  probe --dev=eth1 --timeout=200ms
  wait $!
  expect_findings "broken n3" && expect .exclude n3
}

case_dead_ib0() {
  for node in $nodes; do add_link "$node" ib0 "10.78.9.${node#n}"; done
  NCCL_SOCKET_IFNAME='' probe --dev=eth0
  expect_findings "bootstrap-unreachable n[1-4]" && expect '.findings[0].interface' ib0 &&
    holds "$took_s < 15" "the run's $took_s s are under 15"
}

case_killed_rank() {
  when_ranks_talk kill_rank &
  probe --dev=eth1
  wait $!
  holds "$status == 3" "status $status is 3" &&
    expect '[.warnings[] | select(.node == "n3").reason] | join(", ")' \
      "NCCL could not be tested on it. The error: the rank of GPU 0 was killed by signal 9."
}

case_a_third_of_torchruns_time() {
  [ -n "$has_torch" ] || return 77
  ours_s=$(for _ in 1 2 3; do probe && holds "$status == 0" "it is healthy" >&2 && echo "$took_s"; done | median)
  torchrun_all 4096 1 1 || return
  echo "    a verdict in $ours_s s, and two small all-reduces under torchrun in $torch_s s"
  holds "$ours_s <= $torch_s / 3" "$ours_s s is at most a third of $torch_s s"
}

case_pytorchs_bandwidth() {
  [ -n "$has_torch" ] || return 77
  for _ in 1 2 3 4 5; do probe && value '.collectives[0] | "\(.size_bytes) \(.bus_gbytes_per_s)"'; done >"$scratch/ours"
  size=$(cut -d' ' -f1 "$scratch/ours" | median)
  ours=$(awk -v size="$size" '$1 == size { print $2 }' "$scratch/ours" | median)
  torchrun_all "$size" 10 9 || return
  theirs=$(sed -n 's/^bus bandwidth //p' "$scratch/torch.n1" | median)
  echo "    at $size bytes, $ours GB/s and PyTorch's $theirs"
  [ -z "$ON_GPU_VERBOSE" ] || cat "$scratch/ours" "$scratch/torch.n1"
  holds "$ours > 0.95 * $theirs && $ours < 1.05 * $theirs" "they are within 5%"
}

[ $# -gt 0 ] || set -- healthy slow_link slow_link_that_only_nccl_uses cut_link link_cut_during_a_collective dead_ib0 \
  killed_rank a_third_of_torchruns_time pytorchs_bandwidth
choose_library
make_nodes
passed=0 failed=0
for name; do
  restore
  : >"$scratch/said"
  case_started_s=$(now_s)
  "case_$name"
  result=$?
  [ -z "$(ranks_on)" ] || { echo "    ranks have outlived the probe" && result=1; }
  if [ $result = 1 ] || [ -n "$ON_GPU_VERBOSE" ]; then
    cat "$scratch/said"
    value '.collectives[]? | "\(.at_s) \(.operation) \(.nodes) \(.size_bytes) x \(.iterations): \(.bus_gbytes_per_s // .error)"'
  fi
  case $result in
    0) passed=$((passed + 1)) && echo "passed: $name ($(since "$case_started_s") s)" ;;
    77) echo "skipped: $name, which needs a GPU and a python3 with PyTorch" ;;
    *) failed=$((failed + 1)) && echo "FAILED: $name" ;;
  esac
done
echo "$passed passed, $failed failed"
[ $failed = 0 ]
