"""`rdma-probe watch` on an ordinary user's job, under the traffic of iperf3 and of perftest."""

import json
import signal

import pytest

from lab import USER
from probing import eventually
from watching import assert_ends_well, squeue, standing_out, start, submit, watch, watch_until

IPERF3 = ("iperf3 --server --one-off", "iperf3 --time 0 --parallel 4 --window 128K --client")
# It sleeps rather than spins, since the guests share few cores. It queues too little for a late acknowledgement.
PERFTEST = ("ib_send_bw -F -d rxe1 --events --size 32768 --tx-depth 4 --rx-depth 64 --qp-timeout 16 "
            "--iters 100000",) * 2
# Each node sends to the next until the file `stop` appears. The task fails if its traffic ended before that.
RING = """
rank=$SLURM_NODEID addresses=({addresses})
next=$(((rank + 1) % SLURM_NNODES)) previous=$(((rank + SLURM_NNODES - 1) % SLURM_NNODES))
await() {{ until [ -e $1 ]; do sleep 0.3; done; }}
{server} >/dev/null &
until [[ $(ss -Hltn) =~ :(5201|18515)' ' ]]; do sleep 0.1; done
: >listens.$rank
await listens.$next
{client} ${{addresses[next]}} >/dev/null &
await stop
kill -0 $! || exit
: >lasted.$rank
await lasted.$previous
await lasted.$next
kill $(jobs -p) || true
"""


def bytes_sent(lab):
    return [int(text) for text in
            lab.on_each(dict.fromkeys(lab.nodes, "cat /sys/class/net/rail1/statistics/tx_bytes")).values()]


def start_ring(lab, server, client):
    addresses = " ".join(lab.address(node, 1) for node in lab.nodes)
    (lab.scratch / "ring").write_text(RING.format(addresses=addresses, server=server, client=client))
    before = bytes_sent(lab)
    job = start(lab, "srun bash ring")
    eventually(lambda: all(now > then + 200_000 for then, now in zip(before, bytes_sent(lab))),
               "traffic from every node")
    return job


@pytest.mark.verdicts
def test_under_iperf3_nobody_is_accused_until_a_nic_loses_packets(namespaces):
    lab, mbit = namespaces, 100
    lab.shape_all(mbit)
    job = start_ring(lab, *IPERF3)
    nics = watch_until(lab, job, "healthy", "--interval=1s")["nics"]
    assert standing_out(nics) == []
    # The job keeps its links full while it is watched.
    assert [nic["send_gbps"] for nic in nics if nic["device"] == "rail1"] == [pytest.approx(mbit / 1000, rel=0.2)] * 5

    lab.shape("n3", 1, loss_percent=3)
    lines = watch(lab, job, "--interval=2s", status=1).splitlines()
    assert [line.split()[:3] for line in lines if " lossy " in line] == [["n3", "rail1", "lossy"]], lines
    assert lines[-1] == "Verdict: faulty: n3 rail1 ranks first (lossy)"
    assert len(lines) < 24
    assert_ends_well(lab, job)


def test_under_perftest_nobody_is_accused_until_a_nic_loses_packets(four_guests):
    lab = four_guests
    lab.shape_all(10)
    job = start_ring(lab, *PERFTEST)
    nics = watch_until(lab, job, "healthy", "--interval=2s")["nics"]
    assert [nic["status"] for nic in nics if nic["device"] == "rxe1"] == ["ok"] * 4

    lab.shape("n3", 1, loss_percent=5)
    first = json.loads(watch(lab, job, "--json", status=1))["nics"][0]
    assert (first["node"], first["device"], first["status"]) == ("n3", "rxe1", "lossy")
    assert first["counters"]["rcvd_seq_err"] > 0 and first["counters"]["out_of_seq_request"] > 0
    assert_ends_well(lab, job)


def test_an_interrupted_watch_sends_nothing_holds_up_no_step_and_leaves_nothing_behind(namespaces):
    lab = namespaces
    job = start(lab, "until [ -e stop ]; do sleep 0.1; done")
    before = bytes_sent(lab)
    for ending in (signal.SIGINT, signal.SIGKILL):
        watcher = lab.start(["rdma-probe", "watch", "--job", job, "--interval=1h", "--dev=rail1"], user=USER)
        eventually(lambda: "rdma-probe-watch" in squeue(lab, "--steps", "--format=%j"), "the watch's step")
        lab.run(["srun", "--jobid", job, "--nodes=5", "--immediate=5", "sleep", "0.5"], user=USER, check=True)
        watcher.send_signal(ending)
        output, errors = watcher.communicate(timeout=30)
        if ending == signal.SIGINT:
            assert watcher.returncode == 3 and "no NIC carried traffic" in output, output + errors
        eventually(lambda: squeue(lab, "--steps", "--format=%j") == ["batch"], "the end of the watch's step")
    # The kernel's own neighbour discovery sends a few small packets.
    assert all(now - then < 1000 for then, now in zip(before, bytes_sent(lab)))
    assert_ends_well(lab, job)


def test_a_bridge_that_loses_its_last_container_is_no_fault(namespaces):
    lab = namespaces
    lab.on("n1", "ip link add pods type bridge; ip link add pod master pods type veth peer name inside\n"
                 "ip address add 172.17.0.1/16 dev pods; for link in pods pod inside; do ip link set $link up; done")
    try:
        job = start(lab, "until [ -e stop ]; do sleep 0.1; done")
        watcher = lab.start(["rdma-probe", "watch", "--job", job, "--interval=3s", "--json"], user=USER)
        eventually(lambda: "rdma-probe-watch" in squeue(lab, "--steps", "--format=%j"), "the watch's step")
        lab.on("n1", "sleep 1; ip link delete pod")
        nics = json.loads(watcher.communicate(timeout=30)[0])["nics"]
    finally:
        lab.on("n1", "ip link delete pods")
    assert [nic["status"] for nic in nics if nic["device"] == "pods"] == ["idle"]
    assert_ends_well(lab, job)


def test_a_watch_keeps_to_sruns_ports_and_leaves_out_a_node_that_does_not_answer(namespaces):
    lab = namespaces
    lab.configure("SrunPortRange=20100-20199\nTaskProlog=/etc/slurm/chatter", {"chatter": "#!/bin/sh\necho print hi\n"})
    (lab.conf / "chatter").chmod(0o755)
    lab.set_firewall("iifname != lo tcp dport != { 6817, 20100-20199 } ct state new drop")
    job = start(lab, "until [ -e stop ]; do sleep 0.1; done")
    lab.on("n4", "kill -STOP $(cat /run/slurmd.pid)")
    try:
        document = json.loads(watch(lab, job, "--json", "--interval=100ms", "--timeout=5s", status=3))
    finally:
        lab.on("n4", "kill -CONT $(cat /run/slurmd.pid)")
    assert {nic["node"] for nic in document["nics"]} == {"n1", "n2", "n3", "n5"}
    [absent] = document["absent_nodes"]
    assert absent["node"] == "n4" and "no answer within 5 s" in absent["reason"]


def test_what_cannot_be_watched_is_explained_and_costs_the_job_nothing(namespaces):
    lab = namespaces
    job = start(lab, "until [ -e stop ]; do sleep 0.1; done")
    assert "Slurm knows no job 999999" in watch(lab, "999999", status=2)
    assert "install it there, or set --agent-path" in watch(lab, job, "--agent-path=/nowhere", status=3)
    assert "no NIC that --dev selects" in watch(lab, job, "--dev=mlx5_9", status=3)
    held = submit(lab, "true", "--hold")
    assert "pending (JobHeldUser)" in watch(lab, held, status=3)
    lab.run(["scancel", held], check=True)
    assert_ends_well(lab, job)
    assert "its state is COMPLETED" in watch(lab, job, status=3)
