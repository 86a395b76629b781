"""The real coordinator, over real sockets, with thousands of stand-in agents."""

import os
import re
import tempfile
from pathlib import Path

from .harness import Bench
from .private_host import run_privately

REPEATS = 3


def usage_of(build: Path, nodes: int, nics: int, words: str = "scan") -> tuple[float, float]:
    """The coordinator's own CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "srun").symlink_to(build / "standins/agent_swarm")
        output = run_privately(f"PATH={folder} {build}/bin/rdma-probe run {words}",
                               {"SWARM_NODES": str(nodes), "SWARM_NICS": str(nics), "SWARM_USAGE": f"{folder}/usage"})
        assert "healthy" in output, output
        usage = Path(folder, "usage").read_text()
    ticks = sum(map(int, usage.partition(") ")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK"), int(re.findall(r"VmHWM:\s*(\d+)", usage)[0]) / 1024


def run(bench: Bench) -> None:
    bench.beside_release("10,000 agents with 8 NICs: CPU (s)", lambda build: usage_of(build, 10000, 8)[0], REPEATS, 3)
    pairs = [(usage_of(bench.build_dir, 1000, 8), usage_of(bench.build_dir, 10000, 8)) for _ in range(REPEATS)]
    bench.record("peak memory (MiB)", [large[1] for _, large in pairs], at_most=400)
    bench.record("CPU / that for 1,000 agents", [large[0] / small[0] for small, large in pairs], at_most=12)
