"""A made-up machine's sys/ and proc/, laid out as the kernel does, for hardware that the tests lack."""

import ipaddress
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

NVIDIA, AMD, MELLANOX, AMAZON = 0x10DE, 0x1002, 0x15B3, 0x1D0F
BROADCOM, INTEL = 0x14E4, 0x8086
EMPTY_GID = "0000:0000:0000:0000:0000:0000:0000:0000"


def gid_text(address: str) -> str:
    number = int(ipaddress.IPv6Address(address if ":" in address else f"::ffff:{address}"))
    return ":".join(f"{number >> shift & 0xFFFF:04x}" for shift in range(112, -1, -16))


def vital_product_data(name: str, **fields: str) -> bytes:
    read_only = b"".join(key.encode() + bytes([len(value)]) + value.encode() for key, value in fields.items())
    sections = [(0x82, name.encode()), (0x90, read_only)]
    return b"".join(struct.pack("<BH", tag, len(data)) + data for tag, data in sections) + b"\x78"


def _mask(cpus: Sequence[int]) -> str:
    bits = sum(1 << cpu for cpu in cpus)
    return ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in range(max(cpus, default=0) // 32 * 32, -1, -32))


class Machine:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._cpus_of_node: dict[int, list[int]] = {}
        (root / "sys").mkdir(parents=True, exist_ok=True)

    def write(self, folder: Path | str, files: Mapping[str, object]) -> Path:
        for name, content in files.items():
            file = self.root / folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{content}\n")
        return self.root / folder

    def link(self, link: Path | str, target: Path | str) -> None:
        path = self.root / link
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def processors(self, packages: int = 2, cores: int = 4, threads: int = 2, node_gib: int = 64) -> "Machine":
        """One NUMA node for each package. As on x86, a core's threads are numbered far apart."""
        total = packages * cores
        for package in range(packages):
            own = [thread * total + package * cores + core for thread in range(threads) for core in range(cores)]
            for cpu in own:
                self.write(f"sys/devices/system/cpu/cpu{cpu}/topology", {
                    "physical_package_id": package, "core_id": cpu % cores, "core_siblings": _mask(own),
                    "thread_siblings": _mask(range(cpu % total, total * threads, total))})
            self.numa_node(package, own, node_gib)
        self.write("sys/devices/system/cpu", {"online": f"0-{total * threads - 1}"})
        self.write("proc", {"meminfo": f"MemTotal: {packages * node_gib << 20} kB",
                            "cpuinfo": "processor\t: 0\nmodel name\t: AMD EPYC 9654 96-Core Processor\n"})
        return self

    def numa_node(self, index: int, cpus: list[int], gib: int) -> None:
        self._cpus_of_node[index] = cpus
        self.write(f"sys/devices/system/node/node{index}", {
            "cpumap": _mask(cpus), "cpulist": ",".join(map(str, cpus)),
            "meminfo": f"Node {index} MemTotal: {gib << 20} kB"})

    def pci(self, path: str, vendor: int, pci_class: int, numa: int = 0, device: int = 0x1021,
            driver: str | None = None) -> Path:
        """`path` is the host bridge, any bridges and the function: "00/00:01.0/01:00.0"."""
        host, *chain = path.split("/")
        folder = self.write(Path(f"sys/devices/pci0000:{host}", *(f"0000:{part}" for part in chain)), {
            "vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{pci_class << 8:#08x}",
            "numa_node": numa, "local_cpulist": ",".join(map(str, self._cpus_of_node.get(numa, []))),
            "current_link_speed": "32.0 GT/s PCIe", "current_link_width": 16,
            "max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16})
        self.link(f"sys/bus/pci/devices/{folder.name}", folder)
        if driver:
            self.link(f"sys/bus/pci/drivers/{driver}/{folder.name}", folder)
            self.link(folder / "driver", f"sys/bus/pci/drivers/{driver}")
        return folder

    def pcie_link(self, folder: Path | str, trained: tuple[float, int], most: tuple[float, int]) -> None:
        """Each is a speed in GT/s and a width."""
        for prefix, (speed, width) in (("current", trained), ("max", most)):
            self.write(folder, {f"{prefix}_link_speed": f"{speed:.1f} GT/s PCIe", f"{prefix}_link_width": width})

    def nvidia_information(self, address: str, minor: int, model: str, excluded: str = "No") -> Path:
        return self.write(f"proc/driver/nvidia/gpus/{address}", {"information": (
            f"Model: \t\t {model}\nGPU UUID: \t GPU-????????-????\nBus Location: \t {address}\n"
            f"Device Minor: \t {minor}\nGPU Excluded:\t {excluded}")})

    def nvidia_gpu(self, path: str, minor: int, numa: int = 0, model: str = "NVIDIA A100-SXM4-40GB") -> Path:
        folder = self.pci(path, NVIDIA, 0x0302, numa, 0x20B0, "nvidia")
        self.nvidia_information(folder.name, minor, model)
        return folder

    def amd_gpu(self, path: str, minors: Sequence[int], numa: int = 0, peers: Sequence[int] = ()) -> Path:
        """One partition for each render minor, which also numbers its KFD node; `peers` are linked by XGMI."""
        folder = self.pci(path, AMD, 0x1200, numa, 0x74A1, "amdgpu")
        self.write(folder, {"product_name": "AMD Instinct MI300X", f"drm/renderD{minors[0]}/dev": "226",
                            "current_compute_partition": "SPX" if len(minors) == 1 else "DPX"})
        for partition, minor in enumerate(minors):
            location = int(folder.name[5:7], 16) << 8 | partition
            self.write(f"sys/class/kfd/kfd/topology/nodes/{minor}", {
                "properties": f"simd_count 1216\nlocation_id {location}\ndomain 0\ndrm_render_minor {minor}",
                **{f"io_links/{i}/properties": f"type 11\nnode_to {peer}" for i, peer in enumerate(peers)}})
        return folder

    def interface(self, name: str, parent: Path | None = None, mtu: int = 9000, speed_mbps: int = 100000) -> None:
        folder = self.write((parent or Path("sys/devices/virtual")) / "net" / name,
                            {"operstate": "up", "mtu": mtu, "speed": speed_mbps, "type": 1, "dev_port": 0})
        self.link(f"sys/class/net/{name}", folder)

    def upper_interface(self, name: str, kind: str, *lowers: str) -> Path:
        self.interface(name)
        folder = self.write(f"sys/devices/virtual/net/{name}", {"uevent": f"DEVTYPE={kind}"})
        for lower in lowers:
            self.link(folder / f"lower_{lower}", (self.root / "sys/class/net" / lower).resolve())
        return folder

    def bond(self, name: str, members: Sequence[str], mode: str = "802.3ad 4") -> None:
        speeds = [int((self.root / "sys/class/net" / member / "speed").read_text()) for member in members]
        self.write(self.upper_interface(name, "bond", *members), {
            "bonding/mode": mode, "bonding/slaves": " ".join(members), "speed": sum(max(0, s) for s in speeds)})
        for member, speed in zip(members, speeds):
            self.write(f"sys/class/net/{member}/bonding_slave", {"mii_status": "up" if speed > 0 else "down"})

    def rdma_device(self, name: str, card: Path | None, link_layer: str = "InfiniBand", state: str = "4: ACTIVE",
                    rate: str = "400 Gb/sec (4X NDR)", node_type: str = "1: CA", port: int = 1) -> Path:
        """Gives the folder of the port. Call it again for each further one."""
        folder = self.write((card or Path("sys/devices/virtual")) / "infiniband" / name,
                            {"node_type": node_type, "fw_ver": "28.39.1002"})
        if not (folder / "ports").exists():
            self.link(f"sys/class/infiniband/{name}", folder)
            if card:
                self.link(folder / "device", card)
        return self.write(folder / f"ports/{port}", {
            "state": state, "rate": rate, "link_layer": link_layer, "lid": "0x11",
            "gids/0": EMPTY_GID if link_layer == "Ethernet" else gid_text("fe80::200:5eff:fe00:5301"),
            "counters/symbol_error": 0, "counters/link_downed": 0, "counters/port_xmit_data": 0,
            "counters/port_xmit_wait": 0})

    def gids(self, port: Path, slots: Mapping[int, tuple[str, str, str]], size: int = 255) -> None:
        """Each used slot has an address, "v1" or "v2", and an interface."""
        self.write(port / "gids", {str(index): EMPTY_GID for index in range(size)})
        for index, (address, version, netdev) in slots.items():
            self.write(port, {f"gids/{index}": gid_text(address), f"gid_attrs/ndevs/{index}": netdev,
                              f"gid_attrs/types/{index}": "RoCE v2" if version == "v2" else "IB/RoCE v1"})


def gpu_node(root: Path) -> Machine:
    """Two packages, each with two GPUs and an InfiniBand card on one PCIe switch. Minors run against PCI order."""
    machine = Machine(root).processors()
    for numa, bus in enumerate(("1", "9")):
        switch = f"{bus}0/{bus}0:01.0/{bus}1:00.0"
        for slot in range(2):
            machine.nvidia_gpu(f"{switch}/{bus}2:0{slot}.0/{bus}{3 + slot}:00.0", 3 - 2 * numa - slot, numa)
        card = machine.pci(f"{switch}/{bus}2:02.0/{bus}5:00.0", MELLANOX, 0x0207, numa)
        machine.rdma_device(f"mlx5_{numa}", card)
    machine.pci("00/00:02.0", 0x1A03, 0x0300)  # the management display chip
    machine.pci("00/00:03.0", NVIDIA, 0x0680)  # an NVSwitch
    return machine
