"""Verdicts on a real Slurm: each fault put on a link is named exactly, and no innocent peer is."""

import json
from dataclasses import dataclass

import pytest

from lab import USER
from replay import check_replay

pytestmark = pytest.mark.verdicts

# Far enough below what two cores can carry that the shaping, not the CPU, sets every figure.
RATE_MBIT = {"namespaces": 20, "guests": 16}


@dataclass
class Cluster:
    lab: object

    def __post_init__(self):
        self.rate_mbit = RATE_MBIT[self.lab.kind]
        self.lab.shape_all(self.rate_mbit)

    def device(self, rail):
        return f"{'rxe' if self.lab.kind == 'guests' else 'rail'}{rail}"

    def scan(self, *options, mode="scan"):
        output = self.lab.scratch / "scan.json"
        self.finished = self.lab.run(["srun", f"--rdma-probe={mode}", f"-N{len(self.lab.nodes)}", "--rdma-dev=^mgmt",
                                      f"--rdma-output={output}", *options], user=USER, timeout_s=180)
        assert output.exists(), self.finished.stderr
        self.report = json.loads(output.read_text())
        check_replay(self.report)
        return self.report

    def expect(self, findings, mode="scan"):
        """Each is (kind, node, device, codes, direction); a direction of None is not checked."""
        found = self.scan(mode=mode)["findings"]
        found.sort(key=lambda each: (each.get("node", ""), each.get("device", "")))
        wanted = sorted(findings, key=lambda each: (each[1], each[2] or ""))
        shown = self.finished.stdout + self.finished.stderr
        places = [(each["kind"], each.get("node"), each.get("device")) for each in found]
        assert places == [each[:3] for each in wanted], shown
        for finding, (*_, codes, direction) in zip(found, wanted):
            assert finding["code"] in codes, shown
            assert direction in (None, finding.get("direction")), shown
        assert self.finished.returncode == (1 if findings else 0), shown

    def slow_sender(self, node, rail):
        self.lab.shape(node, rail, mbit=self.rate_mbit / 2, direction="send")
        return "nic", node, self.device(rail), {"slow"}, "send"

    def slow_receiver(self, node, rail):
        self.lab.shape(node, rail, mbit=self.rate_mbit / 2, direction="receive")
        return "nic", node, self.device(rail), {"slow"}, "receive"

    def dead_nic(self, node, rail):
        self.lab.cut(node, rail)
        return "nic", node, self.device(rail), {"unreachable"}, None

    def lossy_nic(self, node, rail):
        self.lab.shape(node, rail, loss_percent=5)
        # The code is that of the worst symptom, which depends on the packets that happen to be lost.
        return "nic", node, self.device(rail), {"lossy", "slow", "broken"}, None

    def dead_node(self, node, _rail=None):
        self.lab.cut(node, 1)
        self.lab.cut(node, 2)
        return "node", node, None, {"unreachable"}, None


FAULTS = [Cluster.slow_sender, Cluster.slow_receiver, Cluster.dead_nic, Cluster.lossy_nic, Cluster.dead_node]


def plant_every_fault(cluster):
    """Two of them are neighbours on one rail, so that an innocent NIC has no good peer at first."""
    return [cluster.slow_sender("n2", 1), cluster.slow_receiver("n4", 1), cluster.dead_nic("n6", 2),
            cluster.lossy_nic("n9", 2), cluster.dead_node("n12")]


def peers_of(report):
    peers = {}
    for result in report["results"]:
        if "bandwidth_gbps" in result:
            for end, other in (("client", "server"), ("server", "client")):
                peers.setdefault((result[end]["node"], result[end]["device"], end), set()).add(result[other]["node"])
    return peers


def test_a_healthy_odd_job_has_every_nic_send_to_and_receive_from_two_peers(namespaces):
    cluster = Cluster(namespaces)
    cluster.expect([])
    peers = peers_of(cluster.report)
    assert len(peers) == 5 * 2 * 2
    assert all(len(nodes) >= 2 for nodes in peers.values())


def test_full_mode_measures_every_pair_and_names_a_slow_nic(namespaces):
    cluster = Cluster(namespaces)
    cluster.expect([cluster.slow_receiver("n3", 2)], mode="full")
    assert all(len(nodes) == 4 for nodes in peers_of(cluster.report).values())


def test_a_fabric_under_the_minimum_is_one_finding_per_rail(namespaces):
    report = Cluster(namespaces).scan("--rdma-dev=rail1", "--rdma-args=--min-gbps 0.1")
    assert [(each["kind"], each["code"]) for each in report["findings"]] == [("fabric", "slow")]


def test_several_faults_together_over_tcp(make_namespaces):
    cluster = Cluster(make_namespaces(16))
    cluster.expect(plant_every_fault(cluster))
    assert "--exclude=n[2,4,6,9,12]" in cluster.finished.stdout


@pytest.mark.slow
def test_a_lossy_nic_is_not_cleared_by_short_results_that_lost_nothing(make_namespaces):
    cluster = Cluster(make_namespaces(16))
    cluster.expect([cluster.lossy_nic(f"n{number}", 1 + number // 4 % 2) for number in (2, 6, 10, 14)])


def test_the_leaf_switch_whose_nodes_are_all_cut_off_is_named(make_namespaces):
    cluster = Cluster(make_namespaces(16))
    leaves = "".join(f"SwitchName=leaf{leaf} Nodes=n[{4 * leaf + 1}-{4 * leaf + 4}]\n" for leaf in range(4))
    topology = leaves + "SwitchName=top Switches=leaf[0-3]\n"
    cluster.lab.configure("TopologyPlugin=topology/tree", {"topology.conf": topology})
    for node in ("n9", "n10", "n11", "n12"):
        cluster.lab.cut(node, 2)
    findings = [(each["kind"], each["code"], each.get("switch_name")) for each in cluster.scan()["findings"]]
    assert findings == [("switch", "unreachable", "leaf2")]


def test_several_faults_together_over_soft_roce(four_guests):
    cluster = Cluster(four_guests)
    cluster.expect([cluster.slow_sender("n1", 1), cluster.slow_receiver("n3", 1), cluster.dead_nic("n4", 2)])


@pytest.mark.slow
def test_a_lossy_nic_over_soft_roce_comes_with_its_counters(four_guests):
    cluster = Cluster(four_guests)
    cluster.expect([cluster.lossy_nic("n2", 2)])
    assert any("rose by" in line for line in cluster.report["findings"][0]["evidence"])


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_one_fault_among_64_nodes(make_namespaces, fault):
    cluster = Cluster(make_namespaces(64))
    cluster.expect([fault(cluster, "n37", 2)])


@pytest.mark.slow
def test_several_faults_among_64_nodes(make_namespaces):
    cluster = Cluster(make_namespaces(64))
    cluster.expect(plant_every_fault(cluster))


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_one_fault_among_four_guests(four_guests, fault):
    cluster = Cluster(four_guests)
    cluster.expect([fault(cluster, "n3", 1)])
