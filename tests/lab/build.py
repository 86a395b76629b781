"""Where the programs under test are."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def build_dir() -> Path:
    return Path(os.environ.get("RDMA_PROBE_BUILD", CHECKOUT / "build")).resolve()
