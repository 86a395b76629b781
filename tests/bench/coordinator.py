"""The real coordinator, over real sockets, with thousands of stand-in agents."""

import os
import re
import tempfile
from pathlib import Path

from .harness import Bench
from .private_host import run_privately

REPEATS = 5


def _usage(bench: Bench, nodes: int, nics: int) -> tuple[float, float]:
    """The coordinator's own CPU seconds and peak MiB for a scan."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "srun").symlink_to(bench.build_dir / "standins/agent_swarm")
        output = run_privately(f"PATH={folder} {bench.build_dir}/bin/rdma-probe run scan",
                               {"SWARM_NODES": str(nodes), "SWARM_NICS": str(nics), "SWARM_USAGE": f"{folder}/usage"})
        assert "healthy" in output, output
        usage = Path(folder, "usage").read_text()
    ticks = sum(map(int, usage.partition(") ")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK"), int(re.findall(r"VmHWM:\s*(\d+)", usage)[0]) / 1024


def run(bench: Bench) -> None:
    for nics in (1, 8):
        pairs = [(_usage(bench, 1000, nics), _usage(bench, 10000, nics)) for _ in range(REPEATS)]
        name = f"10,000 agents with {nics} NIC{'s' * (nics > 1)}"
        bench.record(f"{name}: CPU (s)", [large[0] for _, large in pairs], at_most=5)
        bench.record(f"{name}: peak memory (MiB)", [large[1] for _, large in pairs], at_most=1024)
        bench.record(f"{name}: CPU / that for 1,000", [large[0] / small[0] for small, large in pairs], at_most=15)
