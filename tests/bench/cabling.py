"""How long `rdma-probe fabric` takes, from its start to its end, on a real fabric and on a large made-up one."""

import subprocess
import tempfile
from pathlib import Path

from lab.build import CHECKOUT
from standins.fabric_maps import fat_tree

from .harness import Bench, seconds

SAMPLE = CHECKOUT.parent / "shared/data/fabric/dgx-ndr.txt"


def _ms(bench: Bench, path: Path, status: int) -> float:
    def audit() -> None:
        result = subprocess.run([bench.build_dir / "bin/rdma-probe", "fabric", path], capture_output=True, timeout=60)
        assert result.returncode == status, result.stderr

    return 1000 * seconds(audit)


def run(bench: Bench) -> None:
    if SAMPLE.exists():
        bench.record("fabric, 40 switches and 582 adapters (ms)", [_ms(bench, SAMPLE, 1) for _ in range(40)],
                     at_most=100)
    else:
        print(f"skipped the real fabric: {SAMPLE} is absent")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map"
        fabric = fat_tree(4, 32, 8, spines=32, bundle=1, pods=32)
        for form, text in (("", fabric.dump()), (" of --ports", fabric.ports())):
            path.write_text(text)
            bench.record(f"fabric, 2,112 switches and 32,768 adapters{form} (ms)",
                         [_ms(bench, path, 0) for _ in range(10)], at_most=1000)
