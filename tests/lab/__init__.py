"""Throw-away Slurm clusters for tests and benchmarks. See docs/testing.md."""

from .cluster import Lab
from .errors import LabError, LabUnavailable
from .packages import unpack_packages
from .slurm import USER

__all__ = ["USER", "Lab", "LabError", "LabUnavailable", "unpack_packages"]
