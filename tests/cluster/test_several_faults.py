"""Several faults at once, and other jobs beside them, on 16 TCP nodes."""

import collections
import contextlib
import json
import subprocess

import pytest

from other_jobs import other_job
from patrolling import Site
from probing import probe

pytestmark = pytest.mark.verdicts

RATE_MBIT = 20
SPINES = 4


@pytest.fixture
def lab(make_namespaces):
    started = make_namespaces(16)
    started.shape_all(RATE_MBIT)
    return started


def plant(lab, fabric, fault):
    place, harm, size = fault["place"], fault["harm"], fault["size"]
    rail, at, other = fault["rail"] + 1, fault["at"] + 1, fault["other"] + 1
    how = {"dead": {"loss_percent": 100}, "lossy": {"loss_percent": 100 * size}, "small-mtu": {"most_bytes": 1000},
           "slow": {"mbit": RATE_MBIT * size, "direction": fault["direction"]}}[harm]
    if place == "link":
        lab.cut_between([f"n{at}"], [f"n{other}"], rail)
    elif place == "leaf-pair":
        lab.cut_between(fabric.nodes_of(at), fabric.nodes_of(other), rail)
    elif place in ("cable", "uplinks", "spine"):
        for leaf in range(1, fabric.leaves + 1) if place == "spine" else [at]:
            for spine in range(1, SPINES + 1) if place == "uplinks" else [other]:
                lab.set_uplink(leaf, spine, **how)
    else:
        for node in lab.nodes if place == "rail" else fabric.nodes_of(at) if place == "leaf" else [f"n{at}"]:
            for each in (1, 2) if place == "node" else [rail]:
                lab.cut(node, each) if harm == "dead" else lab.shape(node, each, **how)


def play(lab, scenario):
    """Where faults overlap, the worst is planted last."""
    lab.restore()
    lab.set_fabric("flat" if scenario["layout"] == "flat" else "rails")
    fabric = lab.set_leaf_spine(16 // scenario["nodes_per_leaf"], SPINES) if scenario["spines"] else None
    lab.shape_all(RATE_MBIT)
    for fault in sorted(scenario["faults"], key=lambda fault: (fault["harm"] == "dead", -fault["size"])):
        plant(lab, fabric, fault)
    options = [f"--nodelist=n[1-{scenario['nodes']}]", "--rdma-dev=^mgmt"]
    if scenario["mapped"]:
        rows = [f"{node},rail1,leaf{leaf},{node[1:]}\n"
                for leaf in range(1, fabric.leaves + 1) for node in fabric.nodes_of(leaf)]
        (lab.scratch / "map.csv").write_text("node,device,switch,port\n" + "".join(rows))
        options.append("--rdma-args=--fabric-map map.csv")
    with contextlib.ExitStack() as stack:
        # A fault may keep the other job from starting.
        if "busy_node" in scenario and not any(is_in_its_way(scenario, fault) for fault in scenario["faults"]):
            stack.enter_context(other_job(lab, "n16", f"n{scenario['busy_node'] + 1}", 1,
                                          "exec iperf3 -c $SERVER -P 4 -w 64K -t 600"))
        return probe(lab, *options)


def is_in_its_way(scenario, fault):
    if fault["place"] in ("nic", "node", "link"):
        return fault["at"] == scenario["busy_node"] and fault["place"] != "link"
    return fault["rail"] == 0


def score_scenarios(lab, build_dir, seeds):
    def scenarios(*words):
        return json.loads(subprocess.check_output([build_dir / "tests/unit/plan/scenarios", *map(str, words)]))

    total = collections.Counter()
    for seed in seeds:
        path = lab.scratch / "scenario.json"
        run = play(lab, scenarios("draw", seed))
        path.write_text(json.dumps(run.report))
        score = scenarios("score", seed, path)
        complaints = score.pop("complaints")
        print(f"seed {seed}: {run.report['elapsed_s']:.1f} s", *complaints, run.text if complaints else "", sep="\n  ")
        total.update(score)
    print(dict(total))
    return total


def assert_promises(score):
    assert score["falsely_healthy"] == score["good_part_named"] == score["wrong_hop"] == score["wrong_exclude"] == 0
    assert score["named"] >= 0.95 * score["measurable"] > 0


@pytest.mark.slow
def test_100_drawn_scenarios(lab, build_dir):
    assert_promises(score_scenarios(lab, build_dir, range(2500, 2600)))


def named(run):
    return sorted((each["kind"], each["code"], each.get("nodes") or {each["node"], each.get("peer", each)["node"]})
                  for each in run.report["findings"])


def test_a_dead_link_is_named_beside_a_slow_nic(lab):
    lab.cut_between(["n2"], ["n3"], 1)
    lab.shape("n7", 2, mbit=RATE_MBIT / 4)
    run = probe(lab, "-N16", "--rdma-dev=^mgmt").expect(1)
    assert named(run) == [("link", "unreachable", {"n2", "n3"}), ("nic", "slow", {"n7"})], run.text


def test_two_cables_are_told_apart_through_routers_that_limit_their_answers(lab):
    lab.set_leaf_spine(4, SPINES)
    lab.limit_routers()
    slow = lab.set_uplink(1, 2, mbit=RATE_MBIT / 10, direction="send")
    lab.set_uplink(3, 4, loss_percent=100)
    run = probe(lab, "-N16", "--rdma-dev=rail1").expect(1)
    assert named(run) == [("path", "slow", "n[1-4]"), ("path", "unreachable", "n[9-12]")], run.text
    found = next(each for each in run.report["findings"] if each["code"] == "slow")
    assert set(found["hops"]) == {slow.address(at_spine=True), slow.address(at_spine=False)}, run.text
    assert found["direction"] == "send", run.text


@pytest.mark.slow
def test_traffic_that_fills_a_leafs_uplinks_stops_and_drains_nothing(lab):
    site = Site(lab, "")
    lab.set_leaf_spine(4, SPINES)
    lab.shape_all(RATE_MBIT)
    for node in ("n4", "n16"):
        lab.shape(node, 1, mbit=10 * RATE_MBIT)
    for spine in range(1, SPINES + 1):
        lab.set_uplink(1, spine, mbit=RATE_MBIT)
    with other_job(lab, "n4", "n16", 1, "exec iperf3 -c $SERVER -P 32 -w 32K -t 3600"):
        for turn in range(30):
            run = probe(lab, "-w", "n[1-3,5-15]" if turn % 2 else "n[1,5-15]", "--rdma-dev=rail1")
            assert run.report["findings"] == [] and run.warned("congested"), run.text
            done = lab.run(["rdma-probe", "patrol", "--dev=rail1", f"--state-dir={site.state}", "--drain", "-w",
                            "n[1,5-15]"], timeout_s=240)
            assert done.returncode in (0, 3) and site.drains() == {}, done.stdout + done.stderr
    site.put_back()
