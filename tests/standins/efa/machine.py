"""The parts of sysfs that show a made-up node's RDMA devices and GPUs."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from standins.machine import AMAZON, MELLANOX, NVIDIA, Machine, gid_text

MAX_SEND_BYTES = 8928
COUNTERS = ("tx_bytes", "rx_bytes", "rx_drops", "send_bytes", "send_wrs", "recv_bytes", "recv_wrs", "rdma_read_wrs",
            "rdma_read_bytes", "rdma_read_resp_bytes", "rdma_write_wrs", "rdma_write_bytes", "rdma_write_recv_bytes")


@dataclass(frozen=True)
class Efa:
    """What one device can do, and what is wrong with it."""

    read: bool = True
    write: bool = True
    rnr_retry: bool = True
    events: bool = True  # completion events
    blocked: bool = False  # by a security group: nothing gets in or out
    other_zone: bool = False  # no address handle can be made
    max_rdma_bytes: int = 1 << 20
    mbit: int = 400  # slow enough for the clock, not the CPU, to set the pace
    delay_us: int = 300  # from a request's last bit to its completion
    give_up_ms: int = 60_000  # until an unanswered request ends in an error
    receive_stall_ms: int = 0  # for which a thread that posts receives loses its core


def root_port(slot: int) -> str:
    return f"{4 * slot + 2:02x}/{4 * slot + 2:02x}:00.0"


class Sysfs(Machine):
    """Its sys/class and sys/bus are to be mounted over the real ones."""

    def __init__(self, root: Path, node_number: int) -> None:
        super().__init__(root)
        self._node_number = node_number

    def link(self, link: Path | str, target: Path | str) -> None:
        """Absolute, since sys/devices stays where it is."""
        (self.root / link).parent.mkdir(parents=True, exist_ok=True)
        (self.root / link).symlink_to(self.root / target)

    def _add_nic(self, name: str, slot: int, vendor: int, gid_prefix: str, **kind: str) -> Path:
        card = self.pci(f"{root_port(slot)}/{4 * slot + 3:02x}:00.0", vendor, 0x0200, numa=-1)
        port = self.rdma_device(name, card, rate="100 Gb/sec (4X EDR)", port=1, **kind)
        number = self._node_number << 8 | slot
        return self.write(port, {"gids/0": gid_text(f"{gid_prefix}:{number:x}"), "lid": hex(number)})

    def add_efa(self, slot: int, efa: Efa) -> None:
        port = self._add_nic(f"rdmap{slot}s0", slot, AMAZON, "fe80::efa:ff:fe00", link_layer="Unknown",
                             node_type="7: unspecified")
        shutil.rmtree(port / "counters")
        self.write(port / "hw_counters", {"lifespan": 1, **dict.fromkeys(COUNTERS, 0)})
        self.write(port.parent.parent / "standin", {name: int(value) for name, value in asdict(efa).items()})

    def add_infiniband(self, slot: int, state: str = "4: ACTIVE") -> None:
        """A port that opens, but makes no queue pair."""
        self.write(self._add_nic(f"mlx5_{slot}", slot, MELLANOX, "fe80::2:c903:0"), {"state": state})

    def add_gpu(self, address: str, below: str, numa_node: int = -1) -> None:
        """`below` is a host bridge and a root port, as root_port() gives them."""
        self.pci(f"{below}/{address.removeprefix('0000:')}", NVIDIA, 0x0302, numa_node, driver="nvidia")
