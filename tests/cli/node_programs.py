"""Runs the programs that describe a node, without a name look-up and without the machine's own configuration."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

Result = subprocess.CompletedProcess[str]


class NodePrograms:
    def __init__(self, build_dir: Path, scratch: Path) -> None:
        self.bin = build_dir / "bin"
        config = scratch / "rdma-probe.toml"
        config.write_text(f'state_dir = "{scratch}/state"\n')
        self.env = os.environ | {"RDMA_PROBE_CONFIG": str(config), "SLURMD_NODENAME": "gpu07"}

    def run(self, program: str, *words: object, status: int | None = 0, text: str = "") -> Result:
        result = subprocess.run([self.bin / program, *map(str, words)], input=text, capture_output=True, text=True,
                                env=self.env, timeout=60)
        assert status in (None, result.returncode), f"{result.returncode}: {result.stdout}{result.stderr}"
        return result

    def nodeconf(self, *words: object, status: int | None = 0) -> Result:
        return self.run("slurm-nodeconf", "--hostname", "n1", "--no-address", *words, status=status)

    def lines(self, *words: object) -> list[dict[str, str]]:
        return [settings(line) for line in self.nodeconf(*words).stdout.splitlines()]

    def probe(self, *words: object, status: int = 0) -> Result:
        return self.run("rdma-probe", *words, status=status)

    def json(self, *words: object, status: int = 0) -> Any:
        return json.loads(self.probe(*words, "--json", status=status).stdout)


def settings(line: str) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in line.split())}
