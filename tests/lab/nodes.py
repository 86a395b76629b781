"""The two kinds of node: a QEMU guest with Soft-RoCE, and a set of namespaces on this machine."""

import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from . import faults
from .accounts import CONTROL_PORT
from .errors import LabError
from .hot_files import write_hot_files
from .kernel import clock_argument, kernel_folder, write_initrd
from .network import IN_SWITCH, LINKS, RAILS, Nic, ip_batch
from .sandbox import Sandbox

HERE = Path(__file__).parent


class Nodes(ABC):
    programs: tuple[str, ...] = ()
    rail_mtu: int
    shape: str
    slurm_lines: str

    def __init__(self, sandbox: Sandbox, names: list[str]) -> None:
        self.sandbox = sandbox
        self.folder = sandbox.folder
        self.names = names

    def mtu(self, link: str) -> int:
        return 1500 if link == "mgmt" else self.rail_mtu

    @abstractmethod
    def cgroup_conf(self) -> str:
        ...

    @abstractmethod
    def boot(self) -> None:
        """Returns without waiting for Slurm."""

    @abstractmethod
    def command(self, node: str, script: str) -> list[str]:
        """What to run on the login side so that the node runs `script` as root."""

    @abstractmethod
    def send_queue(self, link: str, cable: faults.Cable) -> list[str]:
        """The tc commands, for the node, that shape what it sends."""


class Guests(Nodes):
    programs = ("qemu-system-x86_64", "busybox", "modprobe", "rdma", "apt-get")
    rail_mtu = 4200
    shape = "CPUs=2 Sockets=2 CoresPerSocket=1 RealMemory=1500"
    slurm_lines = "ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup,task/affinity"

    # Besides what only matters on real hardware, this leaves out self-tests that take seconds under emulation.
    # With addresses randomised, QEMU would translate each program anew at every start.
    KERNEL_ARGUMENTS = ("console=ttyS0 quiet mitigations=off cryptomgr.notests init_on_alloc=0 apparmor=0 audit=0 "
                        "no_timer_check nowatchdog norandmaps")

    def cgroup_conf(self) -> str:
        return "CgroupPlugin=cgroup/v1\nConstrainCores=yes\n"

    def boot(self) -> None:
        kernel = kernel_folder()
        write_initrd(kernel, self.folder / "initrd")
        write_hot_files(self.folder / "hot-files.tar")
        shutil.copy(HERE / "guest-boot.sh", self.folder)
        taps = []
        for nic in (Nic(node, link) for node in self.names for link in LINKS):
            taps += [f"tuntap add {nic.port} mode tap",
                     f"link set {nic.port} mtu {self.mtu(nic.link)} master {nic.link} up"]
        machines = "\n".join(shlex.join(self._qemu(node, kernel)) for node in self.names)
        self.sandbox.shell(ip_batch(taps) + machines, IN_SWITCH)

    def _qemu(self, node: str, kernel: Path) -> list[str]:
        argv = ["qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off,smm=off", "-accel", "tcg,thread=multi",
                "-cpu", "max,la57=off,erms=off", "-smp", "2,sockets=2", "-m", "2048", "-nodefaults", "-daemonize",
                "-display", "none", "-serial", f"file:{self.folder}/shared/logs/{node}-console.log",
                "-kernel", f"{kernel}/vmlinux", "-initrd", f"{self.folder}/initrd",
                "-append", f"{self.KERNEL_ARGUMENTS} {clock_argument()} LAB={self.folder} NODE={node} KERNEL={kernel}",
                "-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
                "-virtfs", f"local,path={self.folder}/shared,mount_tag=shared,security_model=passthrough"]
        for numa, rail in enumerate(RAILS):
            argv += ["-object", f"memory-backend-ram,id=memory{numa},size=1024M",
                     "-numa", f"node,memdev=memory{numa},cpus={numa}",
                     "-device", f"pxb-pcie,id=host{numa},bus=pcie.0,bus_nr={64 * (numa + 1)},numa_node={numa}",
                     "-device", f"pcie-root-port,id={rail}-slot,bus=host{numa},chassis={numa + 1}"]
        for nic in (Nic(node, link) for link in LINKS):
            bus = "pcie.0" if nic.link == "mgmt" else f"{nic.link}-slot"
            argv += ["-netdev", f"tap,id={nic.link},ifname={nic.port},script=no,downscript=no",
                     "-device", f"virtio-net-pci,bus={bus},netdev={nic.link},mac={nic.mac},romfile="]
        return argv

    def command(self, node: str, script: str) -> list[str]:
        return ["ssh", "-p", str(CONTROL_PORT), "-o", "ControlMaster=auto", "-o", "ControlPersist=yes",
                "-o", f"ControlPath=/run/control-{node}", "-o", "ConnectTimeout=60", node, script]

    def send_queue(self, link: str, cable: faults.Cable) -> list[str]:
        return faults.netem(link, cable)


class Namespaces(Nodes):
    rail_mtu = 9000  # Fewer packets leave more of the CPU for large clusters.
    shape = "CPUs=4"
    slurm_lines = "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSlurmdParameters=config_overrides"

    def cgroup_conf(self) -> str:
        release = subprocess.check_output(["/usr/sbin/slurmd", "-V"], text=True).split()[-1]
        return f"CgroupPlugin={'cgroup/v1' if release < '24' else 'disabled'}\n"

    def boot(self) -> None:
        cables = []
        for node in self.names:
            cables.append(f"netns add {node}")
            for nic in (Nic(node, link) for link in LINKS):
                cables.append(f"link add {nic.port} mtu {self.mtu(nic.link)} master {nic.link} up type veth "
                              f"peer name {nic.link} address {nic.mac} netns {node}")
        self.sandbox.shell(ip_batch(cables), IN_SWITCH)
        shutil.copy(HERE / "node-boot.sh", self.folder)
        self.sandbox.shell(f"echo {' '.join(self.names)} | tr ' ' '\\n' | xargs -P 4 -I % nsenter --net=/run/netns/% "
                           f"unshare --mount --uts sh {self.folder}/node-boot.sh {self.folder} %", timeout_s=300)

    def command(self, node: str, script: str) -> list[str]:
        pid = (self.folder / "nodes" / node / "pid").read_text().strip()
        return ["nsenter", f"--target={pid}", "--mount", "--net", "--uts", "--root", "--wd", "sh", "-c", script]

    def send_queue(self, link: str, cable: faults.Cable) -> list[str]:
        if cable.send.delay_ms or cable.delay_to_ms:
            raise LabError("only guests can delay packets: this machine's kernel may have no netem")
        return faults.token_bucket(link, cable.send.mbit, self.mtu(link))


KINDS: dict[str, type[Guests] | type[Namespaces]] = {"guests": Guests, "namespaces": Namespaces}
