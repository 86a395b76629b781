"""For `pytest_plugins`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from .node import Node


@pytest.fixture
def a3(build_dir: Path) -> Iterator[Node]:
    with Node(build_dir, a3=True) as node:
        yield node
        assert node.engine.most_daemons <= 1


@pytest.fixture
def plain_node(build_dir: Path) -> Iterator[Node]:
    with Node(build_dir, a3=False) as node:
        node.configure(metadata_host="")
        yield node
        assert not node.engine.calls
