"""A 2 x 2 matrix between Soft-RoCE guests beside stock perftest, and an 8 x 8 one on a model of a DGX H100."""

import itertools
from pathlib import Path

from standins.verbs.cluster import ModelCluster
from standins.verbs.machines import dgx_h100

from .harness import Bench, Pairs, seconds
from .peers import figure, measured, perftest, probe

DEVICE_PAIRS = list(itertools.product(("rxe1", "rxe2"), repeat=2))


def _on_the_model(bench: Bench) -> None:
    """With the one core that srun gives by default."""
    errors = []

    def elapsed_s(build: Path, mode: str, node_count: int) -> float:
        cluster = ModelCluster(bench.build_dir, dgx_h100, node_count)
        report = cluster.time_probe(build / "bin/rdma-probe", mode, "--dev=^mlx5_1,^mlx5_7")
        true_gbps = cluster.nodes["n1"].host_gbps(cluster.nodes["n1"].ports[0])
        if build == bench.build_dir and mode == "matrix":
            errors.append(max(abs(figure(cell) / true_gbps - 1) * 100 for cell in measured(report)
                              if cell["test"] == "write_bw"))
        return float(report["elapsed_s"])

    bench.beside_release("scan of three DGX H100 models (s)", lambda build: elapsed_s(build, "scan", 3), 10, 0.3)
    bench.beside_release("8 x 8 matrix of two (s)", lambda build: elapsed_s(build, "matrix", 2), 10, 1)
    bench.record("its worst cell's error (%)", errors, at_most=2)


def run(bench: Bench) -> None:
    _on_the_model(bench)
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
    bench.record("perftest pair by pair / matrix, wall clock", [1 / ratio for ratio in timed.ratios()], at_least=40,
                 note=f"{timed} s")

    lab.shape_all(40)
    cells = [result for result in measured(probe(lab, "--rdma-probe=matrix")) if result["test"] == "write_bw"]
    ratios = [figure(cell) / perftest(lab, "write_bw", "-n 200 -t 4", cell["server"]["device"],
                                      cell["client"]["device"]) for cell in cells]
    bench.record("matrix cell / ib_write_bw at 40 Mbit/s", ratios, 0.98, 1.02)
