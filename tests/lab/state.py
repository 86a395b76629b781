"""What a running lab remembers, kept in its folder so that any process can attach to it."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path

from .faults import Cable
from .leaf_spine import LeafSpine
from .network import Fabric, Nic


@dataclass
class State:
    kind: str
    node_count: int
    fabric: Fabric = "rails"
    cables: dict[Nic, Cable] = field(default_factory=dict)
    leaf_spine: LeafSpine | None = None
    firewall: str = ""
    configured: bool = False
    prefix: Path | None = None

    def save(self, folder: Path) -> None:
        (folder / "state").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(folder: Path) -> "State":
        state: State = pickle.loads((folder / "state").read_bytes())
        return state
