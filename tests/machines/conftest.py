import os
from collections.abc import Callable
from pathlib import Path

import pytest

from standins.verbs.cluster import ModelCluster
from standins.verbs.machines import MACHINES


@pytest.fixture
def models(build_dir: Path) -> Callable[[str, int], ModelCluster]:
    """Gives a cluster of so many nodes of the named machine."""
    if os.geteuid() != 0:
        pytest.skip("mounting a made-up sysfs needs root")
    return lambda machine, count: ModelCluster(build_dir, MACHINES[machine], count)
