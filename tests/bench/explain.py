"""`rdma-probe explain` on a 1 GiB log of 16,384 ranks, beside `grep -c` with the fixed strings that it looks for."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.build import CHECKOUT
from standins.job_logs import nccl, nccl_start, progress, timeout, torchrun_exit, traceback

from .harness import Bench, seconds
from .history import PEAK_KIB

RANKS = 16384
STUCK_RANK = 9001


def _host(rank: int) -> str:
    return f"gpu{rank // 8:04}"


def write_log(path: Path, size: int = 1 << 30) -> None:
    """Every rank starts with NCCL_DEBUG=INFO, trains, and times out with a C++ and a Python stack."""
    frames = "".join(f"frame #{n}: c10d::ProcessGroupNCCL::watchdogHandler() + 0x233 (0x7fdf8ad3ebb3 in /opt/venv/lib/"
                     "python3.12/site-packages/torch/lib/libtorch_cuda.so)\n" for n in range(20))
    endings = [progress(rank, 9, 9) if rank == STUCK_RANK else
               3 * timeout(rank) + progress(rank, 10, 9) + frames + torchrun_exit(_host(rank), rank, -6, rank % 8)
               + traceback(rank, f"torch.distributed.DistBackendError: NCCL communicator was aborted on rank {rank}.")
               for rank in range(RANKS)]
    with path.open("w") as log:
        for rank in range(RANKS):
            log.write(nccl_start(_host(rank), f"10.1.{rank >> 11}.{rank >> 3 & 255}", rank, RANKS, 700 + rank % 8))
            channel = f"{rank}[0] -> {rank ^ 8}[0] [send] via NET/IB/0/GDRDMA"
            log.writelines(nccl(_host(rank), f"Channel {n:02}/0 : {channel}") for n in range(128))
        steps = "".join(f"[rank{rank}]: 2027-01-02 05:58:11 INFO step {rank * 7} | loss {1 / (rank + 1):.5f} | "
                        "learning rate 3.0e-04 | tokens per second 10412\n" for rank in range(RANKS))
        log.writelines([steps] * -((log.tell() + sum(map(len, endings)) - size) // len(steps)))
        log.writelines(endings)


def fixed_strings() -> list[str]:
    """The first plain text of each row of the table."""
    table = (CHECKOUT / "lib/slurm/explain/patterns.cpp").read_text()
    return sorted(set(re.findall(r'(?m)^    \{\w+,\s+"(?:\{\w+\})?([^"{*$|]+)', table)))


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, strings = Path(folder, "job.out"), Path(folder, "strings")
        write_log(log)
        strings.write_text("\n".join(fixed_strings()) + "\n")
        ours = [str(bench.build_dir / "bin/rdma-probe"), "explain", "--json", str(log)]
        answer = json.loads(subprocess.run(ours, capture_output=True, timeout=600).stdout)
        assert (answer["ranks"], answer["nodes"]) == ([STUCK_RANK], _host(STUCK_RANK)), answer

        def gib_per_s(argv: list[str]) -> float:
            environment = os.environ | {"LC_ALL": "C"}
            return 1 / seconds(lambda: subprocess.run(argv, capture_output=True, env=environment, timeout=600))

        bench.ratio("explain / grep -c, 1 GiB of 16,384 ranks", lambda: gib_per_s(ours),
                    lambda: gib_per_s(["grep", "-cFf", str(strings), str(log)]), "GiB/s", pairs=5, at_least=0.5)
        peak_kib = subprocess.check_output([sys.executable, "-c", PEAK_KIB, "sh", "-c", '"$@" || true', "sh", *ours])
        bench.record("the same: peak memory (MiB)", [int(peak_kib) / 1024], at_most=200)
