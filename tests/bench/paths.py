"""What the sweep of paths adds to a healthy scan of 16 TCP nodes under 4 leaves and 4 spines."""

from lab import USER

from .harness import Bench, seconds


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 16)
    lab.set_leaf_spine(4, 4)
    lab.shape_all(100)

    def timed(paths: str) -> float:
        command = ["srun", "-N16", "--rdma-probe", "--rdma-dev=rail1", f"--rdma-args=--paths {paths}"]
        return seconds(lambda: lab.run(command, user=USER, check=True))

    bench.difference("scan with the sweep - without", lambda: timed("auto"), lambda: timed("0"), "s", pairs=15,
                     at_most=1)
