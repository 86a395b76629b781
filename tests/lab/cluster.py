"""A whole lab: its life, its Slurm and the build under test."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from . import network
from .accounts import write_accounts
from .errors import LabError, LabUnavailable, wait_until
from .links import Links
from .nodes import KINDS
from .sandbox import SYSTEM_PATH, Sandbox
from .slurm import STOP_DAEMON, slurm_conf
from .state import State

PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "sshd", "ssh", "ip", "tc", "nft", "nsenter", "pgrep")
PLUGIN = "lib/slurm/spank_rdma_probe.so"
# From Slurm 24.05.
STEP_MANAGER = "\nSlurmctldParameters=enable_stepmgr\nPrologFlags=Contain\n"


def _require(kind: str, node_count: int) -> None:
    if not 1 <= node_count <= network.MAX_NODES:
        raise LabError(f"a lab has 1 to {network.MAX_NODES} nodes")
    if os.geteuid() != 0:
        raise LabUnavailable("a lab needs root")
    if missing := [name for name in PROGRAMS + KINDS[kind].programs if not shutil.which(name, path=SYSTEM_PATH)]:
        raise LabUnavailable(f"a lab needs {', '.join(missing)}: tests/run installs them")


def _empty(folder: Path) -> None:
    for entry in folder.iterdir():
        shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()


class Lab(Links):
    @classmethod
    def up(cls, kind: str, node_count: int) -> "Lab":
        """Boots "guests" or "namespaces". The lab ends with down(), or with this process."""
        _require(kind, node_count)
        lab = cls(Sandbox.create(), State(kind, node_count))
        umask = os.umask(0o022)
        try:
            lab._boot()
        except BaseException:
            lab.down()
            raise
        finally:
            os.umask(umask)
        return lab

    @classmethod
    def attach(cls, folder: Path | str) -> "Lab":
        return cls(Sandbox(Path(folder)), State.load(Path(folder)))

    def detach(self) -> None:
        self._sandbox.detach()

    def down(self) -> None:
        self._sandbox.close()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    @property
    def conf(self) -> Path:
        """What the login side and every node see as /etc/slurm."""
        return self.folder / "shared/slurm"

    def _write_files(self) -> None:
        for folder in (self.conf, self.scratch, self.logs, self.folder / "shared/plugstack", self.folder / "munge"):
            folder.mkdir(parents=True)
        self.scratch.chmod(0o777)
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        for number, node in enumerate(self.nodes, start=1):
            own = self.folder / "nodes" / node
            own.mkdir(parents=True)
            (own / "machine-id").write_text(f"{number:032x}\n")
            (own / "network.sh").write_text(network.node_boot_script(node, self._backend.rail_mtu))
        self._write_conf("", {}, ipv6=False)
        self.set_plugstack("")
        self._save()

    def _boot(self) -> None:
        self._write_files()
        self._sandbox.shell(f"""
            mount -t tmpfs -o mode=755 run /run
            mount -t sysfs sysfs /sys
            mount --bind {self.conf} /etc/slurm
            {write_accounts(self.folder, self.nodes)}
            echo login >/proc/sys/kernel/hostname
            ln -s {self.folder}/munge /run/munge
            ln -s {self.folder}/shared/plugstack/login.conf /run/plugstack.conf
            munged --force --key-file {self.folder}/munge.key --log-file /run/munged.log --seed-file /run/munge/seed
            """ + network.switch_script())
        self.restart_controller()
        self._backend.boot()
        self._wait_for_nodes()

    def _log_tails(self, *prefixes: str) -> str:
        return "".join(f"--- {log.name}\n{log.read_text(errors='replace')[-2000:]}"
                       for log in sorted(self.logs.iterdir()) if log.name.startswith(prefixes))

    def restart_controller(self) -> None:
        """slurmctld forks before it can fail, so only an answer shows that it runs."""
        def starts() -> bool:
            self._sandbox.shell(STOP_DAEMON.format("slurmctld") + "rm -rf /run/slurmctld\nslurmctld -c")
            try:
                wait_until(lambda: " is UP" in self.run(["scontrol", "ping"]).stdout, 15,
                           lambda: self._log_tails("slurmctld"))
            except LabError as silence:
                warnings.warn(f"slurmctld does not answer: {silence}")
                return False
            return True

        # Longer than the minute for which a closed socket can hold a port.
        wait_until(starts, 90, lambda: f"slurmctld has not started:\n{self._log_tails('slurmctld')}")

    def node_states(self) -> dict[str, str]:
        listing = self.run(["sinfo", "--noheader", "--Node", "--format=%N %T %E"], check=True).stdout
        rows = (row.split(" ", 1) for row in listing.splitlines())
        return {node: state.removesuffix(" none") for node, state in rows}

    def _wait_for_nodes(self) -> None:
        def complaint() -> str:
            return f"not every node has registered: {self.node_states()}\n{self._log_tails('n1.', 'n1-', 'slurmctld')}"

        wait_until(lambda: not any("unknown" in state for state in self.node_states().values()), 240, complaint)

    def assert_no_node_drained(self) -> None:
        unwell = {node: state for node, state in self.node_states().items()
                  if state.startswith(("drain", "down", "fail", "inval"))}
        assert not unwell, f"Slurm took nodes out of service: {unwell}"

    def install(self, build_dir: Path | str) -> Path:
        """Copies the programs and the plugin to a new prefix, since guests cache files, and lists the plugin."""
        prefix = Path(tempfile.mkdtemp(prefix="install.", dir=self.folder))
        prefix.chmod(0o755)
        for pattern in ("bin/*", "sbin/*", PLUGIN):
            for file in Path(build_dir).glob(pattern):
                copy = prefix / file.relative_to(build_dir)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
        self._state.prefix = prefix
        self._save()
        self.set_plugstack(self.default_plugstack)
        return prefix

    @property
    def prefix(self) -> Path:
        if not self._state.prefix:
            raise LabError("no build is installed in the lab")
        return self._state.prefix

    @property
    def plugin(self) -> Path:
        return self.prefix / PLUGIN

    @property
    def default_plugstack(self) -> str:
        return f"optional {self.plugin}\n" if self._state.prefix and self.plugin.exists() else ""

    def set_plugstack(self, text: str, node: str | None = None) -> None:
        """For one node, for "login", or everywhere. It holds from the next step on."""
        for host in [node] if node else ["login", *self.nodes]:
            (self.folder / "shared/plugstack" / f"{host}.conf").write_text(text)

    def set_config(self, toml: str) -> None:
        (self.conf / "rdma-probe.toml").write_text(toml)

    def _write_conf(self, slurm: str, files: Mapping[str, str], ipv6: bool) -> None:
        backend = self._backend
        own_lines = backend.slurm_lines + (STEP_MANAGER if os.environ.get("RDMA_PROBE_LAB_STEPMGR") else "")
        ours = {"slurm.conf": slurm_conf(self.folder, len(self.nodes), backend.shape, own_lines, slurm, ipv6),
                "cgroup.conf": backend.cgroup_conf()}
        for name, text in (ours | dict(files)).items():
            (self.conf / name).write_text(text)

    def configure(self, slurm: str = "", files: Mapping[str, str] | None = None, ipv6: bool = False) -> None:
        """Restarts Slurm with these slurm.conf lines, each replacing the lab's line with the same key, and with
        `files` beside it. With `ipv6`, Slurm uses IPv6 only."""
        self._state.configured = bool(slurm or files or ipv6)
        self._save()
        self._write_conf(slurm, files or {}, ipv6)
        self.restart_controller()
        self.on_each({node: STOP_DAEMON.format("slurmd") + "rm -f /run/slurmd/cred_state*\nslurmd -c"
                      for node in self.nodes})
        self._wait_for_nodes()

    def _queue(self) -> str:
        """Empty only if no job is left. squeue can fail to read the answer, which says nothing about the queue."""
        listing = self.run(["squeue", "--noheader", "--all", "--format=%i %T %r %N"])
        return listing.stdout if listing.returncode == 0 else f"squeue failed: {listing.stderr}"

    def wait_for_empty_queue(self, timeout_s: float = 90, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Returns when every job has ended and every node is free. `meanwhile` is called while that is not so."""
        def is_empty() -> bool:
            if left := self._queue():
                meanwhile()
            return not left

        wait_until(is_empty, timeout_s, lambda: f"jobs have not ended:\n{self._queue()}")

    def end_jobs(self) -> None:
        self.wait_for_empty_queue(meanwhile=lambda: self.run(["scancel", "--partition=lab"]))

    def reset(self) -> None:
        """Puts everything back as it was after install(), then asserts that no node had been drained."""
        self._sandbox.end_started()
        self.set_firewall("")
        self.restore()
        self.set_fabric("rails")
        self.set_plugstack(self.default_plugstack)
        restart = self._state.configured
        try:
            self.end_jobs()
            self.assert_no_node_drained()
        except (AssertionError, LabError):
            restart = True
            raise
        finally:
            _empty(self.scratch)
            for file in self.conf.iterdir():
                if file.name not in ("slurm.conf", "cgroup.conf"):
                    file.unlink()
            if restart:
                self.configure()
