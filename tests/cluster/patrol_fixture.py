"""For `pytest_plugins`. Under `-m slow` each test runs again with Slurm's step manager."""

import subprocess
from collections.abc import Iterator

import pytest

from lab import Lab
from patrolling import Site

STEP_MANAGER = "SlurmctldParameters=enable_stepmgr\nPrologFlags=Contain\n"


@pytest.fixture(params=["", pytest.param(STEP_MANAGER, marks=pytest.mark.slow)], ids=["plain", "stepmgr"])
def site(namespaces: Lab, request: pytest.FixtureRequest) -> Iterator[Site]:
    if request.param and subprocess.check_output(["/usr/sbin/slurmd", "-V"], text=True).split()[-1] < "24.05":
        pytest.skip("this Slurm has no step manager")
    made = Site(namespaces, request.param)
    yield made
    made.put_back()
