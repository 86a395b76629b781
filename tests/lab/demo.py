"""What tests/demo shows: a healthy pair of nodes, then the same pair with a dead link."""

import shlex
import sys

from . import USER, Lab
from .build import build_dir

PROBE = ["srun", "--rdma-probe", "-w", "n1,n2"]


def probe(lab: Lab, expected_status: int) -> None:
    lab.end_jobs()
    print(f"\n$ {shlex.join(PROBE)}", flush=True)
    status = lab.start(PROBE, USER, stdout=None, stderr=None).wait(timeout=300)
    if status != expected_status:
        sys.exit(f"demo: srun ended with status {status}, not {expected_status}")


def main() -> None:
    with Lab.up("guests", 2) as lab:
        lab.install(build_dir())
        lab.shape_all(40)
        print("Each node has two Soft-RoCE NICs, on links of 40 Mbit/s.")
        probe(lab, expected_status=0)
        lab.cut("n2", 2)
        print("\nNow the second cable of n2 drops everything, while its port stays up.")
        probe(lab, expected_status=1)


if __name__ == "__main__":
    main()
