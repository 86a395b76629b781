"""`rdma-probe watch` on jobs whose nodes move in lock step, lose a link, or leave RDMA unused."""

import random
import time
from pathlib import Path

import pytest

from standins.nccl.cluster import RAIL_MBIT, slow_infiniband
from standins.verbs.cluster import ModelCluster
from watching import standing_out, start, start_ranks, watch, watch_json, watch_until

RING = Path(__file__).with_name("lock_step_ring.py")
MBIT = 30


@pytest.mark.verdicts
def test_a_nic_that_holds_a_ring_back_is_named_and_root_can_see_that(namespaces):
    lab = namespaces
    lab.shape_all(MBIT)
    lab.shape("n4", 1, MBIT / 3)
    job = start_ranks(lab, RING, "65536")
    nics = watch_until(lab, job, "faulty", "--interval=1s", user="root")["nics"]
    assert (nics[0]["node"], nics[0]["device"], nics[0]["status"]) == ("n4", "rail1", "slow")
    assert [nic for nic in nics if nic["fault"]] == nics[:1]
    assert "no burst was sent" in watch_json(lab, job, "--interval=1s", "--passive")["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("speed, verdict, expected", [(2 / 3, "faulty", ["n2 mlx5_1 slow"]), (1, "healthy", [])])
def test_bursts_on_modelled_infiniband(namespaces, build_dir, speed, verdict, expected):
    lab, cluster = namespaces, ModelCluster(build_dir, slow_infiniband, 5)
    for node in cluster.nodes.values():
        for port in node.ports:
            port.foreign_gbps = RAIL_MBIT / 1000 / 3
    cluster.nodes["n2"].ports[1].speed = speed
    job = start(lab, "sleep 600")
    with cluster.on_lab(lab, cores=8) as model:
        assert standing_out(watch_until(lab, job, verdict, "--dev=mlx5_0,mlx5_1", env=model)["nics"]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("share", [1 / 3, 2 / 3, 1])
@pytest.mark.parametrize("block_bytes", [65536, 1 << 20])
def test_twenty_watches_of_a_ring_of_twelve(make_namespaces, share, block_bytes):
    lab, rng = make_namespaces(12), random.Random(block_bytes)
    lab.shape_all(MBIT)
    job = start_ranks(lab, RING, str(block_bytes))
    misses = []
    for _ in range(20):
        node, direction = rng.choice(lab.nodes), rng.choice(["send", "receive", "both"])
        lab.shape(node, 1, MBIT * share, direction)
        time.sleep(2)
        began = time.monotonic()
        document = watch_json(lab, job)
        elapsed_s = time.monotonic() - began
        lab.shape(node, 1, MBIT)
        named = standing_out(document["nics"])
        print(f"{node} {direction}: {elapsed_s:.1f} s, {document['verdict']}, {named}, {document.get('reason')}")
        if share == 1:
            assert named == []
            is_right = document["verdict"] == "healthy"
        else:
            assert document["verdict"] != "healthy"
            assert all(nic["node"] == node for nic in document["nics"] if nic["fault"])
            is_right = named[:1] == [f"{node} rail1 slow"]
        if not is_right or elapsed_s > 10:
            misses.append((node, direction, elapsed_s, named, document.get("reason")))
    assert len(misses) <= 1, misses


@pytest.mark.slow
@pytest.mark.parametrize("share", [1 / 3, 1])
def test_a_watch_costs_the_job_less_than_a_second(namespaces, share):
    lab = namespaces
    lab.shape_all(MBIT)
    lab.shape("n2", 1, MBIT * share)
    job = start_ranks(lab, RING, "65536")

    def steps_during(action):
        began = time.monotonic()
        action()
        time.sleep(2)
        ended = time.monotonic()
        return sum(began <= float(at) < ended for at in (lab.scratch / "steps.0").read_text().split()), ended - began

    usual_steps, usual_s = steps_during(lambda: time.sleep(4))
    steps, elapsed_s = steps_during(lambda: watch_json(lab, job))
    cost_s = elapsed_s - steps * usual_s / usual_steps
    print(f"the job lost {cost_s:.2f} s")
    assert cost_s < 1


@pytest.mark.verdicts
@pytest.mark.parametrize("node_count, expected", [
    (5, ["n2 rail1 unreachable"]),
    pytest.param(2, ["n1 rail1 unreachable", "n2 rail1 unreachable"], marks=pytest.mark.slow)])
def test_a_one_way_flow_into_a_cut_link(namespaces, node_count, expected):
    lab = namespaces
    lab.shape_all(MBIT)
    job = start_ranks(lab, RING, "65536 1", count=node_count)
    lab.cut("n2", 1)
    nics = watch_until(lab, job, "faulty", "--interval=2s")["nics"]
    assert standing_out(nics) == expected and "loss_percent" not in nics[0]


@pytest.mark.slow
def test_a_job_that_sends_over_the_management_port_leaves_rdma_unused(guests):
    lab = guests
    for node in lab.nodes:
        lab.shape(node, "mgmt", 20)
    job = start_ranks(lab, RING, "65536", rail="mgmt")
    text = watch(lab, job, "--interval=2s", status=3)
    assert "untested: rdma-unused: the job sends over mgmt" in text
    assert [line.split()[:2] for line in text.splitlines() if line.split()[2:3] == ["rdma-unused"]] == [
        [node, device] for node in lab.nodes for device in ("rxe1", "rxe2")], text
