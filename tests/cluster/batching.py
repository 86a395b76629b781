"""Submitting batch jobs to a lab as an ordinary user, and reading what their scripts saw."""

import re
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass

from lab import USER, Lab
from probing import BRIEF

QUICK = ["--rdma-dev=rail1", *BRIEF, "--rdma-args=--timeout 300ms"]
CHECK = ["--rdma-probe", *QUICK]

# Parts of a script. Each prints what it finds on lines that start with "saw".
VARIABLES = """
echo "good=$RDMA_PROBE_GOOD_NODES bad=$RDMA_PROBE_BAD_NODES"
nodes=($(scontrol show hostnames))
echo "saw nodes ${nodes[*]}"
held=$(squeue -h -j $SLURM_JOB_ID -o '%A %N' | sed -n "s/^$SLURM_JOB_ID //p")
echo "saw held $(scontrol show hostnames "$held" | xargs)"
echo "saw MASTER_ADDR $(hostname) ${nodes[0]}"
for name in JOB_NUM_NODES NNODES NTASKS NPROCS TASKS_PER_NODE JOB_CPUS_PER_NODE CPUS_ON_NODE GPUS_ON_NODE; do
  echo "saw $name=$(printenv SLURM_$name)"
done
"""
ONE_STEP = """
srun sh -c 'echo "saw task $SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME of $SLURM_NNODES"' | sort
"""
# Steps that run in turn never see each other's marks.
PARALLEL_STEPS = """
marks=$(mktemp -d -p .)
for node in "${nodes[@]}"; do
  srun -N1 -n1 sh -c 'mktemp -p $0 >/dev/null; for i in $(seq 200); do [ $(ls $0 | wc -l) = $1 ] || sleep 0.1; done
                      echo "saw $(ls $0 | wc -l) steps from $SLURMD_NODENAME"' $marks ${#nodes[@]} &
done | sort
rm -r $marks
"""
PLACED_STEPS = """
echo "saw second $(srun -N1 -n1 -r1 hostname) and last $(srun -N1 -n1 -w ${nodes[-1]} hostname)"
echo "saw overlapping $(srun --overlap hostname | sort -u | xargs)"
"""
TRAIN = VARIABLES + ONE_STEP


@dataclass
class Ending:
    state: str  # with the exit status: "FAILED 1"
    text: str

    @property
    def nodes(self) -> list[str]:
        """Those of the script's last start."""
        return ([""] + re.findall("^saw nodes (.*)", self.text, re.MULTILINE))[-1].split()

    @property
    def view(self) -> list[str]:
        """What the script saw, with its own nodes as numbers from 0."""
        numbers = {node: f"#{number}" for number, node in enumerate(self.nodes)}

        def numbered(name: re.Match[str]) -> str:
            return numbers.get(name[0], name[0])

        return [re.sub(r"\bn\d+\b", numbered, line) for line in self.text.splitlines() if line.startswith("saw ")]

    def ran_on(self, nodes: str) -> bool:
        tasks = re.findall(r"^saw task .* on (\w+)", self.text, re.MULTILINE)
        return self.state == "COMPLETED 0" and self.nodes == sorted(set(tasks)) == nodes.split()

    def ran_without(self, bad: str, node_count: int) -> bool:
        """For a job that Slurm has placed again."""
        return self.ran_on(" ".join(self.nodes)) and len(self.nodes) == node_count and bad not in self.nodes


def sbatch(lab: Lab, *options: str, script: str = TRAIN,
           env: Mapping[str, str] | None = None) -> "subprocess.CompletedProcess[str]":
    (lab.scratch / "job.sh").write_text("#!/bin/bash\n" + script)
    return lab.run(["sbatch", "--parsable", "--output=out", *options, "job.sh"], user=USER, env=env)


def submit(lab: Lab, *options: str, script: str = TRAIN, env: Mapping[str, str] | None = None) -> str:
    done = sbatch(lab, *options, script=script, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def hurry_requeued_jobs(lab: Lab) -> None:
    """Slurm keeps them waiting for two minutes, though a new credential need only be a second younger."""
    listing = lab.run(["squeue", "-h", "-r", "-tPD", "-o%i %r %S"], env={"SLURM_TIME_FORMAT": "%s"}).stdout
    for job, start in re.findall(r"^(\S+) BeginTime (\d+)$", listing, re.MULTILINE):
        if int(start) > time.time() + 60:
            lab.run(["scontrol", "update", f"JobId={job}", "StartTime=now+1"])


def outcome(lab: Lab, job: str, name: str = "out") -> Ending:
    lab.wait_for_empty_queue(150, meanwhile=lambda: hurry_requeued_jobs(lab))
    record = lab.run(["scontrol", "show", "job", job], check=True).stdout
    state, status = re.findall(r"JobState=(\w+).*?\bExitCode=(\d+)", record, re.DOTALL)[0]
    return Ending(f"{state} {status}", (lab.scratch / name).read_text())


def run_job(lab: Lab, *options: str, script: str = TRAIN, env: Mapping[str, str] | None = None) -> Ending:
    return outcome(lab, submit(lab, *options, script=script, env=env))


def run_without_plugin(lab: Lab, *options: str, script: str = TRAIN) -> Ending:
    lab.set_plugstack("")
    ending = run_job(lab, *options, script=script)
    lab.set_plugstack(lab.default_plugstack)
    assert ending.state == "COMPLETED 0" and ending.nodes, ending.text
    return ending


def has_step_manager(lab: Lab) -> bool:
    return "enable_stepmgr" in (lab.conf / "slurm.conf").read_text()


def give_gpus(lab: Lab, more_lines: str = "") -> None:
    """Two on each node."""
    [nodes] = re.findall("^NodeName=.*", (lab.conf / "slurm.conf").read_text(), re.MULTILINE)
    lab.configure(f"GresTypes=gpu\n{nodes} Gres=gpu:2\nPartitionName=lab Nodes=ALL Default=YES State=UP\n{more_lines}",
                  {"gres.conf": "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"})
