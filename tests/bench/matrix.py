"""A 2 x 2 matrix between Soft-RoCE guests, beside stock perftest run pair by pair."""

import itertools

from .harness import Bench, seconds
from .peers import figure, measured, perftest, probe

DEVICE_PAIRS = list(itertools.product(("rxe1", "rxe2"), repeat=2))


def run(bench: Bench) -> None:
    lab = bench.lab("guests", 2)
    lab.set_fabric("flat")

    def pair_by_pair() -> None:
        lab.run(["srun", "-w", "n1,n2", "true"], check=True)
        for (server, client), test in itertools.product(DEVICE_PAIRS, ("write_bw", "read_lat")):
            perftest(lab, test, "", server, client)

    ours_s = [seconds(lambda: probe(lab, "--rdma-probe=matrix")) for _ in range(3)]
    perftest_s = seconds(pair_by_pair)
    ours_s += [seconds(lambda: probe(lab, "--rdma-probe=matrix")) for _ in range(3)]
    bench.record("perftest pair by pair / matrix, wall clock", [perftest_s / took for took in ours_s], at_least=15,
                 note=f"perftest {perftest_s:.1f} s, ours {min(ours_s):.2f} to {max(ours_s):.2f} s")

    lab.shape_all(40)
    cells = [result for result in measured(probe(lab, "--rdma-probe=matrix")) if result["test"] == "write_bw"]
    ratios = [figure(cell) / perftest(lab, "write_bw", "-n 200 -t 4", cell["server"]["device"],
                                      cell["client"]["device"]) for cell in cells]
    bench.record("matrix cell / ib_write_bw at 40 Mbit/s", ratios, 0.98, 1.02)
