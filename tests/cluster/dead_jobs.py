"""Batch jobs that are broken while they run, and what `rdma-probe explain` says of them."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from lab import USER, Lab
from lab.errors import wait_until
from probing import changed

# Each rank leaves its host and process in ready.<rank> once the collectives flow.
TORCH_PROGRAM = """
import datetime, os, socket, time, torch, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=600))
group = dist.new_group(timeout=datetime.timedelta(seconds=15))
rank, data = dist.get_rank(), torch.ones(4096)
dist.barrier()
for step in range(10 ** 6):
    dist.all_reduce(data, group=group)
    if step == 3:
        with open(f"ready.{rank}", "w") as ready:
            print(socket.gethostname(), os.getpid(), file=ready)
    if os.path.exists(f"raise.{rank}"):
        raise ValueError("the batch is empty")
    time.sleep(0.1)
"""
# It sleeps between its polls, which leaves the emulated guests some CPU.
MPI_PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char** argv) {
  static char out[1 << 16], in[1 << 16];
  char name[64];
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0;; ++step) {
    MPI_Request request;
    MPI_Ialltoall(out, 1024, MPI_CHAR, in, 1024, MPI_CHAR, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(20000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (step != 5) continue;
    snprintf(name, sizeof name, "ready.%d", rank);
    FILE* ready = fopen(name, "w");
    gethostname(name, sizeof name);
    fprintf(ready, "%s %d\n", name, getpid());
    fclose(ready);
  }
}
"""


def use_prolog(lab: Lab) -> None:
    lab.configure(f"""Prolog={lab.prefix}/sbin/rdma-probe-prolog
                      Epilog={lab.prefix}/sbin/rdma-probe-epilog
                      PrologFlags=Alloc""")


def link_down(lab: Lab, node: str) -> AbstractContextManager[None]:
    return changed(lab, node, "echo 1 >/proc/sys/net/ipv6/conf/rail1/keep_addr_on_down; ip link set rail1 down",
                   "ip link set rail1 up")


class BatchJob:
    """It has a folder of its own, which is its working folder."""

    def __init__(self, lab: Lab, script: str, *options: str) -> None:
        self.lab = lab
        self.folder = Path(lab.run(["mktemp", "-d", "-p", lab.scratch], user=USER, check=True).stdout.strip())
        self.id = lab.run(["sbatch", "--parsable", *options, f"--wrap={script}"], user=USER, cwd=self.folder,
                          check=True).stdout.strip()

    def output(self) -> str:
        return "".join(file.read_text(errors="replace") for file in sorted(self.folder.glob("*.out")))

    def wait_until(self, condition: Callable[[], bool]) -> None:
        wait_until(condition, 600, self.output)

    def ranks(self, count: int) -> list[list[str]]:
        """The host and the process of each, once all are ready."""
        files = [self.folder / f"ready.{rank}" for rank in range(count)]
        self.wait_until(lambda: all(file.exists() and file.read_text().endswith("\n") for file in files))
        return [file.read_text().split() for file in files]

    def explain(self) -> Any:
        """Waits for the job's end."""
        self.lab.wait_for_empty_queue(600)
        done = self.lab.run(["rdma-probe", "explain", "--job", self.id, "--json"], user=USER)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)


def torchrun_script(pytorch: Path, program: Path, ranks_per_node: int, srun_options: str) -> str:
    return (f"export GLOO_SOCKET_IFNAME=rail1 OMP_NUM_THREADS=1; srun {srun_options} {pytorch}/bin/torchrun "
            f"--nnodes=$SLURM_NNODES --nproc-per-node={ranks_per_node} --rdzv-backend=c10d "
            f"--rdzv-endpoint=$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID)) {program}")


def mpirun_script(openmpi: Path, program: Path) -> str:
    """Soft-RoCE takes the usual 7 retries to mean that it must never give up."""
    settings = {"NET_DEVICES": "rxe1:1", "TLS": "rc,self", "IB_GID_INDEX": 1, "RC_TIMEOUT": "1s", "RC_RETRY_COUNT": 3,
                "IB_RX_QUEUE_LEN": 256, "MODULES": "ib", "LOG_LEVEL": "diag"}
    variables = " ".join(f"-x UCX_{name}={value}" for name, value in settings.items())
    return (f"{openmpi}/bin/mpirun --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self "
            f"--prtemca prte_if_include mgmt {variables} {program}")
