"""`rdma-probe watch` on a hung job, whose ranks are stand-ins with NCCL's status port."""

from pathlib import Path

import pytest

from lab import USER
from probing import changed, eventually
from standins.nccl import status_port
from watching import squeue, standing_out, start_ranks, watch, watch_json, watch_until

RANK = Path(status_port.__file__)
slow = pytest.mark.slow


def hang_of(document):
    hang = document["hang"]
    return hang["cause"], hang["nodes"], [(rank["rank"], rank["node"], rank["state"]) for rank in hang["ranks"]]


@pytest.mark.parametrize("traits", ["behind=3", pytest.param("behind=3 text-only", marks=slow)])
def test_the_rank_that_all_await_is_named(namespaces, traits):
    lab = namespaces
    job = start_ranks(lab, RANK, traits)
    document = watch_until(lab, job, "faulty")
    assert hang_of(document) == ("rank-stuck", "n4", [(3, "n4", "behind")]) and standing_out(document["nics"]) == []


@slow
@pytest.mark.parametrize("rank", [0, 1])
def test_a_stopped_process_is_not_taken_for_a_cut_link(namespaces, rank):
    lab, node = namespaces, f"n{rank + 1}"
    job = start_ranks(lab, RANK, "")
    pid = (lab.scratch / f"ready.{rank}").read_text()
    with changed(lab, node, f"kill -STOP {pid}", f"kill -CONT {pid}"):
        assert hang_of(watch_json(lab, job)) == ("rank-stuck", node, [(rank, node, "silent")])
        text = " ".join(watch(lab, job, status=1).split())
    assert f"awaits rank {rank} (process {pid} on {node})" in text and "the process has stopped" in text


@slow
@pytest.mark.parametrize("node_count, cut, nodes, ranks", [(5, "n1", "n1", [0]), (5, "n4", "n4", [3]),
                                                           (2, "n2", "n[1-2]", [0, 1])])
def test_a_cut_link_is_not_taken_for_a_stopped_process(namespaces, node_count, cut, nodes, ranks):
    lab = namespaces
    job = start_ranks(lab, RANK, "", count=node_count)
    lab.cut(cut, 1)
    document = watch_json(lab, job)
    cause, named, awaited = hang_of(document)
    assert (cause, named, sorted(rank for rank, _, _ in awaited)) == ("network", nodes, ranks)
    assert document["verdict"] == "faulty"


@slow
def test_counts_that_differ_but_move_are_no_hang(namespaces):
    document = watch_json(namespaces, start_ranks(namespaces, RANK, "behind=3 moving"))
    assert "hang" not in document and "NCCL awaits no rank" in document["reason"]


@slow
@pytest.mark.parametrize("name, rank, state, pid", [("stuck", 1, "behind", 2171), ("cut", 2, "silent", 2016)])
def test_the_answers_of_the_real_library(namespaces, sample_data, name, rank, state, pid):
    lab, node = namespaces, f"n{rank + 1}"
    for form in ("txt", "json"):
        text = (sample_data / f"nccl/one-gpu/{name}.ras.{form}").read_text()
        (lab.scratch / f"answer.{form}").write_text(text.replace(f"10.78.1.{rank + 1}", lab.address(node, 1)))
    document = watch_json(lab, start_ranks(lab, RANK, "replay=answer", count=4))
    assert hang_of(document)[1:] == (node, [(rank, node, state)]) and document["hang"]["ranks"][0]["pid"] == pid


@slow
def test_only_the_jobs_own_port_is_asked(namespaces):
    lab = namespaces
    addresses = ",".join(lab.address(node, 1) for node in lab.nodes)
    (lab.scratch / RANK.name).write_text(RANK.read_text())

    def start(script):
        argv = ["sbatch", "--parsable", "--nodes=5", "--ntasks=5", "--output=out.%j", "--wrap", script]
        job = lab.run(argv, user=USER, check=True).stdout.strip()
        eventually(lambda: squeue(lab, "--jobs", job, "--format=%T") == ["RUNNING"], "the job running")
        return job

    for port in (28028, 29000):
        hung = start(f"NCCL_RAS_ADDR=localhost:{port} srun /usr/bin/python3 {RANK.name} {addresses} behind=1")
        other = start("sleep 600")
        eventually(lambda: len(list(lab.scratch.glob("ready.*"))) == 5, "every rank being ready")
        assert hang_of(watch_json(lab, hung))[1] == "n2"
        assert "no NCCL status port of the job was found" in watch_json(lab, other, "--interval=100ms")["reason"]
        lab.end_jobs()
        for mark in lab.scratch.glob("ready.*"):
            mark.unlink()
