"""The files that every job step opens, which a guest keeps in its own memory.

Each open of one of this machine's files costs a guest several round trips, during which its other CPU may spin on a
lock. That would be half the time of an `srun true`, and most of its scatter."""

import re
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

LIBRARIES = "usr/lib/*-linux-gnu"
WITH_THEIR_LIBRARIES = ("usr/sbin/slurmstepd", "usr/bin/dash", "usr/bin/true", "usr/bin/numactl", "usr/bin/ib_*_bw",
                        "usr/bin/ib_*_lat", f"{LIBRARIES}/hwloc/*.so", f"{LIBRARIES}/libibverbs/*.so",
                        f"{LIBRARIES}/slurm-wlm/auth_munge.so")
ALONE = ("bin", "sbin", "etc/ld.so.cache", "etc/libibverbs.d/*", f"{LIBRARIES}/slurm-wlm/*.so",
         f"{LIBRARIES}/libfmt.so.*", f"{LIBRARIES}/libtomlplusplus.so.*")


def _matching(patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in Path("/").glob(pattern)]


def _with_links(path: Path) -> Iterator[Path]:
    """The real place of the file, and of every symbolic link on the way to it."""
    for step in [*reversed(path.parents), path]:
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            yield link
            yield from _with_links(link.parent / link.readlink())
    if path.is_file():
        yield path.resolve()


def write_hot_files(archive: Path) -> None:
    programs = _matching(WITH_THEIR_LIBRARIES)
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = map(Path, re.findall(r"(/\S+) \(0x", listing))
    paths = {real for path in {*programs, *libraries, *_matching(ALONE)} for real in _with_links(path)}
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(paths):
            tar.add(path, recursive=False)
