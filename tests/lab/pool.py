"""One lab at a time, kept for as long as the next user wants the same kind."""

import os
from pathlib import Path

from .cluster import Lab
from .errors import LabError


class OtherLabAttached(LabError):
    """RDMA_PROBE_LAB names a lab of another kind or size."""


class Pool:
    def __init__(self, build_dir: Path) -> None:
        self._build_dir = build_dir
        self._attached = os.environ.get("RDMA_PROBE_LAB")
        self._lab: Lab | None = None

    def get(self, kind: str, node_count: int) -> Lab:
        def fits(lab: Lab) -> bool:
            return (lab.kind, len(lab.nodes)) == (kind, node_count)

        if self._lab and not fits(self._lab):
            self.close()
        if not self._lab:
            self._lab = Lab.attach(self._attached) if self._attached else Lab.up(kind, node_count)
            self._lab.install(self._build_dir)
        if not fits(self._lab):
            raise OtherLabAttached(f"needs {node_count} {kind}, and RDMA_PROBE_LAB names another lab")
        return self._lab

    def reset(self) -> None:
        """A lab that cannot be put back is not used again."""
        try:
            if self._lab:
                self._lab.reset()
        except LabError:
            self.close()
            raise

    def close(self) -> None:
        if self._lab and not self._attached:
            self._lab.down()
        self._lab = None
