"""How long it takes to describe a node, from a 256-thread capture and from this machine."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from lab.build import CHECKOUT
from standins.machine import gpu_node

from .harness import Bench, seconds

SAMPLE = CHECKOUT.parent / "shared/data/hwloc/lenovo-sd665-h200-nvml.xml"
ROUNDS = 40


def _ms(argv: list[str]) -> float:
    return 1000 * seconds(lambda: subprocess.run(argv, check=True, capture_output=True))


def _commands(bench: Bench, scratch: Path, source: list[str], counter_source: list[str]) -> dict[str, list[str]]:
    nodeconf = [str(bench.build_dir / "bin/slurm-nodeconf"), "--hostname=n1", "--address=192.0.2.1", *source]
    probe = str(bench.build_dir / "bin/rdma-probe")
    conf = scratch / "slurm.conf"
    conf.write_bytes(subprocess.run([*nodeconf, "slurm.conf"], check=True, capture_output=True).stdout)
    return {"slurm.conf": [*nodeconf, "slurm.conf"], "gres.conf": [*nodeconf, "gres.conf"],
            "--check": [*nodeconf, "--check", str(conf)],
            "devices": [probe, "devices", *source], "affinity": [probe, "affinity", *source],
            "check": [probe, "check", "--state", str(scratch / "state.json"), *source],
            "counters": [probe, "counters", *source, *counter_source]}


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if SAMPLE.exists():
            # A capture holds no counters, so those come from a stand-in sysfs.
            counters = ["--sysroot", str(gpu_node(scratch / "root").root)]
            for name, argv in _commands(bench, scratch, ["--xml", str(SAMPLE)], counters).items():
                bench.record(f"{name}, 256-thread capture (ms)", [_ms(argv) for _ in range(ROUNDS)], at_most=50)
        else:
            print(f"skipped the capture: {SAMPLE} is absent")
        lstopo = shutil.which("lstopo-no-graphics")
        if not lstopo:
            print("skipped the live machine: lstopo-no-graphics is not installed")
            return
        interfaces = [path.name for path in Path("/sys/class/net").iterdir() if path.is_dir() and path.name != "lo"]
        no_rdma = not any(Path("/sys/class/infiniband").glob("*"))
        for name, argv in _commands(bench, scratch, [], ["--dev", ",".join(interfaces)] if no_rdma else []).items():
            bench.ratio(f"{name} / lstopo-no-graphics, live", partial(_ms, argv), partial(_ms, [lstopo]), "ms", ROUNDS,
                        at_most=1)
