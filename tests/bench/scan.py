"""What a scan adds to a job's start."""

import time
from pathlib import Path

from lab import USER

from .harness import Bench

PAIRS = 3


def _added_time(bench: Bench, node_count: int, at_most_s: float, faulty_at_most_s: float) -> None:
    lab = bench.lab("namespaces", node_count)
    lab.shape_all(10)

    def timed(status: int, *words: str) -> float:
        lab.end_jobs()
        started = time.perf_counter()
        done = lab.run(["srun", f"-N{node_count}", *words], user=USER, timeout_s=180)
        assert done.returncode == status, done.stdout + done.stderr
        return time.perf_counter() - started

    def added_s(build: Path, status: int) -> float:
        lab.install(build)
        return timed(status, "--rdma-probe", "--rdma-dev=^mgmt") - timed(0, "true")

    bench.beside_release(f"healthy scan of {node_count} nodes, beyond srun true (s)", lambda build: added_s(build, 0),
                         PAIRS, at_most_s)
    lab.cut("n5", 1)
    lab.shape("n11", 2, mbit=5)
    bench.beside_release("with a dead and a half-speed NIC (s)", lambda build: added_s(build, 1), PAIRS,
                         faulty_at_most_s)
    lab.install(bench.build_dir)


def run(bench: Bench) -> None:
    _added_time(bench, 16, 1.5, 3)
    _added_time(bench, 128, 3.5, 5)
