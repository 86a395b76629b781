"""Load and time: a link that fails for a moment is named, with when and for how long."""

import contextlib
import csv
import os
import pty
import signal
import subprocess
import time
from datetime import datetime

import pytest

from lab import USER
from probing import eventually, probe, report_path, with_report

pytestmark = pytest.mark.verdicts

RATE_MBIT = {"namespaces": 20, "guests": 12}


@pytest.fixture
def tcp(make_namespaces):
    """Of the size that the scan's tests use, so that it boots once."""
    lab = make_namespaces(16)
    lab.shape_all(RATE_MBIT["namespaces"])
    return lab


@pytest.fixture
def roce(four_guests):
    four_guests.shape_all(RATE_MBIT["guests"])
    return four_guests


def one_rail(lab):
    return ["-w", "n[1-12]", "--rdma-dev=rail1"] if lab.kind == "namespaces" else ["-N4", "--rdma-dev=rxe1"]


def device(lab):
    return "rail1" if lab.kind == "namespaces" else "rxe1"


def places(findings):
    return [(each["kind"], each["code"], each.get("node"), each.get("device")) for each in findings]


class Running:
    """A probe in the background, whose load has reached the node."""

    def __init__(self, lab, node, *options, mode="soak", **popen):
        def received_bytes():
            return int(lab.on(node, "cat /sys/class/net/rail1/statistics/rx_bytes").stdout)

        before = received_bytes()
        self.path = report_path(lab)
        self.process = lab.start(["srun", f"--rdma-probe={mode}", f"--rdma-output={self.path}", *options], user=USER,
                                 stdin=subprocess.DEVNULL, **popen)
        eventually(lambda: received_bytes() > before + 1.5e6 * RATE_MBIT[lab.kind] / 8, "a second and a half of load")

    def finish(self):
        out, err = self.process.communicate(timeout=120)
        eventually(self.path.exists, "a report")
        return with_report(subprocess.CompletedProcess([], self.process.returncode, out, err or ""), self.path)


def cut(lab, node):
    lab.cut(node, 1)
    began = time.time()
    time.sleep(1)
    lab.mend(node, 1)
    return began, time.time()


def take_down(lab, node):
    lab.on(node, "echo 1 >/proc/sys/net/ipv6/conf/rail1/keep_addr_on_down; ip link set rail1 down")
    began = time.time()
    time.sleep(0.5)
    lab.on(node, "ip link set rail1 up")
    return began, time.time()


def slow_down(lab, node):
    lab.shape(node, 1, mbit=RATE_MBIT[lab.kind] * 0.05)
    began = time.time()
    time.sleep(2)
    lab.shape(node, 1, mbit=RATE_MBIT[lab.kind])
    return began, time.time()


FAULTS = [(cut, "intermittent"), (take_down, "flapping"), (slow_down, "intermittent")]
DURATIONS_S = [10, pytest.param(20, marks=pytest.mark.slow)]


def assert_named_alone_with_its_time(lab, fault, code, duration_s, record_property):
    running = Running(lab, "n3", *one_rail(lab), f"--rdma-duration={duration_s}s")
    began, ended = fault(lab, "n3")
    run = running.finish().expect(1)
    assert places(run.report["findings"]) == [("nic", code, "n3", device(lab))], run.text
    [finding] = run.report["findings"]
    assert run.report["started_at_unix_ms"] / 1000 + finding["at_s"] == pytest.approx(began, abs=0.5), run.text
    for dated in (finding, *run.report["events"]):
        unix_s = datetime.fromisoformat(dated["at"].replace("Z", "+00:00")).timestamp()
        assert unix_s == pytest.approx(run.report["started_at_unix_ms"] / 1000 + dated["at_s"], abs=0.002)
    assert finding["for_s"] == pytest.approx(ended - began, abs=1), run.text
    assert run.report["soak"]["duration_s"] == duration_s
    last = [series["gbps"][-10:] for series in run.report["series"] if series["node"] == "n3"][-1]
    assert sum(last) > 0, "its flows should have gone on"
    record_property("time_error_s", run.report["started_at_unix_ms"] / 1000 + finding["at_s"] - began)
    record_property("elapsed_s", run.report["elapsed_s"])


@pytest.mark.parametrize("duration_s", DURATIONS_S)
@pytest.mark.parametrize("fault, code", FAULTS)
def test_a_moments_fault_over_tcp(make_namespaces, tcp, fault, code, duration_s, record_property):
    assert_named_alone_with_its_time(tcp, fault, code, duration_s, record_property)


@pytest.mark.parametrize("duration_s", DURATIONS_S)
@pytest.mark.parametrize("fault, code", [FAULTS[0],
                                         *(pytest.param(*each, marks=pytest.mark.slow) for each in FAULTS[1:])])
def test_a_moments_fault_over_soft_roce(four_guests, roce, fault, code, duration_s, record_property):
    assert_named_alone_with_its_time(roce, fault, code, duration_s, record_property)


def test_a_healthy_soak_loads_every_nic_both_ways_and_saves_its_series(make_namespaces, tcp):
    run = probe(tcp, "-w", "n[1-12]", "--rdma-dev=^mgmt", "--rdma-duration=4s", mode="soak").expect(0)
    assert run.report["warnings"] == [], run.text
    soak, true_gbps = run.report["soak"], tcp.goodput_mbit(RATE_MBIT["namespaces"], "tcp") / 1000
    assert len(soak["nics"]) == 24 and soak["turns"] == 2
    for nic in soak["nics"]:
        assert [nic["send_gbps"], nic["receive_gbps"]] == pytest.approx([true_gbps] * 2, rel=0.1), run.text
        assert nic["loaded_latency_us"] > nic["idle_latency_us"]
    assert soak["bisection_gbps"] == pytest.approx(12 * true_gbps, rel=0.05) and "bisection" in run.text
    assert {series["interval_s"] for series in run.report["series"]} == {0.1}
    saved = sorted(tcp.scratch.glob("*.json"), key=os.path.getmtime)[-1]
    tcp.run(["rdma-probe", "report", str(saved), "--output=soak.csv"], user=USER, check=True)
    with open(tcp.scratch / "soak.csv", newline="") as file:
        samples = [row for row in csv.DictReader(file) if row["purpose"] == "sample"]
    assert [float(row["bandwidth_gbps"]) for row in samples] == \
        [gbps for series in run.report["series"] for gbps in series["gbps"]]


def test_an_incast_adds_up_to_the_receivers_link(make_namespaces, tcp):
    run = probe(tcp, "-w", "n[1-5]", "--rdma-dev=rail1", "--rdma-duration=8s", "--rdma-args=--pattern incast",
                mode="soak").expect(0)
    received = [nic["receive_gbps"] * 1000 for nic in run.report["soak"]["nics"] if "receive_gbps" in nic]
    assert received == pytest.approx([tcp.goodput_mbit(RATE_MBIT["namespaces"], "tcp")] * 2, rel=0.03), run.text
    assert all(0.1 < nic["share"] < 0.5 for nic in run.report["soak"]["nics"] if "send_gbps" in nic), run.text


def test_all_to_all_shares_every_link_without_a_fault(make_namespaces, tcp):
    run = probe(tcp, "-w", "n[1-4]", "--rdma-dev=rail1", "--rdma-duration=4s", "--rdma-args=--pattern all-to-all",
                mode="soak").expect(0)
    assert all(0.15 < nic["share"] < 0.55 and nic["receive_gbps"] > 0 for nic in run.report["soak"]["nics"]), run.text


def test_a_soak_shows_a_live_line_and_ctrl_c_gives_the_report_so_far(make_namespaces, tcp):
    ours, terminal = pty.openpty()
    running = Running(tcp, "n3", *one_rail(tcp), "--rdma-duration=1h", stderr=terminal)
    os.set_blocking(ours, False)
    shown = bytearray()

    def shows_the_rate():
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(ours, 65536))
        return b"of 3600 s" in shown and b"b/s in all" in shown

    eventually(shows_the_rate, "the live line")
    coordinator = tcp.run("pgrep -f '^[^ ]*rdma-probe coordinate'").stdout.strip()
    running.process.send_signal(signal.SIGINT)
    tcp.run(["kill", "-INT", coordinator], check=True)
    run = running.finish()
    for descriptor in (ours, terminal):
        os.close(descriptor)
    assert run.report["interrupted"] and (run.report["verdict"], run.report["findings"]) == ("untested", [])
    assert 1 < run.report["soak"]["duration_s"] < 60 and len(run.report["soak"]["nics"]) == 12


@pytest.mark.parametrize("fault, code", [(slow_down, "intermittent"),
                                         pytest.param(take_down, "flapping", marks=pytest.mark.slow)])
def test_a_long_measurement_does_not_average_a_fault_away(make_namespaces, tcp, fault, code):
    running = Running(tcp, "n1", "-w", "n1,n2", "--rdma-dev=rail1", "--rdma-test=send_bw", "--rdma-duration=6s",
                      mode="pair")
    fault(tcp, "n1")
    run = running.finish().expect(1)
    assert [finding["code"] for finding in run.report["findings"]] == [code], run.text
    assert run.results()[0]["worst_interval"]["gbps"] < 0.5 * run.results()[0]["bandwidth_gbps"]


def assert_healthy_twenty_times(lab):
    for _ in range(20):
        run = probe(lab, *one_rail(lab), "--rdma-duration=20s", mode="soak").expect(0)
        assert run.report["findings"] == [], run.text


@pytest.mark.slow
def test_twenty_healthy_soaks_over_tcp(make_namespaces, tcp):
    assert_healthy_twenty_times(tcp)


@pytest.mark.slow
def test_twenty_healthy_soaks_over_soft_roce(four_guests, roce):
    assert_healthy_twenty_times(roce)
