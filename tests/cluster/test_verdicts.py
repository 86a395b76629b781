"""Verdicts that a comparison with the median gets wrong: whole rails, bad majorities, and rival explanations."""

import json
import os
import subprocess

import pytest

from lab import USER
from other_jobs import other_job
from probing import changed, probe

pytestmark = pytest.mark.verdicts

RATE_MBIT = 20
RAILS = "--rdma-dev=^mgmt"


@pytest.fixture
def lab(make_namespaces):
    """Of the size that the scan's tests use, so that it boots once."""
    started = make_namespaces(16)
    started.shape_all(RATE_MBIT)
    return started


def places(findings):
    return sorted((each["kind"], each["code"], each.get("node"), each.get("device")) for each in findings)


def statuses(run, device):
    return {node["name"]: each["status"] for node in run.report["nodes"] for each in node["devices"]
            if each["name"] == device}


@pytest.mark.parametrize("first_cut", [1, 2])
def test_a_rail_that_is_cut_on_all_nodes_or_all_but_one_is_at_fault(make_namespaces, lab, first_cut):
    for number in range(first_cut, 9):
        lab.cut(f"n{number}", 2)
    run = probe(lab, "-w", "n[1-8]", RAILS, "--rdma-duration=200ms", "touch", "started").expect(1)
    assert places(run.report["findings"]) == [("rail", "unreachable", None, "rail2")]
    assert set(statuses(run, "rail1").values()) == {"good"} and set(statuses(run, "rail2").values()) == {"unknown"}
    assert "exclude" not in run.report and not (lab.scratch / "started").exists()


def test_a_rail_that_is_down_everywhere_is_a_warning_and_with_rails_a_fault(make_namespaces, lab):
    down = "echo 1 >/proc/sys/net/ipv6/conf/rail2/keep_addr_on_down; ip link set rail2 down"
    with changed(lab, ["n1", "n2"], down, "ip link set rail2 up"):
        run = probe(lab, "-w", "n1,n2", RAILS, "--rdma-duration=200ms").expect(0)
        assert ("rail", "port-down", None, "rail2") in places(run.report["warnings"])
        lab.set_config("[probe]\nrails = 2\n")
        run = probe(lab, "-w", "n1,n2", RAILS, "--rdma-duration=200ms").expect(1)
    assert places(run.report["findings"]) == [("rail", "port-down", None, "rail2")]


@pytest.mark.parametrize("count, slow", [(10, [1, 3, 4, 6, 7, 9]), (3, [1, 3]),
                                         pytest.param(8, [2, 4, 6, 8], marks=pytest.mark.slow)])
def test_a_slow_majority_is_named_although_no_two_good_nics_are_neighbours(make_namespaces, lab, count, slow):
    lab.shape_all(100)
    for number in slow:
        lab.shape(f"n{number}", 1, mbit=20)
    run = probe(lab, "-w", f"n[1-{count}]", "--rdma-dev=rail1").expect(1)
    assert places(run.report["findings"]) == sorted(("nic", "slow", f"n{number}", "rail1") for number in slow), run.text


def test_a_bursty_neighbour_makes_a_nic_busy_and_never_bad(make_namespaces, lab):
    with other_job(lab, "n16", "n2", 1, "while :; do iperf3 -c $SERVER -P 8 -t 1; sleep 0.15; done"):
        run = probe(lab, "-w", "n[1-4]", "--rdma-dev=rail1")
    assert run.report["findings"] == [] and run.warned("busy"), run.text
    assert {end["node"] for result in run.report["results"] for end in (result["client"], result["server"])
            if "foreign_gbps" in end} == {"n2"}


def test_a_lossy_rail_with_another_job_on_it_is_not_healthy(make_namespaces, lab):
    for node in ("n1", "n2"):
        lab.shape(node, 2, loss_percent=3)
    with other_job(lab, "n2", "n1", 2, "exec iperf3 -c $SERVER -P 4 -t 100"):
        run = probe(lab, "-w", "n1,n2", RAILS)
    assert run.report["verdict"] != "healthy", run.text
    assert set(statuses(run, "rail1").values()) == {"good"} and "good" not in statuses(run, "rail2").values()


def test_a_default_pair_run_finds_a_fault_in_the_reverse_direction(make_namespaces, lab):
    lab.shape("n1", 1, mbit=RATE_MBIT / 4, direction="send")
    run = probe(lab, "-w", "n1,n2", "--rdma-dev=rail1").expect(1)
    [finding] = run.report["findings"]
    assert (finding["kind"], finding["code"], finding["node"], finding["direction"]) == ("link", "slow", "n1", "send")
    assert run.links("send_bw") == {("n1/rail1", "n2/rail1")}


def test_arp_answers_from_the_wrong_nic_are_blamed_on_the_setting(make_namespaces, lab):
    lab.set_fabric("flat")
    setting = "echo {} >/proc/sys/net/ipv4/conf/all/arp_ignore"
    # Which NIC's answer wins is a race, so the wrong one is put in place.
    mac = lab.on("n1", "cat /sys/class/net/rail1/address").stdout.strip()
    entry = f"{lab.address('n1', 2)} dev rail2"
    with changed(lab, ["n1"], setting.format(0), setting.format(1)), \
            changed(lab, ["n2"], f"ip neigh replace {entry} lladdr {mac}", f"ip neigh del {entry}"):
        run = probe(lab, "-w", "n1,n2", RAILS, "--rdma-duration=200ms").expect(1)
    assert places(run.report["findings"]) == [("node", "misconfigured", "n1", None)] and "arp_ignore=1" in run.text


def test_the_verdict_on_one_node_says_that_no_cable_was_tested(make_namespaces, lab):
    lab.cut("n1", 1)
    run = probe(lab, "-w", "n1", "--rdma-dev=rail1", "--rdma-duration=30ms").expect(0)
    [verdict] = [line for line in run.process.stdout.splitlines() if line.startswith("Verdict")]
    assert "no cable was tested" in verdict


def test_three_nodes_in_a_ring_with_no_switch_raise_nothing(make_namespaces, lab):
    lab.set_fabric("flat")
    lab.on_each({f"n{node + 1}": "".join(
        f"ip address flush dev rail{rail + 1} scope global; "
        f"ip address add 10.90.{(node + rail) % 3}.{rail + 1}/30 dev rail{rail + 1}; " for rail in range(2))
        for node in range(3)})
    run = probe(lab, "-w", "n[1-3]", RAILS).expect(0)
    assert run.report["warnings"] == [] and len(run.links("send_lat")) == 3 and "none" not in run.text


def test_a_saved_run_is_judged_again_under_other_settings(make_namespaces, lab):
    def judged(*options):
        done = lab.run(["rdma-probe", "judge", "saved.json", "--output=again.json", *options], user=USER)
        return done.returncode, places(json.loads((lab.scratch / "again.json").read_text())["findings"])

    lab.shape("n3", 1, mbit=RATE_MBIT * 0.4, direction="send")
    run = probe(lab, "-w", "n[1-4]", "--rdma-dev=rail1").expect(1)
    (lab.scratch / "saved.json").write_text(json.dumps(run.report))
    assert judged() == (1, [("nic", "slow", "n3", "rail1")])
    lab.set_config("[Judge]\r\nslow-nic-share = 0.2\r\nslow_link_share = 0.2\r\n")
    assert judged() == (0, [])
    assert judged("--min-gbps=0.014") == (1, [("nic", "slow", "n3", "rail1")])
    assert judged("--min-gbps=1")[0] == 1


def test_tcp_traffic_on_a_soft_roce_port_makes_it_busy(guests):
    guests.shape_all(16)
    with other_job(guests, "n2", "n1", 1, "exec iperf3 -c $SERVER -P 8 -t 200"):
        run = probe(guests, "-w", "n1,n2")
    assert run.report["findings"] == [] and run.warned("busy"), run.text
    assert set(statuses(run, "rxe2").values()) == {"good"}


def test_the_time_slices_of_other_processes_are_no_part_of_tcps_latency(lab):
    def best_median_us():
        run = probe(lab, "-w", "n[1-5]", "--rdma-dev=rail1", "--rdma-test=send_lat").expect(0)
        return min(each["latency_us"]["median"] for each in run.results())

    alone_us = best_median_us()
    spin = ["timeout", "60", "sh", "-c", "while :; do :; done"]
    computing = [subprocess.Popen(["taskset", "-c", str(core), *spin], start_new_session=True)
                 for core in os.sched_getaffinity(0)]
    try:
        # Waking up may take as long again as the exchange itself.
        assert best_median_us() < 3 * alone_us
    finally:
        for process in computing:
            process.terminate()
            process.wait()
