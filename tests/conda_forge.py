"""Real programs from conda-forge, kept in the tests' cache."""

import shutil
import subprocess
from pathlib import Path

import pytest

from lab.build import CHECKOUT


def conda_environment(name: str, *packages: str) -> Path:
    """The folder that has these packages. The lab's nodes see it at the same path."""
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        pytest.skip(f"the real {name} comes from conda-forge, which needs micromamba, mamba or conda")
    script = """. tests/common.sh; . packaging/conda.sh
        conda_environment "$cache/$0" "${@//PLATFORM/$conda_platform}" >&2
        echo "$cache/$0" """
    return Path(subprocess.check_output(["bash", "-c", script, name, *packages], cwd=CHECKOUT, text=True).strip())
