"""Starting an ordinary user's job on a lab, and watching it."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from lab import USER, Lab
from probing import Json, eventually

STATUSES = {"healthy": 0, "faulty": 1, "untested": 3}


def squeue(lab: Lab, *options: str) -> list[str]:
    return lab.run(["squeue", "--noheader", *options], check=True).stdout.split()


def submit(lab: Lab, script: str, *options: str) -> str:
    """A job that holds every core of every node."""
    argv = ["sbatch", "--parsable", "--exclusive", f"--nodes={len(lab.nodes)}", "--output=out", *options,
            "--wrap", script]
    return lab.run(argv, user=USER, check=True).stdout.strip()


def start(lab: Lab, script: str, *options: str) -> str:
    job = submit(lab, script, *options)
    eventually(lambda: squeue(lab, "--jobs", job, "--format=%T") == ["RUNNING"], "the job running")
    return job


def start_ranks(lab: Lab, program: Path, arguments: str, rail: int | str = 1, count: int | None = None) -> str:
    """The program runs on the first nodes, and gets their addresses. Each rank writes `ready.RANK`."""
    nodes = lab.nodes[:count]
    shutil.copy(program, lab.scratch)
    addresses = ",".join(lab.address(node, rail) for node in nodes)
    job = start(lab, f"srun /usr/bin/python3 -S {program.name} {addresses} {arguments}", f"--nodes={len(nodes)}",
                f"--nodelist={','.join(nodes)}")
    eventually(lambda: len(list(lab.scratch.glob("ready.*"))) == len(nodes), "every rank being ready")
    return job


def assert_ends_well(lab: Lab, job: str) -> None:
    (lab.scratch / "stop").touch()
    lab.wait_for_empty_queue()
    # The derived code is the worst of all the steps', the watch's among them.
    record = lab.run(["scontrol", "--details", "show", "job", job], check=True).stdout.split()
    assert {"JobState=COMPLETED", "DerivedExitCode=0:0"} <= set(record), (lab.scratch / "out").read_text()


def watch(lab: Lab, job: str, *options: str, status: int, user: str = USER) -> str:
    done = lab.run(["rdma-probe", "watch", "--job", job, *options], user=user)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def watch_json(lab: Lab, job: str, *options: str, user: str = USER, env: Mapping[str, str] | None = None) -> Json:
    done = lab.run(["rdma-probe", "watch", "--job", job, "--json", *options], user=user, env=env)
    assert done.stdout, done.stderr
    document: Json = json.loads(done.stdout)
    assert done.returncode == STATUSES[document["verdict"]]
    return document


def watch_until(lab: Lab, job: str, verdict: str, *options: str, user: str = USER,
                env: Mapping[str, str] | None = None) -> Json:
    """On a starved machine a watch may rightly prove nothing, and is then repeated. It must never be wrong."""
    for _ in range(10):
        document = watch_json(lab, job, *options, user=user, env=env)
        print(document["verdict"], document.get("reason", ""))
        if document["verdict"] != "untested":
            break
    assert document["verdict"] == verdict, document
    return document


def standing_out(nics: list[Json]) -> list[str]:
    return [f"{nic['node']} {nic['device']} {nic['status']}" for nic in nics if nic["status"] not in ("ok", "idle")]
