"""slurm_trial.py FOLDER... runs on a lab's node. It starts a slurmctld and a slurmd of their own for the slurm.conf in
each folder, and prints as JSON what became of the node and what `slurm-nodeconf --check` said."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

# The daemons wait up to a minute for a missing file before they exit. Nothing will make it.
WAITS_FOR_A_FILE = ("Waiting for gres.conf file", "retrying in 1sec up to 60sec")


class Trial:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        self.deadline = time.monotonic() + 90
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}

    @contextmanager
    def running(self, daemon: str) -> Iterator[None]:
        with open(self.folder / f"{daemon}.log", "wb") as log:
            process = subprocess.Popen([daemon, "-D", "-c"], env=self.env, stdout=log, stderr=log)
        self.daemons[daemon] = process
        try:
            yield
        finally:
            process.kill()
            process.wait()

    def log(self, daemon: str) -> str:
        return (self.folder / f"{daemon}.log").read_text(errors="replace")

    def failure(self) -> str | None:
        """Called in each turn of a wait."""
        time.sleep(0.05)
        if time.monotonic() > self.deadline:
            raise TimeoutError(f"{self.folder}:\n" + "".join(map(self.log, self.daemons)))
        for daemon, process in self.daemons.items():
            if process.poll() is not None or any(words in self.log(daemon) for words in WAITS_FOR_A_FILE):
                return f"{daemon} does not start: {self.log(daemon)[-500:]}"
        return None

    def registered_state(self) -> str | None:
        try:
            shown = subprocess.run(["scontrol", "show", "node", "n1"], env=self.env, capture_output=True, text=True,
                                   timeout=10).stdout
        except subprocess.TimeoutExpired:
            return None
        if not re.search(r"SlurmdStartTime=\d|INVALID_REG", shown):
            return None
        return " ".join(re.findall(r"\bState=\S+|Reason=.*", shown))

    def outcome(self) -> str:
        with self.running("slurmctld"):
            while "Running as primary controller" not in self.log("slurmctld"):
                if failure := self.failure():
                    return failure
            with self.running("slurmd"):
                while not (failure := self.failure()):
                    if "slurmd started on" in self.log("slurmd") and (state := self.registered_state()):
                        return state
                return failure


def try_pair(folder: Path) -> dict[str, object]:
    check = subprocess.run(["slurm-nodeconf", "--check", folder / "slurm.conf"], capture_output=True, text=True,
                           timeout=60)
    return {"folder": str(folder), "slurm": Trial(folder).outcome(), "status": check.returncode,
            "said": check.stdout + check.stderr}


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        print(json.dumps(list(pool.map(try_pair, map(Path, sys.argv[1:])))))
