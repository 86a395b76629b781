"""What the manual gives a site to copy: the patrol's units, and the script for HealthCheckProgram."""

import re

import pytest

from lab.build import CHECKOUT
from lab.systemd import systemd_with
from patrolling import OURS
from probing import eventually
from standins.tcpx.hardware import Sysroot

pytest_plugins = ["patrol_fixture"]
SERVICE, TIMER = "rdma-probe-patrol.service", "rdma-probe-patrol.timer"


def test_the_timer_starts_the_patrol_whose_unit_fails_only_if_it_can_never_work(site):
    site.lab.cut("n2", 2)
    units = site.shipped_units() | {f"{TIMER}.d/now.conf": "[Timer]\nOnActiveSec=0\nAccuracySec=1ms\n"}
    with systemd_with(site.lab, units) as systemd:
        reports = "/var/lib/rdma-probe/reports"
        systemd.run("sh", "-c", f"mkdir -p {reports}; touch -d '40 days ago' {reports}/old.json")
        assert systemd.run("systemctl", "start", TIMER).returncode == 0
        assert "*-*-* 00/6:20:00" in systemd.show(TIMER, "TimersCalendar")
        eventually(lambda: systemd.show(SERVICE, "InactiveEnterTimestampMonotonic") != "0", "the end of the patrol")
        log = (site.lab.scratch / "log").read_text()
        assert systemd.show(SERVICE, "Result") == "success" and "would drain n2" in log, log
        assert re.fullmatch(r"20\d{6}T\d{6}Z\.json\n", systemd.run("ls", reports).stdout)
        assert 'node_faulty{node="n2"} 1' in systemd.run("cat", "/var/lib/rdma-probe/fabric.prom").stdout
        site.assert_tidy({})
        site.set_partition("DisableRootJobs=YES")
        assert systemd.run("systemctl", "start", SERVICE).returncode != 0
        assert systemd.show(SERVICE, "ActiveState") == "failed"


@pytest.mark.slow
def test_stopping_the_unit_in_a_retest_drains_the_node_again(site):
    site.drain("n2")
    site.lab.cut("n2", 2)
    with systemd_with(site.lab, site.shipped_units("--drain -w n2 --duration=100s")) as systemd:
        systemd.run("systemctl", "start", "--no-block", SERVICE)
        eventually(lambda: site.slurm("squeue", "--noheader", "--steps", "--format=%j").count("rdma-probe"), "a step")
        assert systemd.run("systemctl", "stop", SERVICE).returncode == 0
        site.assert_tidy({"n2": OURS})


def test_the_health_check_drains_for_a_ports_own_errors_and_keeps_anothers_reason(site):
    def health_check(node, **counters):
        machine.write(port / "counters", counters)
        site.lab.on(node, f"SLURMD_NODENAME={node} sh {site.lab.scratch}/health", check=False)
        return site.drains()

    machine = Sysroot(site.lab.scratch / "root")
    port = machine.add_roce_port(0)
    script = re.search(r"(?s)```sh\n(#!/bin/sh.*?)```", (CHECKOUT / "docs/check-every-job.md").read_text())[1]
    (site.lab.scratch / "health").write_text(re.sub(
        r"/usr/local/bin/rdma-probe check [^)]*",
        f"rdma-probe check --sysroot {machine.root} --state {site.lab.scratch}/state.json", script))
    site.drain("n2", "fan")
    health_check("n1", symbol_error=0, port_rcv_remote_physical_errors=0)
    assert health_check("n1", symbol_error=1, port_rcv_remote_physical_errors=5000) == {"n2": "fan"}
    assert health_check("n2", symbol_error=1000) == {"n2": "fan"}
    reason = health_check("n1", symbol_error=2000)["n1"]
    assert reason.startswith("RDMA faulty on n1: mlx5_0:1 symbol_error rose by 1000")
