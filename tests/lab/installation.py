"""Activates the installation in the given prefix on two namespace nodes, checks it, and runs the probe."""

import sys
from pathlib import Path

from . import USER, Lab


def activate(lab: Lab, prefix: Path) -> None:
    examples = prefix / "share/rdma-probe"
    lab.set_plugstack(f"include {examples}/10-rdma-probe.conf\n")
    lab.set_config((examples / "rdma-probe.toml").read_text())
    lab.configure((examples / "slurm.conf").read_text() + "PrologFlags=Alloc\n")
    lab.shape_all(200)


def main(prefix: Path) -> None:
    with Lab.up("namespaces", 2) as lab:
        activate(lab, prefix)
        print(lab.run([prefix / "bin/rdma-probe", "doctor"], check=True).stdout)
        print(lab.run(["srun", "--rdma-probe", "-w", "n1,n2"], user=USER, check=True).stdout)
        lab.end_jobs()
        lab.assert_no_node_drained()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
