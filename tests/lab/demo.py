"""What tests/demo shows: a healthy pair, a scan that names a bad NIC, and a batch job that survives it."""

import shlex
import sys

from . import USER, Lab
from .build import build_dir

TRAINING_SCRIPT = """#!/bin/sh
srun sh -c 'echo "training on $SLURMD_NODENAME"'
"""


def show(lab: Lab, command: str, expected_status: int) -> None:
    lab.end_jobs()
    print(f"\n$ {command}", flush=True)
    status = lab.start(shlex.split(command), USER, stdout=None, stderr=None).wait(timeout=300)
    if status != expected_status:
        sys.exit(f"demo: the command ended with status {status}, not {expected_status}")


def main() -> None:
    with Lab.up("guests", 4) as lab:
        lab.install(build_dir())
        lab.shape_all(12)
        print("Each of four nodes has two Soft-RoCE NICs, on links of 12 Mbit/s.")
        show(lab, "srun --rdma-probe -w n1,n2", expected_status=0)
        lab.shape("n3", 2, mbit=4)
        print("\nNow the second NIC of n3 runs at a third of its speed, while its port stays up.")
        show(lab, "srun --rdma-probe -N4", expected_status=1)
        print("\nA batch job that asks for one spare node starts on the three good ones.")
        (lab.scratch / "train.sh").write_text(TRAINING_SCRIPT)
        show(lab, "sbatch --wait --output=train.out -N4 --rdma-probe --rdma-spares=1 train.sh", expected_status=0)
        show(lab, "tail -n 5 train.out", expected_status=0)


if __name__ == "__main__":
    main()
