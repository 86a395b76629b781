"""`rdma-probe history` on 30 reports of 1,000 nodes with 8 NICs each."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .harness import Bench

NODES = 1000
REPORTS = 30
# A child of this process would start with its memory.
PEAK_KIB = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")


def _write_reports(program: Path, folder: Path) -> None:
    """`judge` gives a made-up scan, with six results for each NIC, the layout and the summary of a real one."""
    names = [f"gpu{index:04}" for index in range(NODES)]
    devices = [{"name": f"mlx5_{nic}", "port": 1, "kind": "roce", "rail": nic} for nic in range(8)]
    latency = dict.fromkeys(("min", "median", "mean", "stdev", "p99", "p999", "max"), 2.5)
    figures: list[dict[str, object]] = [{"test": "write_bw", "bandwidth_gbps": gbps} for gbps in (390, 391)]
    figures.append({"test": "read_lat", "latency_us": latency})
    results = [{"server": {"node": names[(index + step) % NODES], "device": f"mlx5_{nic}", "port": 1},
                "client": {"node": name, "device": f"mlx5_{nic}", "port": 1}, "transport": "rc", "size_bytes": 65536,
                "qps": 1, "status": "ok", "counters": {"client": {}, "server": {}}, **figure}
               for index, name in enumerate(names) for nic in range(8) for step in (1, -1) for figure in figures]
    (folder / "source").write_text(json.dumps(
        {"schema": "rdma-probe/1", "mode": "scan", "verdict": "healthy", "elapsed_s": 1, "findings": [], "warnings": [],
         "nodes": [{"name": name, "devices": devices} for name in names], "results": results}))
    subprocess.run([program, "judge", "source", "--output=0.json"], cwd=folder, capture_output=True, timeout=300)
    for copy in range(1, REPORTS):
        shutil.copy(folder / "0.json", folder / f"{copy}.json")


def _seconds_and_mib(program: Path, folder: Path) -> tuple[float, float]:
    started = time.perf_counter()
    measured = subprocess.run([sys.executable, "-c", PEAK_KIB, program, "history", folder, "--json", "--output",
                               folder / "page.html"], text=True, capture_output=True, check=True, timeout=300)
    return time.perf_counter() - started, int(measured.stdout) / 1024


def run(bench: Bench) -> None:
    program = bench.build_dir / "bin/rdma-probe"
    with tempfile.TemporaryDirectory() as folder:
        _write_reports(program, Path(folder))
        size = f"of {os.path.getsize(Path(folder, '0.json')) >> 20} MiB each"
        samples = [_seconds_and_mib(program, Path(folder)) for _ in range(5)]
    bench.record("history of 30 reports of 1,000 x 8 NICs (s)", [each[0] for each in samples], at_most=10, note=size)
    bench.record("the same: peak memory (MiB)", [each[1] for each in samples], at_most=300)
