"""What reading the nodes' settings adds to a scan."""

from standins.cuda.gpus import DMABUF
from standins.verbs.cluster import ModelCluster
from standins.verbs.machines import dgx_h100

from .harness import Bench, Pairs

PAIRS = 15


def run(bench: Bench) -> None:
    def elapsed_ms(blocked: bool) -> float:
        """A reader that blocks at its first call does no work, so the two differ by the cost of the reading."""
        cluster = ModelCluster(bench.build_dir, dgx_h100, 3).give_gpus(f"{DMABUF},nvml-hangs" if blocked else DMABUF)
        for node in cluster.nodes.values():
            node.kernel = None if blocked else "6.8.0"
        report = cluster.time_probe(bench.build_dir / "bin/rdma-probe")
        assert all(("settings" in node) != blocked for node in report["inventories"])
        return 1000 * float(report["elapsed_s"])

    added = Pairs.measure(lambda: elapsed_ms(False), lambda: elapsed_ms(True), PAIRS)
    bench.record("scan of three DGX H100 models, beyond one whose reads all block (ms)", added.differences(), -50, 50,
                 f"{added} ms")
