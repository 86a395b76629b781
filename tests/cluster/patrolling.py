"""Running the patrol on a lab, and seeing what it did to Slurm."""

import json
import re
import shutil
from collections.abc import Mapping
from typing import Any

from lab import Lab
from lab.build import CHECKOUT

OPTIONS = ["--dev=^mgmt", "--duration=50ms", "--timeout=300ms"]
OURS = "rail2 unreachable (rdma-probe patrol)"
# A prolog that fails for a job that Slurm does not know. Both note which job had which node.
HOOK = """#!/bin/sh
PATH=/usr/bin
name=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/.*JobName=//p')
[ -n "$name" ] || exit 1
echo "$SLURMD_NODENAME $SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID $name" >>{log}
"""


class Site:
    """A lab with a patrol. Its state is not in the scratch folder, which anyone may write in."""

    def __init__(self, lab: Lab, slurm_lines: str) -> None:
        self.lab = lab
        self.state = lab.folder / "patrol-state"
        self._slurm_lines = slurm_lines
        self._partition_changed = False
        if slurm_lines:
            self.configure()
        lab.shape_all(40)

    def configure(self, slurm: str = "", files: Mapping[str, str] | None = None) -> None:
        self.lab.configure(self._slurm_lines + slurm, files)

    def hook_lines(self) -> str:
        hook = self.lab.scratch / "hook"
        hook.write_text(HOOK.format(log=self.lab.scratch / "hook.log"))
        hook.chmod(0o755)
        return f"Prolog={hook}\nEpilog={hook}\n"

    def hook_log(self, node: str) -> list[list[str]]:
        """The context, the job's id and its name."""
        rows = (line.split() for line in (self.lab.scratch / "hook.log").read_text().splitlines())
        return [row[1:] for row in rows if row[0] == node]

    def command(self, *options: str) -> list[str]:
        return ["rdma-probe", "patrol", *OPTIONS, f"--state-dir={self.state}", *options]

    def patrol(self, *options: str, status: int, user: str = "root", env: Mapping[str, str] | None = None) -> str:
        done = self.lab.run(self.command(*options), user=user, env=env, timeout_s=240)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def report(self, name: str) -> Any:
        return json.loads((self.lab.scratch / name).read_text())

    def metric(self, name: str) -> dict[str, float]:
        """By node, from the patrol's own file."""
        rows = re.findall(rf'^rdma_probe_{name}{{node="(\w+)".*}} (.*)', (self.state / "fabric.prom").read_text(), re.M)
        return {node: float(value) for node, value in rows}

    def nodes_with(self, metric: str) -> list[str]:
        return [node for node, value in self.metric(metric).items() if value]

    def shipped_units(self, options: str = "") -> dict[str, str]:
        """As they are installed, with these PATROL_OPTIONS. The services write to `log` in the scratch folder."""
        self.lab.set_config('[probe]\ndev = "^mgmt"\nduration = "50ms"\ntimeout = "300ms"\n')
        units = {file.name.removesuffix(".in"): file.read_text().replace("@bindir@", f"{self.lab.prefix}/bin")
                 for file in (CHECKOUT / "etc/systemd").iterdir()}
        ours = f'[Service]\nStandardOutput=append:{self.lab.scratch}/log\nEnvironment="PATROL_OPTIONS={options}"\n'
        return units | {f"{name}.d/lab.conf": ours for name in units if name.endswith(".service")}

    def before(self, programs: str, script: str) -> dict[str, str]:
        """The environment in which `script` runs before each of these commands of Slurm."""
        folder = self.lab.scratch / "shims"
        folder.mkdir(exist_ok=True)
        for program in programs.split():
            (folder / program).write_text(f'#!/bin/sh\nPATH=/usr/bin\n{script}\nexec {program} "$@"\n')
            (folder / program).chmod(0o755)
        return {"PATH": f"{folder}:{self.lab.prefix}/bin:/usr/bin"}

    def slurm(self, *argv: str) -> str:
        return self.lab.run(argv, check=True).stdout

    def drain(self, node: str, reason: str = OURS) -> None:
        self.slurm("scontrol", "update", f"NodeName={node}", "State=DRAIN", f'Reason="{reason}"')

    def set_partition(self, *settings: str) -> None:
        self._partition_changed = True
        self.slurm("scontrol", "update", "PartitionName=lab", *settings)

    def drains(self) -> dict[str, str]:
        listing = self.slurm("sinfo", "--noheader", "--Node", "--states=drain", "--format=%N|%E")
        return dict(line.split("|", 1) for line in listing.splitlines())

    def jobs(self) -> list[str]:
        return self.slurm("squeue", "--noheader", "--format=%j").split()

    def reservations(self) -> list[str]:
        words = self.slurm("scontrol", "show", "reservations").split()
        return [word for word in words if word.startswith("ReservationName=")]

    def assert_tidy(self, drains: Mapping[str, str]) -> None:
        assert (self.drains(), self.jobs(), self.reservations()) == (drains, [], [])

    def put_back(self) -> None:
        self.lab.end_jobs()
        shutil.rmtree(self.state, ignore_errors=True)
        if self._partition_changed or self.reservations() or set(self.lab.node_states().values()) != {"idle"}:
            self.lab.configure()
