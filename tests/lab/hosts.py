"""Running commands on a lab's login side and on its nodes."""

import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .accounts import UIDS, home
from .errors import checked
from .nodes import KINDS
from .sandbox import SYSTEM_PATH, Argv, Sandbox, finish
from .state import State


class Hosts:
    def __init__(self, sandbox: Sandbox, state: State) -> None:
        self._sandbox = sandbox
        self._state = state
        self.kind = state.kind
        self.nodes = [f"n{number}" for number in range(1, state.node_count + 1)]
        self.folder = sandbox.folder
        self.scratch = self.folder / "shared/scratch"
        self.logs = self.folder / "shared/logs"
        self._backend = KINDS[state.kind](sandbox, self.nodes)

    def _save(self) -> None:
        self._state.save(self.folder)

    def _path(self) -> str:
        prefix = self._state.prefix
        return f"{prefix}/bin:{prefix}/sbin:{SYSTEM_PATH}" if prefix else SYSTEM_PATH

    def start(self, argv: Argv | str, user: str = "root", env: Mapping[str, str] | None = None,
              cwd: Path | str | None = None, **options: Any) -> "subprocess.Popen[str]":
        """Starts a program, or a shell script, on the login side. Other options go to Popen."""
        own = {"PATH": self._path(), "HOME": str(home(self.folder, user)), "USER": user, "LOGNAME": user,
               "SHELL": "/bin/sh"}
        return self._sandbox.start(["sh", "-c", argv] if isinstance(argv, str) else argv, UIDS[user],
                                   own | dict(env or {}), cwd or self.scratch, **options)

    def run(self, argv: Argv | str, user: str = "root", env: Mapping[str, str] | None = None, timeout_s: float = 120,
            input: str | None = None, cwd: Path | str | None = None,
            check: bool = False) -> "subprocess.CompletedProcess[str]":
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        result = finish(self.start(argv, user, env, cwd, stdin=stdin), timeout_s, input)
        return checked(result) if check else result

    def start_on(self, node: str, command: Argv | str, **options: Any) -> "subprocess.Popen[str]":
        """Starts a program, or a shell script, as root on a node. In a guest, signals do not reach it."""
        script = command if isinstance(command, str) else "exec " + shlex.join(map(str, command))
        process = self._sandbox.start(self._backend.command(node, f"export PATH={self._path()}\n{script}"), **options)
        process.args = f"on {node}: {script}"
        return process

    def on(self, node: str, command: Argv | str, timeout_s: float = 120, input: str | None = None,
           check: bool = True) -> "subprocess.CompletedProcess[str]":
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        result = finish(self.start_on(node, command, stdin=stdin), timeout_s, input)
        return checked(result) if check else result

    def on_each(self, scripts: Mapping[str, str], timeout_s: float = 120) -> dict[str, str]:
        """Runs each node's script at the same time, and gives their outputs. Every command must succeed."""
        started = {node: self.start_on(node, f"set -e\n{script}") for node, script in scripts.items()}
        return {node: checked(finish(process, timeout_s)).stdout for node, process in started.items()}
