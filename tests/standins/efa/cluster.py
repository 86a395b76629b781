"""Runs the probe between made-up nodes on this machine."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from replay import check_replay
from standins import ANY_SPEED
from report_schema import check_report

from .machine import Efa, Sysfs


@dataclass
class Probe:
    """What a run left behind."""

    status: int
    text: str
    report: dict[str, Any]

    @classmethod
    def collect(cls, process: "subprocess.CompletedProcess[str]", report_file: Path) -> "Probe":
        report = {}
        if report_file.exists():
            report = json.loads(report_file.read_text())
            report_file.unlink()
            check_report(report)
            check_replay(report)
        return cls(process.returncode, process.stdout + process.stderr, report)

    def results(self, purpose: str = "measure") -> list[dict[str, Any]]:
        return [result for result in self.report["results"] if result.get("purpose", "measure") == purpose]

    def healthy_results(self) -> list[dict[str, Any]]:
        assert self.status == 0, self.text
        errors = [result["error"] for result in self.report["results"] if result["status"] != "ok"]
        assert not errors, f"{len(errors)} failed, the first with: {errors[0]}"
        assert self.results()
        return self.results()


class EfaCluster:
    def __init__(self, folder: Path, build_dir: Path) -> None:
        self.folder = folder
        self.library = build_dir / "standins/libefa.so.1"
        self.nodes: dict[str, Sysfs] = {}
        self._program = build_dir / "bin/rdma-probe"

    def add_node(self, *efas: Efa) -> Sysfs:
        number = len(self.nodes) + 1
        sysfs = self.nodes[f"n{number}"] = Sysfs(self.folder / f"n{number}", number)
        for slot, efa in enumerate(efas):
            sysfs.add_efa(slot, efa)
        return sysfs

    def add_nodes(self, count: int, efa: Efa = Efa(), nics: int = 1) -> "EfaCluster":
        for _ in range(count):
            self.add_node(*[efa] * nics)
        return self

    def assert_nothing_refused(self) -> None:
        log = self.folder / "refused"
        assert not log.exists(), f"the device refused: {sorted(set(log.read_text().splitlines()))}"

    def probe(self, *options: str, env: Mapping[str, str] | None = None, preload: Sequence[Path] = ()) -> Probe:
        environment = {"PATH": f"{Path(__file__).parent}:/usr/bin:/bin",
                       "RDMA_PROBE_CONFIG": str(ANY_SPEED),
                       "RDMA_PROBE_TIMEOUT": "30s",  # unlike a real device, this one waits its turn for a CPU
                       "STANDIN_FABRIC": str(self.folder),
                       "NODE_PRELOAD": ":".join(map(str, [*preload, self.library])), **(env or {})}
        report = self.folder / "report.json"
        argv = [str(self._program), "run", *options, "--launcher=ssh", "-w", ",".join(self.nodes), f"--output={report}"]
        process = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=120)
        self.assert_nothing_refused()
        return Probe.collect(process, report)


@pytest.fixture
def cluster(build_dir: Path) -> Iterator[EfaCluster]:
    if os.geteuid() != 0:
        pytest.skip("mounting a made-up sysfs needs root")
    # Short, since it holds Unix sockets, and in memory, since counters are written there.
    with tempfile.TemporaryDirectory(prefix="efa.", dir="/dev/shm") as folder:
        yield EfaCluster(Path(folder), build_dir)
