"""The judge's and the planner's own time, on a simulated fabric of 8 NICs a node with 5% of them bad."""

import re
import subprocess

from .harness import Bench

REPEATS = 5


def _cpu_s(bench: Bench, nodes: int) -> float:
    output = subprocess.run([bench.build_dir / "tests/unit/plan/plan_scale", str(nodes), "1", "switches"], text=True,
                            capture_output=True, check=True, timeout=300).stdout
    return float(re.findall(r"([\d.]+) s of CPU", output)[0])


def run(bench: Bench) -> None:
    pairs = [(_cpu_s(bench, 4096), _cpu_s(bench, 16384)) for _ in range(REPEATS)]
    bench.record("judge and planner, 16,384 nodes: CPU (s)", [large for _, large in pairs], at_most=2)
    bench.record("judge and planner: CPU for 16,384 nodes / CPU for 4,096", [large / small for small, large in pairs],
                 at_most=5)
