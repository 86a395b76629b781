"""`report`, `compare` and `export` on the report of a scan of 10,000 stand-in agents with 8 NICs each."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .harness import Bench
from .peers import RELEASE, release_build
from .private_host import run_privately

REPEATS = 3
COMMANDS = ["report scan.json",
            *(f"report scan.json --output out.{extension}" for extension in ("html", "csv", "prom", "json")),
            "compare scan.json scan.json",
            *(f"export {kind} scan.json" for kind in ("mooncake", "mooncake-nics", "tent-rails", "nccl"))]
# A child of this process would start with its memory.
USAGE = ("import resource, subprocess, sys, time; started = time.perf_counter(); "
         "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
         "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
         "print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)")


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mib: float


def _scan(bench: Bench, folder: Path, nodes: int) -> Path:
    folder.mkdir()
    (folder / "srun").symlink_to(bench.build_dir / "standins/agent_swarm")
    run_privately(f"PATH={folder} {bench.build_dir}/bin/rdma-probe run scan --output {folder}/scan.json",
                  {"SWARM_NODES": str(nodes), "SWARM_NICS": "8", "SWARM_USAGE": f"{folder}/usage"})
    return folder


def _usage(build: Path, command: str, folder: Path) -> Usage:
    done = subprocess.run([sys.executable, "-c", USAGE, str(build / "bin/rdma-probe"), *command.split()], cwd=folder,
                          text=True, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return Usage(*map(float, done.stdout.split()))


def _measure(bench: Bench, command: str, folder: Path) -> None:
    # The peer is several times slower, so one run of it is enough.
    peer = _usage(release_build(), command, folder)
    ours = [_usage(bench.build_dir, command, folder) for _ in range(REPEATS)]
    bench.record(f"{command} (s)", [each.wall_s for each in ours], at_most=3, note=f"{RELEASE}: {peer.wall_s:.3g}")
    bench.record("the same: CPU (s)", [each.cpu_s for each in ours], note=f"{RELEASE}: {peer.cpu_s:.3g}")
    bench.record("the same: peak memory (MiB)", [each.peak_mib for each in ours], at_most=300,
                 note=f"{RELEASE}: {peer.peak_mib:.0f}")


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_scan(bench, Path(scratch, str(nodes)), nodes) for nodes in (1000, 10000))
        for command in COMMANDS:
            _measure(bench, command, large)
        pairs = [[_usage(bench.build_dir, "export mooncake scan.json", folder).cpu_s for folder in (small, large)]
                 for _ in range(REPEATS)]
    bench.record("export mooncake: CPU for 10,000 nodes / CPU for 1,000", [many / few for few, many in pairs],
                 at_most=13)
