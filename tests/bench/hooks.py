"""What the prolog and epilog add to a job. The nodes are stand-in sysroots, and Docker is a stand-in server."""

import subprocess
import time

from standins.tcpx.engine import Container, become_ready
from standins.tcpx.hardware import block_opening
from standins.tcpx.node import Node

from .harness import Bench, seconds

ROUNDS = 100


def _ms(node: Node, kind: str) -> float:
    def run_hook() -> None:
        process = node.start(kind, 12)
        output = process.communicate()[0]
        assert process.returncode == 0, output

    return 1000 * seconds(run_hook)


def _empty_script_ms() -> float:
    return 1000 * seconds(lambda: subprocess.run(["bash", "-c", ":"], check=True))


def _ordinary_node(bench: Bench) -> None:
    with Node(bench.build_dir, a3=False, cores=128) as node:
        ports = [node.sysroot.add_roce_port(number) for number in range(16)]
        node.configure(metadata_host="")
        cold_ms = []
        for _ in range(10):
            node.sysroot.reboot()
            cold_ms.append(_ms(node, "prolog"))
        bench.record("prolog, first after boot (ms)", cold_ms)
        rounds = [(_ms(node, "prolog"), _ms(node, "epilog"), _empty_script_ms()) for _ in range(ROUNDS)]
        for column, kind in enumerate(("prolog", "epilog")):
            bench.record(f"{kind}, 16 ports, warm (ms)", [times[column] for times in rounds], at_most=15)
            bench.record(f"{kind} / an empty bash script", [times[column] / times[2] for times in rounds])
        with block_opening([ports[0] / "state", ports[0] / "counters/symbol_error"]):
            bench.record("prolog, one port's reads block (ms)", [_ms(node, "prolog") for _ in range(5)], at_most=2000)


def _a3_node(bench: Bench) -> None:
    ready_at: list[float] = []

    def start_slowly(daemon: Container) -> None:
        time.sleep(0.05 + 0.013 * len(ready_at))  # out of step with any polling
        ready_at.append(time.perf_counter())
        become_ready(daemon)

    delays_ms = []
    with Node(bench.build_dir, a3=True) as node:
        node.engine.on_daemon_start = start_slowly
        for _ in range(20):
            _ms(node, "prolog")
            delays_ms.append(1000 * (time.perf_counter() - ready_at[-1]))
            node.epilog(12)
    bench.record("ready line to the prolog's end (ms)", delays_ms, at_most=200)


def run(bench: Bench) -> None:
    _ordinary_node(bench)
    _a3_node(bench)
