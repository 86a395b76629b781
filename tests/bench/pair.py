"""A default run between two Soft-RoCE guests: how true it is, and how long it takes."""

from collections.abc import Callable

from .harness import Bench, seconds
from .peers import figure, measured, probe


def run(bench: Bench) -> None:
    lab = bench.lab("guests", 2)
    probe(lab, "--rdma-probe")
    for mbit in (20, 40):
        lab.shape_all(mbit)
        shares = [1000 * figure(result) / lab.goodput_mbit(mbit) for _ in range(5)
                  for result in measured(probe(lab, "--rdma-probe")) if result["test"] == "write_bw"]
        bench.record(f"write_bw / true goodput at {mbit} Mbit/s", shares, 0.98, 1.02,
                     f"from {min(shares):.3f} to {max(shares):.3f}")
    lab.restore()

    def beyond_srun_true(name: str, status: int, at_most: float, *options: str) -> None:
        def idle_then(action: Callable[[], object]) -> float:
            lab.end_jobs()
            return seconds(action)

        bench.difference(f"{name}, beyond srun true",
                         lambda: idle_then(lambda: probe(lab, "--rdma-probe", *options, status=status)),
                         lambda: idle_then(lambda: lab.run(["srun", "-w", "n1,n2", "true"], check=True)),
                         "s", 8, at_most)

    beyond_srun_true("two rails", 0, 2.5)
    lab.cut("n2", 1)
    beyond_srun_true("a dead link", 1, 3, "--rdma-dev=rxe1")
