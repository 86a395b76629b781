"""The node commands on a real kernel's Soft-RoCE devices."""

import json

from lab import USER
from probing import eventually


def in_one_core_step(lab, *command):
    return lab.run(["srun", "-w", "n1", "-n1", "-c1", *command], user=USER, check=True).stdout


def test_devices_and_node_lines_from_a_one_core_step(guests):
    devices = json.loads(in_one_core_step(guests, "rdma-probe", "devices", "--json"))["devices"]
    assert [(port["name"], port["netdev"], port["numa_node"], port["gid"], port["gid_type"]) for port in devices] == [
        (f"rxe{rail}", f"rail{rail}", rail - 1, guests.address("n1", rail), "roce-v2") for rail in (1, 2)]
    verbs = in_one_core_step(guests, "ibv_devinfo", "-v", "-d", "rxe1")
    first = devices[0]
    assert f"GID[{first['gid_index']:3}]:\t\t::ffff:{first['gid']}" in verbs
    assert f"active_mtu:\t\t{first['mtu_bytes']} " in verbs
    assert len(first["addresses"]) == verbs.count("GID[") and "rate_gbps" not in first
    assert all("prefix_length" in address for address in first["addresses"] if not address["text"].startswith("fe80"))

    ours = in_one_core_step(guests, "slurm-nodeconf", "dynamic").split()
    assert ours[:5] == guests.on("n1", "slurmd -C").stdout.split()[1:6]


def test_a_gid_beyond_a_long_gap_is_found(guests):
    add, remove = (f"for n in $(seq 1 20); do echo address {verb} 198.51.100.$n/32 dev rail1; done | ip -batch -"
                   for verb in ("add", "del"))

    def listed_addresses():
        [port] = json.loads(guests.on("n2", "rdma-probe devices --dev rxe1 --json").stdout)["devices"]
        return port["addresses"]

    try:
        # The kernel changes the table later, in the same order.
        guests.on("n2", f"{add}; ip address add 203.0.113.9/28 dev rail1; {remove}")
        eventually(lambda: [each["text"] for each in listed_addresses() if each["text"].startswith(("198.", "203."))]
                   == ["203.0.113.9"], "the gap in the table")
        addresses = listed_addresses()
    finally:
        guests.on("n2", "ip address del 203.0.113.9/28 dev rail1")
    [far] = [address for address in addresses if address["text"] == "203.0.113.9"]
    assert far["gid_index"] > 20 and far["prefix_length"] == 28


def test_check_and_counters(guests):
    assert guests.on("n1", "rdma-probe check --ports 2 --state /run/check.json").stdout.startswith("RDMA healthy")
    assert guests.on("n1", "rdma-probe check --ports 3 --state /run/check.json", check=False).returncode == 1
    both = "rdma-probe counters sent_pkts; cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts"
    ours, *kernels = guests.on("n1", both).stdout.split()
    assert int(ours) == sum(map(int, kernels))
    peer = guests.address("n2", 1)
    rate = guests.on("n1", f"timeout 3 bash -c 'while sleep 0.1; do echo >/dev/udp/{peer}/9; done' & "
                           "rdma-probe counters tx_packets --dev rail1 --interval 1s; wait").stdout
    assert float(rate) > 0
