"""The data that describes a made-up node: its drivers, PCIe tree, ports and what is wrong with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from standins.machine import AMAZON, BROADCOM, INTEL, MELLANOX

# What the device counts, in the order of `Count` in fabric.hpp.
COUNTS = ("bytes_out", "bytes_in", "packets_out", "packets_in", "resent", "out_of_order", "damaged", "gave_up")
STANDARD_COUNTERS = {"counters/port_xmit_data": "bytes_out", "counters/port_rcv_data": "bytes_in",
                     "counters/port_xmit_packets": "packets_out", "counters/port_rcv_packets": "packets_in",
                     "counters/port_rcv_errors": "damaged", "counters/link_downed": "", "counters/symbol_error": ""}
# Of a link's payload rate, what good cards reach.
EFFICIENCY = 0.985


def _hardware(**counters: str) -> dict[str, str]:
    return {f"hw_counters/{name}": count for name, count in counters.items()}


@dataclass(frozen=True)
class Driver:
    module: str  # that the PCI function is bound to
    vendor: int
    verbs_vendor: int  # in ibv_query_device's answer
    counters: Mapping[str, str]  # a port's files, each with one of COUNTS or nothing
    statistics: Mapping[str, str] = field(default_factory=dict)  # the same for ethtool
    batches: bool = True  # several requests between ibv_wr_start and ibv_wr_complete come out right
    refresh_s: float = 0  # the card reports bytes and packets only this often


MLX5 = Driver("mlx5_core", MELLANOX, 0x2C9, STANDARD_COUNTERS | _hardware(
    packet_seq_err="resent", out_of_sequence="out_of_order", req_transport_retries_exceeded="gave_up"),
    {"rx_crc_errors_phy": "damaged", "rx_pcs_symbol_err_phy": "damaged", "rx_prio3_pause": "", "rx0_bytes": ""})
BNXT = Driver("bnxt_en", BROADCOM, BROADCOM, _hardware(
    tx_bytes="bytes_out", rx_bytes="bytes_in", tx_pkts="packets_out", rx_pkts="packets_in", seq_err_naks_rcvd="resent",
    oos_drop_count="out_of_order", max_retry_exceeded="gave_up", rx_roce_errors="", to_retransmits=""),
    {"rx_fcs_err_frames": "damaged", "rx_fec_uncorrectable_blocks": "damaged", "rx_pfc_frames": ""},
    batches=False, refresh_s=1)
IRDMA = Driver("ice", INTEL, INTEL, _hardware(ip4OutOctets="bytes_out", ip4InOctets="bytes_in", RetransSegs="resent"))
EFA = Driver("efa", AMAZON, AMAZON, _hardware(
    tx_bytes="bytes_out", rx_bytes="bytes_in", tx_pkts="packets_out", rx_pkts="packets_in", retrans_pkts="resent"))
HFI1 = Driver("hfi1", INTEL, 0x1175, STANDARD_COUNTERS)


@dataclass
class Pcie:
    """A link: its speed in GT/s and its lanes. Tests lower `width` and leave `full_width` as it was built."""

    gtps: float = 32
    full_width: int = 16
    width: int = 0
    lower_end_gtps: float = 0  # where the device below could do more than the port above

    def __post_init__(self) -> None:
        self.width = self.width or self.full_width

    @property
    def gbps(self) -> float:
        encoding = 242 / 256 if self.gtps >= 64 else 128 / 130
        return self.gtps * self.width * encoding * 512 / (512 + 24) * EFFICIENCY


@dataclass
class Gpu:
    switch: int | None  # the number of the PCIe switch that it is under, or None for a root port of its own
    pcie: Pcie = field(default_factory=Pcie)
    amd: bool = False
    nested: bool = False  # it is under a second switch inside that one
    nvlinks: int = 18
    blackwell: bool = False
    # Faults
    nvlinks_down: int = 0
    nvlink_errors: int = 0
    fabric_state: int = 3  # as NVML numbers it: 3 is complete
    fabric_health: int = 2  # 1 is degraded


@dataclass
class Port:
    name: str
    link_layer: str  # as sysfs has it: InfiniBand, Ethernet, or Unknown for EFA
    gbps: float  # of one cable
    rate: str  # what ports/1/rate says
    driver: Driver = MLX5
    device_id: int = 0x1021
    switch: int | None = None
    pcie: Pcie | None = field(default_factory=Pcie)  # None on a guest's virtual function, which shows no link
    network: int = 1  # ports of one network reach each other
    in_fabric: bool = True  # a job would use it
    members_up: list[bool] = field(default_factory=lambda: [True])  # more than one makes a bond
    pkeys: tuple[int, ...] = (0xFFFF,)
    ip_mtu: int = 4200
    routed_gid: int = -1  # with this, the port is a /31 behind a router that carries only this GID's packets
    lossless_class: int = -1  # with this, any other traffic class loses packets
    cpu_gbps: float = 0  # where verbs run on the CPU, the most that they move
    latency_us: float = 1.5  # this end's part of a round trip
    product_data: str = ""
    parent: str = ""  # the port of which it is a virtual function
    number: int = 1  # ports of one name are those of one device
    disabled_numbers: tuple[int, ...] = ()  # further ports of the device, which never work
    planes: int = 0  # with this, the card has a second device whose ports manage them
    data_direct: int | None = None  # the switch that the card's DMA function is under
    hidden_gbps: float = 0  # the most that it moves from host memory, where no link that shows explains it
    subnet: int = 0  # on InfiniBand with routers
    routable_lid: int = 0
    ece: int = 0  # the options of enhanced connection establishment that it offers
    speed_without_ece: float = 1
    firmware: str = "28.39.1002"
    iommu: str = ""  # its group's type
    pause: tuple[int, int] | None = (0, 0)  # whether it obeys and sends pause frames; with None the question hangs
    fec: int = 1 << 3  # ethtool's bit, by default Reed-Solomon's
    pfc: int = 1 << 3  # a mask of priorities
    dscp_map: Mapping[int, int] = field(default_factory=lambda: {dscp: dscp // 8 for dscp in range(63, -1, -1)})
    noise: float = 0.005  # each connection is slower by up to this share
    dips: float = 0  # the share of connections that are 10 to 40% slower still
    # Faults, and other jobs
    down: bool = False
    dead: bool = False  # it looks active, and nothing gets in or out
    speed: float = 1  # the share of its rate that it moves, with no other sign
    loss: float = 0  # the share of packets that its cable damages
    foreign_gbps: float = 0  # each way
    gpu_speed: float = 1  # the same as `speed`, for GPU memory alone
    gpu_loses_reads: bool = False  # what it fetches from the GPU is wrong
    gpu_loses_writes: bool = False  # what it stores there is lost
    acs: bool = False  # the switch port above it redirects peer-to-peer traffic

    @property
    def mtu(self) -> int:
        return 1024 if self.link_layer == "Ethernet" and self.ip_mtu < 4200 else 4096

    @property
    def packet_bytes(self) -> int:
        return 8928 if self.driver is EFA else self.mtu

    @property
    def header_bytes(self) -> int:
        """As the counters see them: LRH, BTH and checksums, or Ethernet, IPv4, UDP, BTH and checksums."""
        return 26 if self.link_layer == "InfiniBand" else 62

    @property
    def member_gbps(self) -> float:
        gap_bytes = 0 if self.link_layer == "InfiniBand" else 20
        payload = self.packet_bytes / (self.packet_bytes + self.header_bytes + gap_bytes)
        return self.gbps * payload * EFFICIENCY * self.speed - self.foreign_gbps / len(self.members_up)


@dataclass
class Node:
    ports: list[Port]
    uplinks: dict[int, Pcie] = field(default_factory=dict)  # of each PCIe switch
    gpus: list[Gpu] = field(default_factory=list)
    nccl_conf: str = ""
    nccl_pairs: dict[str, int] = field(default_factory=dict)  # each NIC's GPU, for /sys/class/nccl-topo.xml
    memory_gbps: float = 0  # the most that its one socket's memory moves, both ways together
    # Only a run without Slurm sees these.
    kernel: str | None = ""  # with None, reading its release hangs
    memlock_kib: int = 0
    modules: dict[str, str] = field(default_factory=dict)  # with their versions
    etc: dict[str, str] = field(default_factory=dict)  # files by name

    def port(self, name: str, number: int | None = None) -> Port:
        return next(port for port in self.ports if port.name == name and number in (None, port.number))

    def fabric_ports(self) -> list[Port]:
        return [port for port in self.ports if port.in_fabric]

    def host_gbps(self, port: Port) -> float:
        """What the port moves from host memory when it has its links to itself, and every member is loaded."""
        links = [port.pcie, self.uplinks[port.switch] if port.switch is not None else None]
        cables_gbps = port.member_gbps * sum(port.members_up)
        return min(cables_gbps, port.cpu_gbps or cables_gbps, port.hidden_gbps or cables_gbps,
                   *(link.gbps for link in links if link))
