"""Debian's kernel for the guests, and the initial RAM disk that mounts this machine's files as their root."""

import lzma
import re
import shutil
import subprocess
from pathlib import Path

from .errors import LabUnavailable
from .packages import cached, extract_packages

BOOT_MODULES = ["virtio_pci", "virtio_net", "9pnet_virtio", "9p", "overlay", "crc32_generic", "rdma_rxe", "rdma_ucm",
                "sch_netem"]
XZ_MAGIC = b"\xfd7zXZ\0"


def _current_package() -> str:
    listing = subprocess.run(["apt-cache", "depends", "linux-image-amd64"], capture_output=True, text=True).stdout
    for word in listing.split():
        if word.startswith("linux-image-") and word != "linux-image-amd64":
            return word
    raise LabUnavailable("apt does not know linux-image-amd64: run apt-get update")


def _release(folder: Path) -> str:
    return next((folder / "lib/modules").iterdir()).name


def _unpack(folder: Path) -> None:
    extract_packages([_current_package()], folder)
    subprocess.run(["depmod", "-b", folder, _release(folder)], check=True)
    # An emulated CPU would spend seconds on decompressing the kernel, and QEMU can start the bare ELF file.
    image = next(folder.glob("boot/vmlinuz-*")).read_bytes()
    (folder / "vmlinux").write_bytes(lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC):]))


def kernel_folder() -> Path:
    """Holds vmlinux and lib/modules."""
    return cached("kernel", _unpack)


def clock_argument() -> str:
    """A guest's cycle counter is the host's. Left to measure its rate on a busy host, a guest can be far out."""
    bogomips = re.search(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    if not bogomips:
        return "clocksource=hpet"
    return f"tsc=reliable tsc_early_khz={round(float(bogomips[1]) * 500)}"


def write_initrd(kernel: Path, initrd: Path) -> None:
    tree = initrd.with_suffix(".tree")
    (tree / "modules").mkdir(parents=True)
    shutil.copy("/bin/busybox", tree)
    shutil.copy(Path(__file__).with_name("initrd-init.sh"), tree / "init")
    plan = subprocess.run(["modprobe", "-d", kernel, "-S", _release(kernel), "--show-depends", "-a", *BOOT_MODULES],
                          check=True, capture_output=True, text=True).stdout
    modules = dict.fromkeys(line.split()[1] for line in plan.splitlines() if line.startswith("insmod"))
    for position, module in enumerate(modules):
        shutil.copy(module, tree / "modules" / f"{position:02}-{Path(module).name}")
    with initrd.open("wb") as archive:
        subprocess.run("find . | /bin/busybox cpio -o -H newc", shell=True, check=True, cwd=tree, stdout=archive,
                       stderr=subprocess.DEVNULL)
    shutil.rmtree(tree)
