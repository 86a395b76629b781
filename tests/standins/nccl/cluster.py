"""Gives a job on the lab two made-up GPUs a node, and the stand-in for NCCL or RCCL.

The traits of the stand-in, each written NODE/GPU/TRAIT with * for any:
  nvlink-mbit=N   the rate between a node's GPUs (200)      no-verbs      it finds no RDMA device
  net-mbit=N      the most that the rank sends to others    without=NAME  it does not find this one
  job-mbit=N      the same, only with all the node's GPUs   no-gdr        it sends through host memory
  wrong-sum       an all-reduce adds 1 somewhere            hang-init     initialisation never ends
  wrong-exchange  a receive changes a bit                   hang-abort    nor does the abort
  crash           the rank is killed in an operation
With `=across`, the last five show only in communicators of several nodes.
"""

import shutil
from pathlib import Path

from lab import Lab
from standins.verbs.description import Gpu, Node, Pcie, Port

RAIL_MBIT = 100


def library_folder(lab: Lab, build_dir: Path, name: str, *files: str) -> Path:
    """Copies that the ordinary user can load on every node."""
    folder = lab.scratch / name
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(build_dir / "standins" / file, folder)
    return folder


def job_environment(lab: Lab, build_dir: Path, amd: bool = False) -> dict[str, str]:
    files = ("libamdhip64.so.6", "nccl/librccl.so.1") if amd else ("libcuda.so.1", "nccl/libnccl.so.2")
    return {"LD_LIBRARY_PATH": str(library_folder(lab, build_dir, "lib", *files)), "NCCL_SOCKET_IFNAME": "rail",
            "CUDA_STANDIN_GPUS": "0000:CA:00.0,0000:DB:00.0"}


def slow_infiniband(_number: int) -> Node:
    """Its NICs are no faster than the lab's rails, over which the stand-in's data really goes."""
    ports = [Port(f"mlx5_{switch}", "InfiniBand", RAIL_MBIT / 1000, f"{RAIL_MBIT / 1000} Gb/sec (1X SDR)",
                  switch=switch) for switch in range(2)]
    return Node(ports, {switch: Pcie() for switch in range(2)}, [Gpu(switch) for switch in range(2)])
