"""A 2 x 2 matrix between Soft-RoCE guests beside stock perftest, and an 8 x 8 one on a model of a DGX H100."""

import itertools

from standins.verbs.cluster import ModelCluster
from standins.verbs.machines import dgx_h100

from .harness import Bench, Pairs, seconds
from .peers import figure, measured, perftest, probe

DEVICE_PAIRS = list(itertools.product(("rxe1", "rxe2"), repeat=2))


def _eight_by_eight(bench: Bench) -> None:
    cluster = ModelCluster(bench.build_dir, dgx_h100, 2)
    node = cluster.nodes["n1"]
    true_gbps = node.host_gbps(node.ports[0])
    reports = [cluster.probe("matrix", "--dev=^mlx5_1,^mlx5_7").report for _ in range(10)]
    assert all(len(measured(report)) == 128 for report in reports)
    windows_s = [sum(result["duration_s"] for result in measured(report)) for report in reports]
    bench.record("8 x 8 on a 400 Gb/s stand-in (s)", [report["elapsed_s"] for report in reports], at_most=3)
    bench.record("of that, timed windows (s)", windows_s)
    bench.record("its worst cell's error (%)",
                 [max(abs(figure(cell) / true_gbps - 1) * 100 for cell in measured(report)
                      if cell["test"] == "write_bw") for report in reports], at_most=2)


def run(bench: Bench) -> None:
    _eight_by_eight(bench)
    lab = bench.lab("guests", 2)
    lab.set_fabric("flat")

    def pair_by_pair() -> None:
        lab.run(["srun", "-w", "n1,n2", "true"], check=True)
        for (server, client), test in itertools.product(DEVICE_PAIRS, ("write_bw", "read_lat")):
            perftest(lab, test, "", server, client)

    def matrix_s() -> float:
        lab.end_jobs()
        return seconds(lambda: probe(lab, "--rdma-probe=matrix"))

    matrix_s()  # The first start of a program also pays for its translation.
    timed = Pairs.measure(matrix_s, lambda: seconds(pair_by_pair), 5)
    bench.record("perftest pair by pair / matrix, wall clock", [1 / ratio for ratio in timed.ratios()], at_least=15,
                 note=f"{timed} s")

    lab.shape_all(40)
    cells = [result for result in measured(probe(lab, "--rdma-probe=matrix")) if result["test"] == "write_bw"]
    ratios = [figure(cell) / perftest(lab, "write_bw", "-n 200 -t 4", cell["server"]["device"],
                                      cell["client"]["device"]) for cell in cells]
    bench.record("matrix cell / ib_write_bw at 40 Mbit/s", ratios, 0.98, 1.02)
