"""Whole runs on EFA nodes: what is chosen, paired, refused and blamed."""

import pytest

from standins.efa.cluster import EfaCluster, Probe
from standins.efa.machine import Efa

QUICK = ["--iters=3", "--warmup=0", "--size=4K"]


def links_of(results):
    return {tuple(result[end][key] for end in ("server", "client") for key in ("node", "device")) for result in results}


@pytest.mark.parametrize("efa, tests", [
    (Efa(), {"write_bw", "read_lat"}),
    (Efa(write=False), {"read_bw", "read_lat"}),
    (Efa(write=False, read=False, rnr_retry=False), {"send_bw", "send_lat"}),
])
def test_the_default_tests_are_ones_that_the_device_has(cluster, efa, tests):
    probe = cluster.add_nodes(2, efa).probe()
    assert {(result["test"], result["transport"]) for result in probe.healthy_results()} == {(t, "srd") for t in tests}
    assert ("in place of write_bw" in probe.text) == (not efa.write)


def test_write_is_used_only_where_both_ends_have_it(cluster):
    cluster.add_node(Efa())
    cluster.add_node(Efa(write=False))
    assert {result["test"] for result in cluster.probe(*QUICK).healthy_results()} == {"read_bw", "read_lat"}


@pytest.mark.parametrize("test, reason", [
    ("write_bw", "does not support RDMA write"),
    ("atomic_bw", "SRD transport has no atomic operations"),
    ("atomic_lat", "SRD transport has no atomic operations"),
])
def test_a_test_that_the_device_lacks_is_refused_with_the_reason(cluster, test, reason):
    probe = cluster.add_nodes(2, Efa(write=False)).probe(f"--test={test}")
    assert probe.status == 2
    assert reason in probe.text


@pytest.mark.parametrize("write, count", [(True, 6), (False, 4)])
def test_all_means_all_that_the_device_has(cluster, write, count):
    probe = cluster.add_nodes(2, Efa(write=write)).probe("--test=all", *QUICK)
    assert len({result["test"] for result in probe.healthy_results()}) == count
    assert any("atomic" in note for note in probe.report["notes"])


def test_rc_on_efa_points_at_srd(cluster):
    probe = cluster.add_nodes(2).probe("--transport=rc")
    assert probe.status == 3
    assert "need transport srd" in " ".join(probe.text.split())


@pytest.mark.parametrize("write", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("mode, nodes, links", [("pair", 1, 32), ("pair", 2, 32), ("scan", 3, 96), ("full", 3, 96)])
def test_modes_with_32_nics_a_node(cluster, mode, nodes, links, write):
    # A link so slow that the machine's own hiccups do not look like a slow NIC.
    results = cluster.add_nodes(nodes, Efa(write=write, mbit=40, delay_us=1000), nics=32).probe(mode, *QUICK)
    found = links_of(results.healthy_results())
    assert len({frozenset([link[:2], link[2:]]) for link in found}) == links
    assert len({end for link in found for end in (link[:2], link[2:])}) == 32 * nodes


@pytest.mark.parametrize("write, nics, options", [(True, 32, ["--test=read_lat"]), (True, 4, []), (False, 4, [])])
def test_a_matrix_has_every_cell_and_a_matching(cluster, write, nics, options):
    cluster.add_nodes(2, Efa(write=write, mbit=40, delay_us=1000), nics=nics)
    results = cluster.probe("matrix", *QUICK, *options).healthy_results()
    assert len(links_of(results)) == nics * nics
    matched = links_of(result for result in results if result.get("matched"))
    assert len({link[1] for link in matched}) == len({link[3] for link in matched}) == len(matched) == nics


@pytest.mark.parametrize("mode", ["pair", "matrix", "scan", "full"])
def test_an_efa_is_never_paired_with_another_kind_of_nic(cluster, mode):
    """Each node has its EFA in the slot where its neighbour has InfiniBand, at the same rate."""
    for number in range(2 if mode in ("pair", "matrix") else 3):
        node = cluster.add_node()
        node.add_efa(number % 2, Efa())
        node.add_infiniband(1 - number % 2)
    results = cluster.probe(mode, *QUICK).report["results"]
    kinds = {(result["server"]["device"][:4], result["client"]["device"][:4], result["transport"], result["status"])
             for result in results}
    assert kinds == {("rdma", "rdma", "srd", "ok"), ("mlx5", "mlx5", "rc", "failed")}


def test_ports_that_wait_for_a_subnet_manager_are_named_and_not_tried(cluster):
    for _ in range(2):
        cluster.add_node().add_infiniband(0, state="2: INIT")
    probe = cluster.probe()
    assert probe.status == 3 and "subnet manager" in " ".join(probe.text.split())
    assert not probe.report["results"]


@pytest.mark.parametrize("efa, symptom", [
    (Efa(blocked=True), "no answer"),
    (Efa(blocked=True, give_up_ms=0), "vendor code 0xf"),
    (Efa(other_zone=True), "no path"),
])
def test_an_unresponsive_peer_points_at_the_security_group(cluster, efa, symptom):
    probe = cluster.add_nodes(2, efa).probe("--timeout=200ms")
    assert probe.status == 1
    assert "security group" in probe.text
    assert {result["error_kind"] for result in probe.report["results"]} == {"unreachable"}
    assert all(symptom in result["error"] for result in probe.report["results"])


def test_a_scan_names_the_one_efa_that_is_cut_off(cluster):
    good = Efa(mbit=20, delay_us=2000)
    cluster.add_nodes(3, good, nics=2).add_node(good, Efa(blocked=True))
    probe = cluster.probe("scan", "--timeout=300ms", *QUICK)
    assert probe.status == 1
    assert [(finding["node"], finding["device"]) for finding in probe.report["findings"]] == [("n4", "rdmap1s0")]


def test_srun_probes_efa_nodes(namespaces, build_dir):
    cluster = EfaCluster(namespaces.scratch, build_dir).add_nodes(2, nics=2)
    environment = {"STANDIN_FABRIC": str(cluster.folder), "LD_PRELOAD": str(cluster.library)}
    namespaces.on_each({node: f"mount --bind {cluster.folder}/{node}/sys/class /sys/class" for node in cluster.nodes})
    try:
        argv = ["srun", "--rdma-probe", "-w", "n1,n2", "--rdma-args=--verify", "--rdma-output=efa.json"]
        probe = Probe.collect(namespaces.run(argv, env=environment), namespaces.scratch / "efa.json")
    finally:
        namespaces.on_each(dict.fromkeys(cluster.nodes, "umount /sys/class"))
    cluster.assert_nothing_refused()
    assert [result["transport"] for result in probe.healthy_results()] == ["srd"] * 4
