"""Scans of 16 TCP nodes under 4 leaves and 4 spines: what the sweep adds, and how soon bad cables are named."""

from typing import Any

from lab import USER, Lab

from .harness import Bench, seconds


def _time_findings(bench: Bench, lab: Lab, name: str, findings: int, at_most_s: float) -> None:
    def added_s() -> float:
        lab.end_jobs()
        command = ["srun", "-N16", "--rdma-probe", "--rdma-dev=^mgmt"]
        outputs = []
        scan_s = seconds(lambda: outputs.append(lab.run(command, user=USER)))
        assert outputs[0].stdout.count("FAULT:") == findings, outputs[0].stdout
        lab.end_jobs()
        return scan_s - seconds(lambda: lab.run(["srun", "-N16", "true"], user=USER, check=True))

    bench.record(f"{name}, beyond srun true (s)", [added_s() for _ in range(3)], at_most=at_most_s)


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 16)
    lab.set_leaf_spine(4, 4)
    lab.shape_all(100)

    def timed(paths: str) -> float:
        command = ["srun", "-N16", "--rdma-probe", "--rdma-dev=rail1", f"--rdma-args=--paths {paths}"]
        return seconds(lambda: lab.run(command, user=USER, check=True))

    bench.difference("scan with the sweep - without", lambda: timed("auto"), lambda: timed("0"), "s", pairs=15,
                     at_most=1)
    lab.shape_all(20)
    cables: dict[str, dict[str, Any]] = {
        "dead": {"loss_percent": 100}, "losing 5%": {"loss_percent": 5}, "with a small MTU": {"most_bytes": 1000},
        "at 2 Mbit/s": {"mbit": 2}, "at 2 Mbit/s one way": {"mbit": 2, "direction": "send"}}
    for name, how in cables.items():
        lab.set_uplink(2, 3, **how)
        _time_findings(bench, lab, f"a cable {name}", 1, 10)
    lab.set_uplink(4, 1, loss_percent=100)
    lab.cut("n1", 2)
    lab.shape("n10", 1, mbit=10)
    lab.shape("n12", 2, loss_percent=5)
    _time_findings(bench, lab, "two cables, and a dead, a slow and a lossy NIC", 5, 20)
