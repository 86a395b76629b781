"""A default run between two Soft-RoCE guests: how true it is, and how long it takes."""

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
    bench.difference("two rails, beyond srun true", lambda: seconds(lambda: probe(lab, "--rdma-probe")),
                     lambda: seconds(lambda: lab.run(["srun", "-w", "n1,n2", "true"], check=True)),
                     "s", 10, at_most=2.5)
    lab.cut("n2", 1)
    bench.record("a dead link, from the step's start to the report (s)",
                 [probe(lab, "--rdma-probe", "--rdma-dev=rxe1", status=1)["elapsed_s"] for _ in range(5)], at_most=3)
