"""Two nodes with two NICs each and a made-up GPU beside every NIC, over either fabric.

The traits of the stand-in driver:
  gpu-dmabuf    the driver can export a dmabuf          nic-dmabuf    the NIC can import one
  export-fails  it says so, but then cannot             peer-memory   the peer-memory module is loaded
  no-gpudirect  the GPU has no GPUDirect RDMA           misrouted     it registers, but the NIC reaches other memory
  slow          completions of GPU traffic come late    full          no GPU memory is free
  not-ready     the driver does not start               hangs         its start never ends
  opens-once    opening a GPU again ends the process    nvml-hangs    NVML's start never ends
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from lab import USER, Lab
from standins.efa.cluster import EfaCluster, Probe
from standins.efa.machine import Sysfs, root_port

DMABUF = "gpu-dmabuf,nic-dmabuf"
GPUS = ("0000:ca:00.0", "0000:db:00.0")
DRIVER, OLD_DRIVER = "libcuda.so.1", "old/libcuda.so.1"


class GpuNodes:
    nics: tuple[str, str]  # beside GPUS, in the same order

    def probe(self, *options: str, mode: str = "pair", traits: str = DMABUF, step_gpus: Sequence[str] = GPUS[::-1],
              driver: str | None = DRIVER, env: dict[str, str] | None = None) -> Probe:
        """By default CUDA's order of the GPUs is not PCI's. CUDA spells addresses in capitals."""
        environment = {"CUDA_STANDIN_TRAITS": traits, "CUDA_STANDIN_GPUS": ",".join(step_gpus).upper()}
        return self._run(mode, options, environment | (env or {}), [driver] if driver else [])

    def _run(self, mode: str, options: Sequence[str], environment: dict[str, str], drivers: list[str]) -> Probe:
        raise NotImplementedError


class GpusOnEfa(GpuNodes):
    nics = ("rdmap0s0", "rdmap1s0")

    def __init__(self, cluster: EfaCluster) -> None:
        self._cluster = cluster.add_nodes(2, nics=2)
        for sysfs in cluster.nodes.values():
            for slot, address in enumerate(GPUS):
                sysfs.add_gpu(address, root_port(slot))

    def _run(self, mode: str, options: Sequence[str], environment: dict[str, str], drivers: list[str]) -> Probe:
        preload = [self._cluster.library.parent / driver for driver in drivers]
        return self._cluster.probe(mode, *options, env=environment, preload=preload)


class GpusOnSoftRoce(GpuNodes):
    nics = ("rxe1", "rxe2")

    def __init__(self, lab: Lab, build_dir: Path) -> None:
        self._lab = lab
        self._folder = lab.prefix / "standins"
        if not self._folder.exists():
            shutil.copytree(build_dir / "standins", self._folder)
            self._make_up_gpus()
        lab.on_each(dict.fromkeys(lab.nodes, f"mount --bind {self._folder}/sys/bus/pci /sys/bus/pci"))

    def _make_up_gpus(self) -> None:
        sysfs = Sysfs(self._folder, 0)
        places = self._lab.on("n1", "realpath /sys/class/net/rail1 /sys/class/net/rail2").stdout.split()
        for numa_node, (address, place) in enumerate(zip(GPUS, places)):
            host_bridge, port = Path(place).relative_to("/sys/devices").parts[:2]
            sysfs.add_gpu(address, f"{host_bridge[-2:]}/{port.removeprefix('0000:')}", numa_node)

    def close(self) -> None:
        self._lab.on_each(dict.fromkeys(self._lab.nodes, "umount /sys/bus/pci"))

    def _run(self, mode: str, options: Sequence[str], environment: dict[str, str], drivers: list[str]) -> Probe:
        preload = {"LD_PRELOAD": str(self._folder / driver) for driver in drivers}
        argv = ["srun", f"--rdma-probe={mode}", "-w", "n1,n2", "--exclusive", "--rdma-output=gpu.json",
                f"--rdma-args={' '.join(options)}"]
        process = self._lab.run(argv, user=USER, env=environment | preload)
        return Probe.collect(process, self._lab.scratch / "gpu.json")
