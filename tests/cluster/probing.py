"""Running the probe on a lab, and reading what it reported."""

import contextlib
import json
import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import USER, Lab
from lab.errors import wait_until
from replay import check_replay
from report_schema import check_report

Json = dict[str, Any]
# Enough to get a figure, for tests that are about something else.
BRIEF = ["--rdma-duration=30ms"]
# Below the ports that the kernel hands out, or a firewall on them would now and then block srun's own.
BLOCKED_PORTS = "20000-20099"


@dataclass
class Probe:
    process: "subprocess.CompletedProcess[str]"
    report: Json

    @property
    def status(self) -> int:
        return self.process.returncode

    @property
    def text(self) -> str:
        """Everything printed, with the report's line breaks undone."""
        return " ".join((self.process.stdout + " " + self.process.stderr).split())

    def expect(self, status: int) -> "Probe":
        assert self.status == status, self.process.stdout + self.process.stderr
        return self

    def results(self, test: str | None = None, status: str = "ok") -> list[Json]:
        """Without what the probe adds of its own accord."""
        return [result for result in self.report["results"] if not result.get("retest")
                and result["purpose"] not in ("reverse", "baseline")
                and result["status"] == status and test in (None, result["test"])]

    def links(self, test: str | None = None) -> set[tuple[str, str]]:
        return {(port(result["server"]), port(result["client"])) for result in self.results(test)}

    def warned(self, code: str) -> list[str]:
        return [warning.get("node", "") for warning in self.report["warnings"] if warning["code"] == code]


def port(end: Json) -> str:
    return f"{end['node']}/{end['device']}"


def report_path(lab: Lab) -> Path:
    return lab.scratch / f"{uuid.uuid4().hex}.json"


def with_report(process: "subprocess.CompletedProcess[str]", path: Path) -> Probe:
    assert path.exists(), f"no report, status {process.returncode}:\n{process.stdout}{process.stderr}"
    report = json.loads(path.read_text())
    check_report(report)
    check_replay(report)
    return Probe(process, report)


def probe(lab: Lab, *options: str, mode: str = "", env: Mapping[str, str] | None = None, user: str = USER,
          input: str | None = None) -> Probe:
    """`srun --rdma-probe OPTIONS...`, as an ordinary user."""
    path = report_path(lab)
    argv = ["srun", f"--rdma-probe={mode}" if mode else "--rdma-probe", f"--rdma-output={path}", *options]
    return with_report(lab.run(argv, user=user, env=env, input=input), path)


def run_without_plugin(lab: Lab, *options: str, user: str = USER) -> Probe:
    path = report_path(lab)
    return with_report(lab.run(["rdma-probe", "run", f"--output={path}", *options], user=user), path)


@contextlib.contextmanager
def changed(lab: Lab, nodes: str | list[str], change: str, undo: str) -> Iterator[None]:
    names = [nodes] if isinstance(nodes, str) else nodes
    lab.on_each(dict.fromkeys(names, change))
    try:
        yield
    finally:
        lab.on_each(dict.fromkeys(names, undo))


def stand_in(lab: Lab, build_dir: Path, name: str) -> Path:
    """A copy that the ordinary user can load on every node."""
    return Path(shutil.copy(build_dir / "standins" / f"{name}.so", lab.scratch))


def agents_on(lab: Lab, node: str) -> list[int]:
    """Namespace nodes share a process table, so a node's own are those in its network namespace."""
    found = lab.on(node, "pgrep --ns $$ --nslist net -f '^[^ ]*rdma-probe agent'", check=False).stdout
    return [int(pid) for pid in found.split()]


def agent_variables(lab: Lab, node: str) -> dict[str, str]:
    """The environment of the node's first agent, once there is one."""
    eventually(lambda: agents_on(lab, node), "an agent")
    entries = lab.run(["cat", f"/proc/{agents_on(lab, node)[0]}/environ"], user=USER, check=True).stdout.split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def eventually(condition: Callable[[], object], what: str) -> None:
    wait_until(lambda: bool(condition()), 60, lambda: f"never happened: {what}")
