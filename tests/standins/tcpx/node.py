"""A node in a temporary folder, on which the built prolog and epilog run as slurmd would run them."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from .engine import Engine
from .hardware import Sysroot, a3_topology_text
from .metadata import MetadataServer

INSTALLER_IMAGE = "registry.invalid/tcpx/installer:v1"
DAEMON_IMAGE = "registry.invalid/tcpx/daemon:v2"


def toml_lines(settings: dict[str, object]) -> str:
    return "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items())


class Node:
    """Every socket, host and folder that the programs could reach is set to one of its own."""

    def __init__(self, build_dir: Path, a3: bool, cores: int = 2) -> None:
        self._build_dir = build_dir
        self.folder = Path(tempfile.mkdtemp(prefix="hooks."))  # short, for the sake of socket paths
        self.state = self.folder / "state"
        self.run_dir = self.folder / "run"
        self.run_dir.mkdir(0o755)
        self.config = self.folder / "rdma-probe.toml"
        self.topology = self.folder / "gpu_rxq.textproto"
        for file in (self.config, self.topology):
            file.touch(0o644)  # whatever the umask, for the prolog refuses what others can write
        self.topology.write_text(a3_topology_text())
        self.sysroot = Sysroot(self.folder / "root", cores)
        if a3:
            self.sysroot.add_a3_devices()
        self.engine = Engine(self.folder / "docker.sock")
        self.metadata = MetadataServer("a3-highgpu-8g" if a3 else "n2-standard-2")
        self.top: dict[str, object] = {"state_dir": self.state, "squeue": self.folder / "squeue"}
        self.tcpx: dict[str, object] = {
            "metadata_host": self.metadata.host, "docker_socket": self.folder / "docker.sock",
            "socket_root": self.run_dir, "library_dir": self.folder / "tcpxo/lib64", "gpu_nic_topology": self.topology,
            "installer_image": INSTALLER_IMAGE, "daemon_image": DAEMON_IMAGE, "modprobe": self.folder / "modprobe"}
        self.run_under: list[str] = []  # a command that starts the programs
        self.configure()
        self.slurm_has(None)

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.close()
        self.metadata.close()
        shutil.rmtree(self.folder)

    def configure(self, more_sections: str = "", **tcpx: object) -> None:
        self.tcpx |= tcpx
        self.config.write_text(f"{toml_lines(self.top)}[tcpx]\n{toml_lines(self.tcpx)}{more_sections}")

    def add_program(self, name: str, script: str) -> Path:
        """Each run adds its arguments to <name>.calls."""
        program = self.folder / name
        program.write_text(f'#!/bin/sh\necho "$*" >>{program}.calls\n{script}\n')
        program.chmod(0o755)
        return program

    def calls_of(self, name: str) -> list[str]:
        calls = self.folder / f"{name}.calls"
        return calls.read_text().splitlines() if calls.exists() else []

    def slurm_has(self, jobs: list[int] | None) -> None:
        """What squeue answers; None makes it fail."""
        self.add_program("squeue", "echo no controller >&2; exit 1" if jobs is None else
                         "".join(f"echo {job}\n" for job in jobs))

    def start(self, kind: str, job: int | str, *options: str, **variables: str) -> "subprocess.Popen[str]":
        environment = {"SLURM_JOB_ID": str(job), "SLURM_JOB_NUM_NODES": "2", "SLURMD_NODENAME": "n1",
                       "SLURM_SCRIPT_CONTEXT": f"{kind}_slurmd", "SLURM_CONF": str(self.folder / "slurm.conf")}
        program = self._build_dir / f"sbin/rdma-probe-{kind}"
        return subprocess.Popen([*self.run_under, program, "--sysroot", self.sysroot.root, *options],
                                env=environment | {"RDMA_PROBE_CONFIG": str(self.config)} | variables, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, umask=0o077)

    def _run(self, kind: str, job: int | str, status: int, *options: str, **variables: str) -> str:
        process = self.start(kind, job, *options, **variables)
        try:
            output = process.communicate(timeout=60)[0]
        finally:
            process.kill()
        assert process.returncode == status, f"the {kind} ended with {process.returncode}:\n{output}"
        return output

    def prolog(self, job: int | str, *options: str, status: int = 0, **variables: str) -> str:
        return self._run("prolog", job, status, *options, **variables)

    def epilog(self, job: int | str, *options: str, status: int = 0, **variables: str) -> str:
        return self._run("epilog", job, status, *options, **variables)

    def env_lines(self, job: int) -> list[str]:
        return (self.state / f"job-{job}/env").read_text().splitlines()

    def leftovers(self) -> list[str]:
        paths = [*self.run_dir.iterdir(), *self.state.glob("job-*"), *self.state.glob("tcpx.json")]
        return sorted([path.name for path in paths] + list(self.engine.containers))
