"""Running the probe and the programs that it is measured against."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from lab import Lab
from lab.build import CHECKOUT
from lab.packages import cached, unpack_packages
from lab.sandbox import finish

GBIT_PER_MIB = 8 * 2**20 / 1e9
RELEASE = "c503897"  # 1.1.0


def release_build() -> Path:
    """The rdma-probe and the plugin of RELEASE, laid out as in a build folder, so `lab.install` takes it.

    The first call builds them from the checkout's history, which takes minutes.
    """
    def build(folder: Path) -> None:
        print(f"building {RELEASE}", flush=True)
        json_headers = unpack_packages(["nlohmann-json3-dev"]) / "usr/include"
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE])
            subprocess.run(["tar", "-xC", source], input=archive, check=True)
            made = Path(source, "build")
            subprocess.run(["cmake", "-S", source, "-B", made, "-GNinja", "--log-level=WARNING",
                            "-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
                            f"-DJSON_INCLUDE_DIR={json_headers}"], check=True)
            subprocess.run(["ninja", "-C", made, f"-j{len(os.sched_getaffinity(0))}", "rdma-probe", "spank_rdma_probe",
                            "agent_swarm"], check=True)
            for part in ("bin", "lib/slurm", "standins"):
                shutil.copytree(made / part, folder / part)

    return cached(f"release-{RELEASE}", build)


def probe(lab: Lab, *options: str, status: int = 0) -> dict[str, Any]:
    path = lab.scratch / "bench.json"
    done = lab.run(["srun", *options, "-w", "n1,n2", f"--rdma-output={path}"])
    assert done.returncode == status, done.stdout + done.stderr
    report: dict[str, Any] = json.loads(path.read_text())
    return report


def figure(result: dict[str, Any]) -> float:
    """Gb/s, or the median in microseconds."""
    return float(result["latency_us"]["median"] if "latency_us" in result else result["bandwidth_gbps"])


def measured(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [result for result in report["results"] if result["purpose"] == "measure" and result["status"] == "ok"]


def perftest_row(output: str) -> list[float]:
    rows = re.findall(r"^ *\d+ +\d+ +[\d. \t]+$", output, re.MULTILINE)
    return [float(column) for column in rows[-1].split()] if rows else []


def perftest(lab: Lab, test: str, options: str, server: str = "rxe1", client: str = "rxe1") -> float:
    """The figure of one run from n2 to n1, with each end on its NIC's NUMA node, as the probe's are."""
    def command(device: str) -> str:
        return f"numactl -N {int(device[-1]) - 1} ib_{test} -F -x 1 -d {device} {options}"

    for _ in range(10):
        serving = lab.start_on("n1", "timeout 100 " + command(server))
        # Its client does not wait for the server.
        while "Couldn't connect" in (done := lab.on("n2", f"{command(client)} n1 2>&1", check=False)).stdout:
            assert serving.poll() is None, done.stdout
            time.sleep(0.1)
        finish(serving, 120)
        row = perftest_row(done.stdout)
        # Under emulation its clock calibration sometimes fails, and it prints zeros.
        if row and row[3] > 0:
            return row[4] if test.endswith("_lat") else row[3] * GBIT_PER_MIB
    raise AssertionError(f"ib_{test} gave no figure:\n{done.stdout}")
