"""Made-up sysfs trees, laid out as the kernel lays them out."""

import ctypes
import os
import uuid
from pathlib import Path
from typing import BinaryIO

# Interface, its PCI bus, and the buses of the GPUs on its switch.
A3_RAILS = [("enp6s0", 0x06, (0x04, 0x05)), ("enp12s0", 0x0c, (0x0a, 0x0b)), ("enp134s0", 0x86, (0x84, 0x85)),
            ("enp140s0", 0x8c, (0x8a, 0x8b))]
PORT_COUNTERS = """VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery
    local_link_integrity_errors multicast_rcv_packets multicast_xmit_packets port_rcv_constraint_errors port_rcv_data
    port_rcv_errors port_rcv_packets port_rcv_remote_physical_errors port_rcv_switch_relay_errors
    port_xmit_constraint_errors port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait symbol_error
    unicast_rcv_packets unicast_xmit_packets""".split()
MLX5_COUNTERS = """duplicate_request implied_nak_seq_err lifespan local_ack_timeout_err np_cnp_sent
    np_ecn_marked_roce_packets out_of_buffer out_of_sequence packet_seq_err req_cqe_error req_cqe_flush_error
    req_remote_access_errors req_remote_invalid_request resp_cqe_error resp_cqe_flush_error resp_local_length_error
    resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans roce_adp_retrans_to roce_slow_restart
    roce_slow_restart_cnps roce_slow_restart_trans rp_cnp_handled rp_cnp_ignored rx_atomic_requests rx_dct_connect
    rx_icrc_encapsulated rx_read_requests rx_write_requests""".split()


def a3_topology_text() -> str:
    def gpu(bus: int, first_queue: int) -> str:
        queues = " ".join(f"queue_ids: {queue}" for queue in range(first_queue, first_queue + 4))
        return f'  gpu_infos {{ gpu_pci_addr: "0000:{bus:02x}:00.0" {queues} }}\n'

    return "".join(f'gpu_rxq_configs {{\n{gpu(gpus[0], 8)}{gpu(gpus[1], 12)}'
                   f'  nic_pci_addr: "0000:{bus:02x}:00.0"\n  ifname: "{name}"\n}}\n'
                   for name, bus, gpus in A3_RAILS) + "max_rx_rules: 100000\nrss_set_size: 8\ntcpd_queue_size: 8\n"


class Sysroot:
    """Starts as a machine that is not Google's, with one thread per core and no devices."""

    def __init__(self, root: Path, cores: int = 2) -> None:
        self.root = root
        self.write("proc", {"meminfo": "MemTotal: 16777216 kB", "cpuinfo": "processor : 0\nmodel name : Stand-in"})
        self.write("sys/class/dmi/id", {"product_name": "Stand-in"})
        self.write("sys/devices/system/cpu", {"online": f"0-{cores - 1}"})
        for cpu in range(cores):
            self.write(f"sys/devices/system/cpu/cpu{cpu}/topology",
                       {"core_id": cpu, "physical_package_id": 0, "core_cpus": _cpu_mask(1 << cpu),
                        "package_cpus": _cpu_mask((1 << cores) - 1)})
        (root / "dev").mkdir()
        self.reboot()

    def write(self, folder: Path | str, files: dict[str, object]) -> None:
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")

    def _link(self, name: Path | str, target: Path) -> None:
        link = self.root / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(target, link.parent))

    def reboot(self) -> None:
        self.write("proc/sys/kernel/random", {"boot_id": uuid.uuid4()})

    def _add_pci(self, above: str, address: str, vendor: int, device: int, pci_class: int) -> Path:
        folder = self.root / "sys/devices/pci0000:00" / above / address
        self.write(folder, {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{pci_class:#08x}",
                            "numa_node": -1, "current_link_speed": "32.0 GT/s PCIe", "current_link_width": 16,
                            "max_link_speed": "32.0 GT/s PCIe", "max_link_width": 16})
        self._link(f"sys/bus/pci/devices/{address}", folder)
        return folder

    def _add_class_device(self, function: Path, kind: str, name: str, files: dict[str, object]) -> Path:
        folder = function / kind / name
        self.write(folder, files)
        self._link(folder / "device", function)
        self._link(f"sys/class/{kind}/{name}", folder)
        return folder

    def _add_interface(self, function: Path, name: str) -> None:
        self._add_class_device(function, "net", name, {"operstate": "up", "mtu": 8244, "type": 1, "speed": 200000,
                                                       "statistics/rx_crc_errors": 0, "statistics/rx_bytes": 0})

    def add_roce_port(self, number: int) -> Path:
        """mlx5_<number>, with a full-sized GID table. Gives the port's folder."""
        function = self._add_pci("0000:00:1c.0", f"0000:{0xa0 + number:02x}:00.0", 0x15b3, 0x1021, 0x020000)
        self._add_interface(function, f"rdma{number}")
        port = self._add_class_device(function, "infiniband", f"mlx5_{number}",
                                      {"node_type": "1: CA", "fw_ver": "28.39.1002"}) / "ports/1"
        self.write(port, {"state": "4: ACTIVE", "link_layer": "Ethernet", "rate": "400 Gb/sec (4X NDR)"})
        self.write(port / "counters", dict.fromkeys(PORT_COUNTERS, 0))
        self.write(port / "hw_counters", dict.fromkeys(MLX5_COUNTERS, 0))
        self.write(port / "gids", {str(index): ":".join(["0000"] * 8) for index in range(255)})
        for index in range(4):
            gid = "fe80:0000:0000:0000:0000:0000:0000" if index < 2 else "0000:0000:0000:0000:0000:ffff:c000"
            self.write(port, {f"gids/{index}": f"{gid}:02{number + 1:02x}", f"gid_attrs/ndevs/{index}": f"rdma{number}",
                              f"gid_attrs/types/{index}": "RoCE v2" if index % 2 else "IB/RoCE v1"})
        return port

    def add_a3_devices(self) -> None:
        """Eight H100s and five interfaces. DMI is left alone, so that nothing asks the real metadata address."""
        self._add_interface(self._add_pci("", "0000:00:0c.0", 0x1ae0, 0x0042, 0x020000), "enp0s12")
        self.write("proc/net", {"route": "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
                                         "enp6s0\t000200C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\n"
                                         "enp0s12\t00000000\t016433C6\t0003\t0\t0\t100\t00000000"})
        for rail, (name, nic_bus, gpu_buses) in enumerate(A3_RAILS):
            switch = f"0000:00:{rail + 1:02x}.0/0000:{nic_bus - 4:02x}:00.0/0000:{nic_bus - 3:02x}"
            self._add_interface(self._add_pci(f"{switch}:02.0", f"0000:{nic_bus:02x}:00.0", 0x1ae0, 0x42, 0x020000),
                                name)
            for slot, bus in enumerate(gpu_buses):
                address = f"0000:{bus:02x}:00.0"
                self._add_pci(f"{switch}:{slot:02x}.0", address, 0x10de, 0x2330, 0x030200)
                self.write(f"proc/driver/nvidia/gpus/{address}",
                           {"information": f"Model: NVIDIA H100 80GB HBM3\nDevice Minor: {2 * rail + slot}"})


def block_opening(files: list[Path]) -> BinaryIO:
    """Until the result is closed, opening one of the files waits in the kernel, as with a card whose firmware hangs."""
    close_on_exec, class_content, mark_add, open_permission, current_folder = 0x1, 0x4, 0x1, 0x10000, -100
    libc = ctypes.CDLL(None, use_errno=True)
    group = libc.fanotify_init(close_on_exec | class_content, os.O_RDONLY)
    if group < 0 or any(libc.fanotify_mark(group, mark_add, ctypes.c_uint64(open_permission), current_folder,
                                           bytes(file)) for file in files):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return open(group, "rb")


def _cpu_mask(bits: int) -> str:
    return ",".join(f"{bits >> shift & 0xffffffff:08x}" for shift in reversed(range(0, bits.bit_length(), 32)))
