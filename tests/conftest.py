"""Fixtures for all the pytest suites. See docs/testing.md."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from lab import Lab, LabUnavailable, build
from lab.pool import OtherLabAttached, Pool

# Tests run in this order, so that each lab boots once.
LAB_FIXTURES = {"namespaces": "namespaces", "make_namespaces": "namespaces", "guests": "guests",
                "four_guests": "guests", "make_guests": "guests"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    def labs(item: pytest.Item) -> list[str]:
        return [name for name in LAB_FIXTURES if name in getattr(item, "fixturenames", ())]

    for item in items:
        for name in labs(item):
            item.add_marker(LAB_FIXTURES[name])
        if item.get_closest_marker("guests") and item.get_closest_marker("slow_on_guests"):
            item.add_marker("slow")
    items.sort(key=lambda item: [list(LAB_FIXTURES).index(name) for name in labs(item)])


@pytest.fixture(scope="session")
def build_dir() -> Path:
    return build.build_dir()


@pytest.fixture(scope="session")
def sample_data() -> Path:
    folder = build.CHECKOUT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the captured machines are not in ../shared/data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def _pool(build_dir: Path) -> Iterator[Pool]:
    pool = Pool(build_dir)
    yield pool
    pool.close()


@pytest.fixture
def _lab(_pool: Pool) -> Iterator[Callable[[str, int], Lab]]:
    def get(kind: str, node_count: int) -> Lab:
        try:
            return _pool.get(kind, node_count)
        except OtherLabAttached as reason:
            pytest.skip(str(reason))
        except LabUnavailable as reason:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(reason))

    yield get
    _pool.reset()


@pytest.fixture
def guests(_lab: Callable[[str, int], Lab]) -> Lab:
    return _lab("guests", 2)


@pytest.fixture
def four_guests(_lab: Callable[[str, int], Lab]) -> Lab:
    return _lab("guests", 4)


@pytest.fixture
def namespaces(_lab: Callable[[str, int], Lab]) -> Lab:
    return _lab("namespaces", 5)


@pytest.fixture
def make_guests(_lab: Callable[[str, int], Lab]) -> Callable[[int], Lab]:
    return lambda node_count: _lab("guests", node_count)


@pytest.fixture
def make_namespaces(_lab: Callable[[str, int], Lab]) -> Callable[[int], Lab]:
    return lambda node_count: _lab("namespaces", node_count)
