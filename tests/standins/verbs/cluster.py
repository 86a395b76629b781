"""Runs the probe between described nodes: through srun on the namespace lab, or without Slurm."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lab import USER, Lab
from standins import efa
from standins.cuda.gpus import DMABUF
from standins.efa.cluster import Probe

from .description import Node
from .tree import NodeTree

MANY_CORES = 64


class ModelCluster:
    """Change `nodes` to give them faults. Each run starts from a new tree, with its counters at zero."""

    def __init__(self, build_dir: Path, model: Callable[[int], Node], count: int) -> None:
        self.nodes = {f"n{number}": model(number) for number in range(1, count + 1)}
        self.trees: dict[str, NodeTree] = {}
        self._libraries = ["verbs_standin.so", "mlx5_standin.so"]
        self._gpu_environment: dict[str, str] = {}
        self._gpu_count: int | None = None
        self._build_dir = build_dir

    def give_gpus(self, traits: str = DMABUF, count: int | None = None, driver: bool = True) -> "ModelCluster":
        """Gives the step each node's first GPUs, or all of them. `traits` are those of the CUDA stand-in."""
        amd = self.nodes["n1"].gpus[0].amd
        visible = ",".join(map(str, range(count or len(self.nodes["n1"].gpus))))
        self._gpu_environment = {"ROCR_VISIBLE_DEVICES" if amd else "CUDA_VISIBLE_DEVICES": visible,
                                 "CUDA_STANDIN_TRAITS": traits}
        self._gpu_count = count
        if driver:
            self._libraries[:0] = ["libamdhip64.so.6"] if amd else ["libcuda.so.1", "libnvidia-ml.so.1"]
        return self

    def _step_gpus(self) -> dict[str, str]:
        addresses = ",".join(self.trees["n1"].gpu_addresses[:self._gpu_count])
        return self._gpu_environment | {"CUDA_STANDIN_GPUS": addresses} if self._gpu_environment else {}

    @contextmanager
    def _written(self, cores: int) -> Iterator[tuple[Path, dict[str, str]]]:
        # Any user may load the libraries from their copies, and /dev/shm may forbid that.
        with TemporaryDirectory(prefix="verbs.", dir="/dev/shm") as name, TemporaryDirectory() as code:
            folder = Path(name)
            self.trees = {node: NodeTree(folder / node, number, description)
                          for number, (node, description) in enumerate(self.nodes.items(), start=1)}
            (folder / "fabric").touch()
            for shared in (folder, folder / "fabric", Path(code)):
                shared.chmod(0o777)
            preload = [shutil.copy(self._build_dir / "standins" / library, code) for library in self._libraries]
            yield folder, {"STANDIN_FABRIC": name, "STANDIN_CORES": str(cores), "LD_PRELOAD": ":".join(preload),
                           "NCCL_CONF_FILE": "/sys/class/nccl.conf", **self._step_gpus()}
            refused = folder / "refused"
            assert not refused.exists(), f"the device refused: {sorted(set(refused.read_text().splitlines()))}"

    @staticmethod
    def _without_slurm(environment: dict[str, str]) -> dict[str, str]:
        preload = environment.pop("LD_PRELOAD")
        return environment | {"PATH": f"{Path(efa.__file__).parent}:/usr/bin:/bin", "RDMA_PROBE_CONFIG": os.devnull,
                              "NODE_PRELOAD": preload}

    def probe(self, *options: str, cores: int = MANY_CORES, env: Mapping[str, str] | None = None) -> Probe:
        with self._written(cores) as (folder, environment):
            argv = [str(self._build_dir / "bin/rdma-probe"), "run", *options, "--launcher=ssh",
                    "-w", ",".join(self.nodes), f"--output={folder}/report.json"]
            process = subprocess.run(argv, env=self._without_slurm(environment) | dict(env or {}),
                                     capture_output=True, text=True, timeout=180)
            return Probe.collect(process, folder / "report.json")

    def time_probe(self, program: Path, *options: str) -> dict[str, Any]:
        """The report of any release's program, on one core a node."""
        with self._written(1) as (folder, environment):
            subprocess.run([program, "run", *options, "--launcher=ssh", "-w", ",".join(self.nodes),
                            f"--output={folder}/report.json"], env=self._without_slurm(environment),
                           capture_output=True, timeout=180, check=True)
            report: dict[str, Any] = json.loads((folder / "report.json").read_text())
            return report

    def on(self, node: str, words: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        """Runs one of the programs on a node."""
        with self._written(1) as (_, environment):
            return subprocess.run(["ssh", "--", node, f"{self._build_dir}/bin/{' '.join(words)}"], text=True,
                                  timeout=60, env=self._without_slurm(environment), capture_output=True)

    @contextmanager
    def on_lab(self, lab: Lab, cores: int) -> Iterator[dict[str, str]]:
        """Gives the environment in which a job on the lab sees the described nodes."""
        with self._written(cores) as (folder, environment):
            lab.on_each({node: f"mount --bind {folder}/{node}/sys/class /sys/class\n"
                               f"mount --bind {folder}/{node}/sys/bus /sys/bus" for node in self.nodes})
            try:
                yield environment
            finally:
                lab.on_each(dict.fromkeys(self.nodes, "umount --lazy /sys/class /sys/bus"))

    def srun(self, lab: Lab, *options: str, exclusive: bool = True) -> Probe:
        """The lab confines no step, so the stand-in shows the agent the cores that Slurm would give it."""
        with self.on_lab(lab, MANY_CORES if exclusive else 1) as environment:
            argv = ["srun", "--rdma-probe", "-w", ",".join(self.nodes), "--rdma-output=model.json",
                    *(["--exclusive"] if exclusive else []), *options]
            process = lab.run(argv, user=USER, env=environment, timeout_s=180)
            return Probe.collect(process, lab.scratch / "model.json")
