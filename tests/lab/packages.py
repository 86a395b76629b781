"""Debian packages that the labs use without installing them, kept in a cache outside the checkout."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .errors import LabUnavailable

CACHE = Path(os.environ.get("RDMA_PROBE_CACHE", "/var/cache/rdma-probe-tests"))


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder of that name, which `fill` makes on first use. It is either whole or absent."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = CACHE / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(mode=0o755)
            fill(draft)
            draft.rename(folder)
    return folder


def extract_packages(names: Sequence[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        fetch = subprocess.run(["apt-get", "download", "-qq", *names], cwd=downloads, capture_output=True, text=True)
        if fetch.returncode != 0:
            raise LabUnavailable(f"cannot download {' '.join(names)} (try apt-get update): {fetch.stderr.strip()}")
        for package in Path(downloads).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)


def unpack_packages(names: Sequence[str]) -> Path:
    """A folder with the files of these packages. Nodes see it at the same path."""
    return cached("+".join(sorted(names)), lambda folder: extract_packages(names, folder))
