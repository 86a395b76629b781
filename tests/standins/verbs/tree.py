"""Writes a described node as sysfs, with the files from which the stand-in takes its devices."""

import ipaddress
import shutil
import struct
from pathlib import Path

from standins.efa.machine import Sysfs
from standins.machine import AMD, MELLANOX, NVIDIA, gid_text, vital_product_data

from .description import COUNTS, EFA, Gpu, Node, Pcie, Port

PLX = 0x1000
PORTS_PER_NODE = 64
LANES_PER_NODE = 512


class NodeTree(Sysfs):
    def __init__(self, root: Path, number: int, node: Node) -> None:
        super().__init__(root, number)
        self._number = number
        self._node = node
        self._buses = {switch: 0x10 * (switch + 1) + 2 for switch in node.uplinks}  # the last one used under each
        self._own_bus = 0xBE
        self._lanes: dict[object, int] = {}
        self._addresses = ""
        self.gpu_addresses = [self._add_gpu(gpu) for gpu in node.gpus]
        self.pci_folders: dict[str, Path] = {}
        for index, port in enumerate(node.ports):
            self.pci_folders[port.name] = self._add_port(index, port)
        self.write("sys/class", {"standin-addresses": self._addresses, "nccl.conf": node.nccl_conf})
        (root / "sys/bus").mkdir(exist_ok=True)
        self._write_nccl_topology()
        self._write_host()

    def _write_nccl_topology(self) -> None:
        """In the form of Azure's files, whose switches have made-up addresses."""
        switches = "".join(f'''
    <pci busid="ffff:ff:0{gpu}.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="{self.gpu_addresses[gpu].upper()}" class="0x030200"/>
      <!-- <pci busid="{self.gpu_addresses[gpu - 1]}"/> -->
      <pci class="0x020700" busid="{self.pci_folders[name].name}" />
    </pci>''' for name, gpu in self._node.nccl_pairs.items())
        self.write("sys/class", {
            "nccl-topo.xml": f'<system version="1">\n  <cpu numaid="0">{switches}\n  </cpu>\n</system>'})

    def _write_host(self) -> None:
        """The stand-in for ssh runs this script in the node's namespaces."""
        node = self._node
        self.write("sys/module", {f"{module}/version": version for module, version in node.modules.items()})
        self.write("etc", node.etc)
        lines = [(node.kernel != "", f"mount --no-mtab --bind {self.root}/osrelease /proc/sys/kernel/osrelease"),
                 (node.modules, f"mount --no-mtab --bind {self.root}/sys/module /sys/module"),
                 (node.etc, f"mount --no-mtab -t overlay -o lowerdir={self.root}/etc:/etc etc /etc"),
                 (node.memlock_kib, f"ulimit -Sl {node.memlock_kib}")]
        self.write(".", {"osrelease": "standin-hangs" if node.kernel is None else node.kernel,
                         "host.sh": "\n".join(line for wanted, line in lines if wanted)})

    def _join(self, upper: str, lower: Path, link: Pcie) -> None:
        trained, most = (link.gtps, link.width), (link.gtps, link.full_width)
        self.pcie_link(self.pci(upper, PLX, 0x0604, -1) if not self._exists(upper) else lower.parent, trained, most)
        self.pcie_link(lower, trained, (link.lower_end_gtps or link.gtps, link.full_width))

    def _exists(self, path: str) -> bool:
        return (self.root / f"sys/bus/pci/devices/0000:{path.rpartition('/')[2]}").exists()

    def _port_above(self, switch: int | None) -> tuple[str, int]:
        """A free root port or downstream port, and the bus below it."""
        if switch is None:
            self._own_bus += 2
            return f"{self._own_bus:02x}/{self._own_bus:02x}:01.0", self._own_bus + 1
        base = 0x10 * (switch + 1)
        root_port = f"{base:02x}/{base:02x}:01.0"
        upstream = f"{root_port}/{base + 1:02x}:00.0"
        if not self._exists(upstream):
            self._join(root_port, self.pci(upstream, PLX, 0x0604, -1), self._node.uplinks[switch])
        self._buses[switch] += 1
        return f"{upstream}/{base + 2:02x}:{self._buses[switch] - base:02x}.0", self._buses[switch]

    def _add_function(self, switch: int | None, link: Pcie | None, vendor: int, pci_class: int, device_id: int,
                      module: str, nested: bool = False) -> Path:
        above, bus = self._port_above(switch)
        if nested and link and switch is not None:
            self._join(above, self.pci(f"{above}/{bus:02x}:00.0", MELLANOX, 0x0604, -1), link)
            above, bus = f"{above}/{bus:02x}:00.0/{bus + 1:02x}:00.0", bus + 2
            self._buses[switch] = bus
        folder = self.pci(f"{above}/{bus:02x}:00.0", vendor, pci_class, -1, device_id, module)
        if link:
            self._join(above, folder, link)
        else:
            self.write(folder, {"current_link_speed": "Unknown", "current_link_width": 0})
        return folder

    def _add_gpu(self, gpu: Gpu) -> str:
        kind = (AMD, 0x1200, 0x74A1, "amdgpu") if gpu.amd else (NVIDIA, 0x0302, 0x2330, "nvidia")
        folder = self._add_function(gpu.switch, gpu.pcie, *kind, nested=gpu.nested)
        self.write(folder, {"standin-nvlinks": f"{gpu.nvlinks} {gpu.nvlinks_down} {gpu.nvlink_errors} "
                                               f"{int(gpu.blackwell)} {gpu.fabric_state} {gpu.fabric_health}"})
        return folder.name

    def _lane(self, owner: object, gbps: float) -> str:
        return f"{self._lanes.setdefault(owner, self._number * LANES_PER_NODE + 2 * len(self._lanes))} {gbps}"

    def _paths(self, port: Port) -> dict[str, str]:
        own = [self._lane(id(port.pcie), port.pcie.gbps)] if port.pcie else []
        if port.cpu_gbps:
            own.append(self._lane((port.name, "cpu"), port.cpu_gbps * port.speed))
        uplink = [] if port.switch is None else [self._lane(port.switch, self._node.uplinks[port.switch].gbps)]
        hidden = [self._lane((port.name, "hidden"), port.hidden_gbps)] if port.hidden_gbps else []
        gpu_switch = port.switch if port.data_direct is None else port.data_direct
        near = [gpu for gpu in self._node.gpus if gpu.switch == gpu_switch and gpu_switch is not None]
        to_gpu = [self._lane(id(near[0]), near[0].pcie.gbps)] if near else uplink
        if port.gpu_speed < 1:
            to_gpu = [self._lane((id(port), "gpu"), port.member_gbps * port.gpu_speed)]
        paths = {
            "members": [self._lane((id(port), i), port.member_gbps) for i, up in enumerate(port.members_up) if up],
            "host_path": own + uplink + hidden, "gpu_path": own + (to_gpu if port.data_direct is None else uplink),
            "data_direct_path": [] if port.data_direct is None else to_gpu,
            "host_memory": [self._lane("memory", self._node.memory_gbps)] if self._node.memory_gbps else []}
        return {name: " ".join(lanes) for name, lanes in paths.items()}

    def _traits(self, port_id: int, port: Port) -> str:
        traits: dict[str, object] = {
            "id": port_id, "network": port.network, "vendor_id": port.driver.verbs_vendor, "mtu": port.mtu,
            "packet_bytes": port.packet_bytes, "header_bytes": port.header_bytes, "srd": int(port.driver is EFA),
            "ethernet": int(port.link_layer == "Ethernet"), "batches": int(port.driver.batches),
            "dead": int(port.dead), "lossless_class": port.lossless_class, "ece": port.ece,
            "gpu_loses_reads": int(port.gpu_loses_reads), "gpu_loses_writes": int(port.gpu_loses_writes),
            "speed_without_ece": port.speed_without_ece,
            "routed_gid": port.routed_gid, "latency_ns": port.latency_us * 1000, "message_ns": 100, "loss": port.loss,
            "noise": port.noise, "dips": port.dips, "refresh_ns": port.driver.refresh_s * 1e9, **self._paths(port)}
        return "\n".join(f"{key} {value}" for key, value in traits.items())

    @staticmethod
    def _counter(port_id: int, port: Port, name: str, count: str) -> str:
        """The description that host.cpp reads. Port 0 counts nothing."""
        if not count:
            return "0 0 1 0 0"
        traffic = COUNTS.index(count) < COUNTS.index("resent")
        foreign_per_s = port.foreign_gbps * 1e9 / 8 / (1 if count.startswith("bytes") else port.packet_bytes)
        return (f"{port_id} {COUNTS.index(count)} {4 if name.endswith('_data') else 1} "
                f"{port.driver.refresh_s * 1e9 * traffic} {foreign_per_s * traffic}")

    def _add_netdevs(self, port_id: int, port: Port, card: Path) -> str:
        """Gives the one that has the address."""
        index = port_id % PORTS_PER_NODE
        names = [f"eth{index}p{member}" for member in range(len(port.members_up))]
        for member, (name, up) in enumerate(zip(names, port.members_up)):
            # Each plane's interface is on a function of its own, and the RDMA device is on the first.
            function = card.with_suffix(f".{member + (port.number - 1) // (len(port.disabled_numbers) + 1)}")
            self.write(function, {"vendor": f"{port.driver.vendor:#06x}"})
            up = up and not port.down
            self.interface(name, function, port.ip_mtu, int(port.gbps * 1000) if up else -1)
            statistics = (f"{statistic} {self._counter(port_id, port, statistic, count if member == 0 else '')}"
                          for statistic, count in port.driver.statistics.items())
            self.write(function / "net" / name, {
                "operstate": "up" if up else "down", "address": f"02:00:00:{self._number:02x}:{index:02x}:{member:02x}",
                "standin-statistics": "\n".join(statistics),
                "standin-link": "{} {} {}".format(*port.pause, port.fec) if port.pause else "hangs",
                "standin-dcb": " ".join([str(port.pfc), *(f"{dscp} {to}" for dscp, to in port.dscp_map.items())])})
        if len(names) == 1:
            return names[0]
        self.bond(f"bond{index}", names)
        return f"bond{index}"

    def _add_roce_gids(self, port_id: int, port: Port, folder: Path, netdev: str) -> None:
        index = port_id % PORTS_PER_NODE
        routed = port.routed_gid >= 0
        address = ipaddress.ip_interface(f"198.18.{index}.{2 * self._number}/{31 if routed else 24}")
        self._addresses += f"{netdev} {address.ip} {address.netmask}\n"
        addresses = [f"fe80::5eff:fe00:{port_id:x}", str(address.ip)]
        if port.routed_gid > 3:  # the routed address came second, after one that leads nowhere
            addresses.insert(1, f"198.19.{index}.{self._number}")
        self.gids(folder, {2 * i + v: (text, f"v{v + 1}", netdev) for i, text in enumerate(addresses) for v in (0, 1)},
                  size=8)

    def _add_card(self, port_id: int, port: Port) -> Path:
        card = self._add_function(port.switch, port.pcie, port.driver.vendor,
                                  0x0207 if port.link_layer == "InfiniBand" else 0x0200, port.device_id,
                                  port.driver.module)
        if port.iommu:
            self.link(card / "iommu_group", self.write(f"sys/kernel/iommu_groups/{port_id}", {"type": port.iommu}))
        if port.data_direct is not None:
            dma = self._add_function(port.data_direct, Pcie(64), MELLANOX, 0x0801, 0x2100, "mlx5_data_direct")
            self.write(card / "infiniband" / port.name,
                       {"standin-data-direct": f"/{dma.relative_to(self.root / 'sys')}"})
        if port.switch is not None:
            # Advanced error reporting comes first in the list of extended capabilities, then ACS.
            capabilities = struct.pack("<I60xIHH", 0x1401_0001, 0x0001_000D, 0x1F, 0x1D if port.acs else 0)
            (card.parent / "config").write_bytes(bytes(0x100) + capabilities)
            (card.parent / "config").chmod(0o600)
        if port.parent:
            self.link(card / "physfn", self.pci_folders[port.parent])
        (card / "vpd").write_bytes(vital_product_data("A model", SN=f"SN{port_id:06}", VA=port.product_data))
        (card / "vpd").chmod(0o600)
        return card

    def _add_other_ports(self, index: int, port: Port, card: Path, state: str) -> None:
        """The kernel gives a plane's manager its parent's state, and no connection manager."""
        for plane in range(1, port.planes + 1):
            self.write(self.rdma_device(f"smi{index}", card, state=state, rate=port.rate, port=plane),
                       {"cap_mask": "0xa750e848"})
        for number in port.disabled_numbers:
            self.write(self.rdma_device(port.name, card, "Ethernet", "1: DOWN", "40 Gb/sec (4X QDR)", port=number),
                       {"phys_state": "3: Disabled", "lid": "0x0"})

    def _add_port(self, index: int, port: Port) -> Path:
        port_id = self._number * PORTS_PER_NODE + index
        infiniband = port.link_layer == "InfiniBand"
        card = self.pci_folders.get(port.name) or self._add_card(port_id, port)
        state = "1: DOWN" if port.down else "4: ACTIVE"
        self._add_other_ports(index, port, card, state)
        folder = self.rdma_device(port.name, card, port.link_layer, state, port.rate,
                                  "7: unspecified" if port.driver is EFA else "1: CA", port.number)
        shutil.rmtree(folder / "counters")
        self.write(folder.parents[1], {"board_id": "MODEL_0001", "fw_ver": port.firmware,
                                       "node_guid": f"0000:5eef:1000:{port_id:04x}"})
        if port.routable_lid:
            prefix = f"fec0:0:{port.routable_lid:x}:{port.subnet:x}"
            self.write(folder, {"gids/1": gid_text(f"{prefix}:0:5eef:1000:{port_id:x}")})
        self.write(folder, {
            "standin": self._traits(port_id, port), "lid": hex(port_id if infiniband else 0),
            "phys_state": "5: LinkUp" if not port.down else "2: Polling" if infiniband else "3: Disabled",
            "gids/0": gid_text(f"fe80:0:0:{port.subnet:x}:0:5eef:1000:{port_id:x}"),
            "hw_counters/lifespan": 10, **{f"pkeys/{i}": f"{key:#06x}" for i, key in enumerate(port.pkeys)},
            **{name: f"standin-counter {self._counter(port_id, port, name, count)}"
               for name, count in port.driver.counters.items()}})
        if port.link_layer == "Ethernet":
            self._add_roce_gids(port_id, port, folder, self._add_netdevs(port_id, port, card))
        return card
