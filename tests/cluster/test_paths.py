"""Cables between switches, on a routed fabric with the kernel's own equal-cost paths."""

import random

import pytest

from lab import USER
from lab.leaf_spine import Uplink
from lab.sandbox import finish
from probing import probe, report_path, with_report

pytestmark = pytest.mark.verdicts

# Far enough below what two cores can carry that the shaping, not the CPU, sets every figure.
RATE_MBIT = {"namespaces": 100, "guests": 16}
CODES = {"dead": {"unreachable"}, "lossy": {"lossy", "slow"}, "slow": {"slow"}, "small-mtu": {"small-mtu"}}


class Site:
    def __init__(self, lab, leaves=4, spines=4, topology=False):
        self.lab, self.topology = lab, topology
        self.fabric = lab.set_leaf_spine(leaves, spines)
        self.rate_mbit = RATE_MBIT[lab.kind]
        self.device = "rxe1" if lab.kind == "guests" else "rail1"
        lab.shape_all(self.rate_mbit)
        if topology:
            lab.configure("TopologyPlugin=topology/tree", {"topology.conf": self.fabric.topology_conf()})

    def scan(self, *options):
        return probe(self.lab, f"-N{len(self.lab.nodes)}", f"--rdma-dev={self.device}", *options)

    def plant(self, fault, leaf, spine):
        how = {"dead": {"loss_percent": 100}, "lossy": {"loss_percent": 5}, "slow": {"mbit": self.rate_mbit / 10},
               "small-mtu": {"most_bytes": 1000}}
        return self.lab.set_uplink(leaf, spine, **how[fault])

    def expect_path(self, run, fault, cable, others=()):
        findings = run.expect(1).report["findings"]
        named_parts = [(each["kind"], each.get("node")) for each in findings if each["kind"] != "path"]
        assert named_parts == list(others), run.text
        paths = [each for each in findings if each["kind"] == "path"]
        assert len(paths) == 1 and paths[0]["code"] in CODES[fault], run.text
        named = set(self.lab.run(["scontrol", "show", "hostnames", paths[0]["nodes"]], check=True).stdout.split())
        on_leaf = set(self.fabric.nodes_of(cable.leaf))
        assert on_leaf - {node for _, node in others} <= named <= on_leaf, run.text
        assert paths[0].get("switch_name") == (f"leaf{cable.leaf}" if self.topology else None), run.text
        return paths[0]

    def expect_cable(self, run, fault, cable):
        found = self.expect_path(run, fault, cable)
        if fault == "dead":
            # Nothing answers over a dead cable, so only the reason names its spine, by the address of another.
            at_spine = [Uplink(leaf, cable.spine).address(at_spine=True) for leaf in range(1, self.fabric.leaves + 1)]
            assert found["hops"] == [] and any(address in found["reason"] for address in at_spine), run.text
        else:
            ends = {cable.address(at_spine=True), cable.address(at_spine=False)}
            assert found["hops"] and set(found["hops"]) <= ends, run.text

    def find(self, fault, leaf, spine):
        cable = self.plant(fault, leaf, spine)
        run = self.scan()
        self.lab.set_uplink(leaf, spine)
        self.expect_cable(run, fault, cable)
        return run


@pytest.mark.parametrize("topology, faults", [(True, ["lossy", "small-mtu"]),
                                              pytest.param(False, ["dead", "lossy"], marks=pytest.mark.slow),
                                              pytest.param(True, ["slow", "small-mtu"], marks=pytest.mark.slow)])
def test_a_bad_cable_is_a_path_of_its_leaf_and_no_nic_is_named(make_namespaces, topology, faults):
    site = Site(make_namespaces(16), topology=topology)
    healthy = site.scan().expect(0)
    assert "The sweep of paths tried" in healthy.text
    for leaf, fault in enumerate(faults, start=1):
        run = site.find(fault, leaf, 5 - leaf)
        assert run.report["exclude"] == f"n[{4 * leaf - 3}-{4 * leaf}]"


def test_a_bad_nic_and_a_bad_cable_are_both_named(make_namespaces):
    site = Site(make_namespaces(16))
    cable = site.plant("dead", 2, 3)
    site.lab.shape("n11", 1, mbit=site.rate_mbit / 2, direction="send")
    site.expect_path(site.scan(), "dead", cable, others=[("nic", "n11")])


def test_the_finding_stands_without_answers_from_routers_and_the_page_marks_the_cable(make_namespaces):
    site = Site(make_namespaces(16))
    site.lab.silence_routers()
    cable = site.plant("slow", 3, 1)
    assert site.expect_path(site.scan(), "slow", cable)["hops"] == []
    report = next(site.lab.scratch.glob("*.json"))
    site.lab.run(["rdma-probe", "judge", report, "--output", "page.html"])
    assert (site.lab.scratch / "page.html").read_text().count('<path class="bad-cable"') == 1


@pytest.mark.slow
def test_flows_are_traced_over_ipv6(make_namespaces):
    site = Site(make_namespaces(16))
    site.lab.on_each({node: "ip -4 address flush dev rail1" for node in site.lab.nodes})
    cable = site.plant("slow", 1, 2)
    hops = site.expect_path(site.scan(), "slow", cable)["hops"]
    assert {cable.address(at_spine=True, ipv6=True), cable.address(at_spine=False, ipv6=True)} & set(hops)


def test_an_aggregate_that_drops_some_flows_on_one_subnet_is_a_path(namespaces):
    namespaces.shape_all(RATE_MBIT["namespaces"])
    namespaces.cut_flows("n3", 1, 30)
    run = probe(namespaces, "-N5", "--rdma-dev=rail1").expect(1)
    assert [(each["kind"], each["code"], each["nodes"]) for each in run.report["findings"]] == [
        ("path", "unreachable", "n3")], run.text


def test_a_map_names_the_switch_port_and_a_stale_one_is_a_note(namespaces):
    rows = "".join(f"N{number};rail1;<b>leaf</b>{number // 3};swp{10 + number}\r\n" for number in range(1, 5))
    (namespaces.scratch / "map.csv").write_text("\ufeffNode;Device;Switch;Port\r\n" + rows)
    namespaces.shape_all(20)
    namespaces.cut("n3", 1)
    run = probe(namespaces, "-N5", "--rdma-dev=rail1", "--rdma-args=--fabric-map map.csv").expect(1)
    assert [(each["kind"], each["node"], each["switch_name"], each["switch_port"], each["switch_port_name"])
            for each in run.report["findings"]] == [("nic", "n3", "<b>leaf</b>1", 13, "swp13")]
    assert "on port swp13 of <b>leaf</b>1" in run.text and "The fabric map lacks NICs of n5" in run.text
    namespaces.run(["rdma-probe", "judge", next(namespaces.scratch.glob("*.json")), "--output", "page.html"])
    page = (namespaces.scratch / "page.html").read_text()
    assert "&lt;b&gt;leaf" in page and "<b>leaf" not in page


def test_a_foreign_map_is_refused_before_a_job_starts(namespaces):
    (namespaces.scratch / "map.txt").write_text("Dear all,\nthe cables have arrived.\n")
    last_job = namespaces.run("squeue --states=all --noheader --format=%i", check=True).stdout.split()
    finished = namespaces.run(["srun", "--rdma-probe", "-N2", "--rdma-args=--fabric-map map.txt"], user=USER)
    assert finished.returncode == 2 and "map.txt" in finished.stderr and "1" in finished.stderr
    assert set(namespaces.run("squeue --states=all --noheader --format=%i").stdout.split()) <= set(last_job)


@pytest.mark.parametrize("fault", ["dead", *(pytest.param(each, marks=pytest.mark.slow) for each in ("lossy", "slow"))])
def test_a_bad_cable_under_soft_roce(four_guests, fault):
    Site(four_guests, leaves=4, spines=4).find(fault, 2, 3)


@pytest.mark.slow
def test_a_healthy_leaf_spine_under_soft_roce(four_guests):
    assert "The sweep of paths tried" in Site(four_guests).scan().expect(0).text


@pytest.mark.slow
def test_100_runs_of_each_on_16_nodes(make_namespaces):
    """Four jobs run side by side, each under four leaves of its own. Half the runs have topology.conf."""
    lab = make_namespaces(64)
    choose = random.Random(1)
    misses = {fault: 0 for fault in ("healthy", "dead", "lossy", "slow")}
    for topology in (False, True):
        site = Site(lab, leaves=16, topology=topology)
        for _ in range(50):
            jobs = []
            for place, fault in enumerate(misses):
                leaf, spine, path = 4 * place + choose.randint(1, 4), choose.randint(1, 4), report_path(lab)
                cable = None if fault == "healthy" else site.plant(fault, leaf, spine)
                argv = ["srun", "--rdma-probe", "--rdma-dev=rail1", f"--rdma-output={path}",
                        f"--nodelist=n[{16 * place + 1}-{16 * place + 16}]"]
                jobs.append((fault, cable, path, lab.start(argv, user=USER)))
            for fault, cable, path, process in jobs:
                run = with_report(finish(process, 180), path)
                try:
                    site.expect_cable(run, fault, cable) if cable else run.expect(0)
                    path.unlink()
                except AssertionError as miss:
                    misses[fault] += 1
                    print(fault, cable, path, miss)
                if cable:
                    lab.set_uplink(cable.leaf, cable.spine)
    print("missed in 100 runs:", misses)
    assert misses["healthy"] == 0 and max(misses.values()) <= 5
