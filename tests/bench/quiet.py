"""Whether scans of a healthy fabric stay silent."""

import json

from lab import USER, Lab

from .harness import Bench

HEALTHY_RUNS = 50


def _finding_count(lab: Lab) -> int:
    output = lab.scratch / "scan.json"
    finished = lab.run(["srun", "--rdma-probe", f"-N{len(lab.nodes)}", "--rdma-dev=^mgmt", f"--rdma-output={output}"],
                       user=USER, timeout_s=180)
    assert finished.returncode in (0, 1), finished.stdout + finished.stderr
    return len(json.loads(output.read_text())["findings"])


def _healthy_runs(bench: Bench, kind: str, node_count: int, mbit: float) -> None:
    lab = bench.lab(kind, node_count)
    lab.shape_all(mbit)
    findings = sum(_finding_count(lab) for _ in range(HEALTHY_RUNS))
    bench.record(f"findings in {HEALTHY_RUNS} healthy scans of {node_count} {kind}", [findings], at_most=0)


def run(bench: Bench) -> None:
    _healthy_runs(bench, "namespaces", 64, 20)
    _healthy_runs(bench, "guests", 4, 16)
