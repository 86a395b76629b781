"""How long a default run between two Soft-RoCE guests takes."""

from pathlib import Path

from .harness import Bench, seconds
from .peers import probe


def run(bench: Bench) -> None:
    lab = bench.lab("guests", 2)

    def added_s(build: Path, status: int, *options: str) -> float:
        lab.install(build)
        # The first start of a program also pays for its translation.
        probe(lab, "--rdma-probe", *options, status=status)
        lab.end_jobs()
        probing_s = seconds(lambda: probe(lab, "--rdma-probe", *options, status=status))
        lab.end_jobs()
        return probing_s - seconds(lambda: lab.run(["srun", "-w", "n1,n2", "true"], check=True))

    bench.beside_release("two rails, beyond srun true (s)", lambda build: added_s(build, 0), 6, 1.5)
    lab.cut("n2", 1)
    bench.beside_release("a dead link (s)", lambda build: added_s(build, 1, "--rdma-dev=rxe1"), 4, 3)
    lab.install(bench.build_dir)
