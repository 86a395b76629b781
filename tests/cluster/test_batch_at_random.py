"""Batch jobs written in the usual ways, each with a dead NIC on a random node. Over TCP."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from batching import (CHECK, ONE_STEP, PARALLEL_STEPS, PLACED_STEPS, VARIABLES, Ending, outcome, run_without_plugin,
                      sbatch)
from lab import USER, Lab

NODE_COUNT = 6
FOUR = {"n1", "n2", "n3", "n4"}
SCRIPTS = [VARIABLES + ONE_STEP, VARIABLES + ONE_STEP + PARALLEL_STEPS, VARIABLES + ONE_STEP + PLACED_STEPS]


@dataclass(frozen=True)
class Job:
    least_nodes: int
    most_nodes: int
    layout: tuple[str, ...]
    place: tuple[str, ...]
    tasks: tuple[int, ...]  # of an array
    script: str = field(repr=False)
    remedy: str
    bad: str

    @classmethod
    def draw(cls, seed: int) -> "Job":
        choose = random.Random(seed)
        place = choose.choice([(), (), ("--reservation=four",), ("--constraint=four",)])
        least = choose.randint(3, len(FOUR) if place else NODE_COUNT)
        most = least + choose.choice([0, 0, 2])
        layout = choose.choice([(), ("--ntasks-per-node=2",), ("-c2",), ("--ntasks-per-node=2", "-c2"),
                                (f"-n{2 * most}",) if least == most else ()])
        return cls(least, most, layout + choose.choice([(), (), ("--exclusive",)]), place,
                   choose.choice([(), (), (), (1, 2)]), choose.choice(SCRIPTS),
                   choose.choice(["--rdma-spares=1"] * 3 + ["--rdma-on-fail=requeue"] * 2 + ["--rdma-on-fail=abort"]),
                   f"n{choose.choice([1, *range(1, NODE_COUNT + 1)])}")

    @property
    def spares(self) -> int:
        return int(self.remedy == "--rdma-spares=1")

    @property
    def has_total(self) -> bool:
        return any(option.startswith("-n") for option in self.layout)

    def must_run(self, lab: Lab) -> bool:
        good = (FOUR if self.place else set(lab.nodes)) - {self.bad}
        return self.remedy != "--rdma-on-fail=abort" and len(good) >= self.least_nodes - self.spares


def judge(lab: Lab, job: Job, end: Ending, views: dict[object, list[str]]) -> str:
    if not end.nodes:
        assert end.state == "FAILED 1" and not job.must_run(lab)
        assert f"faulty: NIC {job.bad} rail1" in end.text and "the script is not started" in end.text
        assert ("cannot be requeued" in end.text) == (job.remedy == "--rdma-on-fail=requeue")
        return "ended with its reason"
    assert end.state == "COMPLETED 0" and job.bad not in end.nodes
    assert job.least_nodes <= len(end.nodes) + job.spares <= job.most_nodes
    assert not job.place or set(end.nodes) <= FOUR
    plain = (f"-N{len(end.nodes)}", *job.layout)
    if job.has_total:  # How Slurm spreads it depends on the nodes.
        plain += (f"--exclude={','.join(node for node in lab.nodes if node not in end.nodes)}",)
    if (plain, job.script) not in views:
        views[plain, job.script] = run_without_plugin(lab, *plain, script=job.script).view
    assert end.view == views[plain, job.script]
    return "ran after a requeue" if "requeueing job" in end.text else "ran at once"


def run_trial(lab: Lab, job: Job, views: dict[object, list[str]]) -> list[str]:
    array = ["--array=1-2%1", "--output=out%a"] if job.tasks else []
    lab.cut(job.bad, 1)
    if job.place == ("--reservation=four",):
        lab.run(f"scontrol create reservation ReservationName=four Nodes=n[1-4] Users={USER} StartTime=now Duration=60",
                check=True)
    done = sbatch(lab, f"-N{job.least_nodes}-{job.most_nodes}", "--time=10", *job.layout, *job.place, *array, *CHECK,
                  job.remedy, script=job.script)
    assert done.returncode == (2 if job.spares and job.has_total else 0), done.stderr
    assert (done.returncode == 2) == ("use --ntasks-per-node" in done.stderr)
    number = done.stdout.strip()
    ends = [] if not number else [outcome(lab, f"{number}_{task}", f"out{task}") for task in job.tasks] or [
        outcome(lab, number)]
    lab.run("scontrol delete ReservationName=four")
    lab.mend(job.bad, 1)
    results = []
    for end in ends:
        print(end.state, re.sub("^saw .*\n", "", end.text, flags=re.MULTILINE))
        results.append(judge(lab, job, end, views))
    return results or ["refused"]


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 100, 25))
def test_a_hundred_jobs_run_as_they_would_without_the_plugin_or_end_with_their_reason(make_namespaces, first_seed):
    lab = make_namespaces(NODE_COUNT)
    lab.configure("AuthInfo=cred_expire=5")
    lab.run("scontrol update NodeName=n[1-4] AvailableFeatures=four ActiveFeatures=four", check=True)
    lab.shape_all(100)
    views = {}
    results = Counter()
    for seed in range(first_seed, first_seed + 25):
        job = Job.draw(seed)
        print(f"seed {seed}: {job}")
        results.update(run_trial(lab, job, views))
    print(dict(results))
    assert results["ran at once"] and results["ran after a requeue"]
