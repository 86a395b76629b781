"""What a failed job's own output says of its links, and `rdma-probe explain` on real programs that are broken."""

import contextlib
import os
import random
import subprocess
import time

import pytest

from conda_forge import conda_environment
from dead_jobs import MPI_PROGRAM, TORCH_PROGRAM, BatchJob, link_down, mpirun_script, torchrun_script, use_prolog
from lab import USER

RUNS = int(os.environ.get("RDMA_PROBE_BROKEN_RUNS", 20))


def test_a_link_that_dropped_is_named_by_a_job_that_fails_and_by_no_other(namespaces):
    use_prolog(namespaces)
    task = "touch ready.$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done"
    job = BatchJob(namespaces, f"srun sh -c '{task}'; echo passed >&2; srun false; srun false", "-wn[1-3]", "-n6",
                   "--ntasks-per-node=2", "--output=%x-%5j.out")
    job.wait_until(lambda: len(list(job.folder.glob("ready.*"))) == 6)
    with link_down(namespaces, "n2"):
        pass
    job.wait_until(lambda: namespaces.on("n2", "cat /sys/class/net/rail1/carrier").stdout == "1\n")
    (job.folder / "go").touch()
    answer = job.explain()
    passed, failed = job.output().split("passed\n")
    assert "rdma-probe" not in passed and failed.count("rdma-probe") == 1, job.output()
    assert f"n2: during this job, the link of rail1 ({namespaces.address('n2', 1)}" in failed
    assert (answer["cause"], answer["nics"]) == ("network", [{"node": "n2", "device": "rail1"}])
    assert "rdma-probe" not in namespaces.run(["srun", "-wn2", "false"], user=USER).stderr


def test_a_job_without_output_gets_a_clear_message(namespaces):
    def complaint(job):
        done = namespaces.run(["rdma-probe", "explain", "--job", job], user=USER)
        assert done.returncode == 2
        return done.stderr

    assert "it forgets a job some minutes after its end" in complaint("999999")
    assert "has not run" in complaint(BatchJob(namespaces, "true", "--hold").id)
    assert "is an array" in complaint(BatchJob(namespaces, "true", "--hold", "--array=1-2").id)
    interactive = namespaces.run(["srun", "sh", "-c", "echo $SLURM_JOB_ID"], user=USER, check=True).stdout.strip()
    assert "is not a batch job" in complaint(interactive)


@contextlib.contextmanager
def silent_cut(lab, node):
    lab.cut(node, 1)
    yield
    lab.restore()


@pytest.mark.slow
@pytest.mark.parametrize("run", range(RUNS))
@pytest.mark.parametrize("fault", ["cut", "killed", "raises"])
def test_torchrun_over_gloo(namespaces, fault, run):
    """Half the cables are cut silently, and then no line of Gloo's says where."""
    pytorch = conda_environment("pytorch", "pytorch-cpu", "libblas=*=*openblas", "python=3.12")
    use_prolog(namespaces)
    draw = random.Random(f"{fault}{run}")
    nodes, per_node = draw.sample(namespaces.nodes, 3), draw.choice([1, 1, 2])
    program = namespaces.scratch / "train.py"
    program.write_text(TORCH_PROGRAM)
    options = draw.choice(["", "--label", "--kill-on-bad-exit"])
    job = BatchJob(namespaces, torchrun_script(pytorch, program, per_node, options), "-w" + ",".join(nodes), "-N3")
    rank = draw.randrange(3 * per_node)
    node, pid = job.ranks(3 * per_node)[rank]
    time.sleep(draw.random())
    expected = ("rank-exited", [rank], node)
    with contextlib.ExitStack() as faults:
        if fault == "cut":
            faults.enter_context((silent_cut if run % 2 else link_down)(namespaces, node))
            expected = ("unknown", [], "") if run % 2 else ("network", [], node)
        elif fault == "killed":
            namespaces.on(node, ["kill", "-9", pid])
        else:
            (job.folder / f"raise.{rank}").touch()
        answer = job.explain()
    assert (answer["cause"], answer["ranks"], answer["nodes"]) == expected, job.output()


@pytest.mark.slow
@pytest.mark.parametrize("run", range(RUNS))
def test_open_mpi_over_ucx(make_guests, run):
    """Half the cables are cut silently. This UCX does not abort, so mpirun is stopped once the errors are in."""
    lab, openmpi = make_guests(3), conda_environment("openmpi", "openmpi", "ucx")
    use_prolog(lab)
    program = lab.scratch / "exchange"
    subprocess.run(["cc", "-xc", "-", f"-I{openmpi}/include", f"-L{openmpi}/lib", f"-Wl,-rpath,{openmpi}/lib", "-lmpi",
                    "-o", program], input=MPI_PROGRAM, text=True, check=True)
    script = f"{mpirun_script(openmpi, program)} & until [ -e stop ]; do sleep 1; done; kill $!; wait"
    job = BatchJob(lab, f"{script}; srun --overlap false", "-N3")
    node, _ = random.Random(run).choice(job.ranks(3))
    with contextlib.ExitStack() as fault:
        fault.enter_context((silent_cut if run % 2 else link_down)(lab, node))
        job.wait_until(lambda: "send completion with error" in job.output())
        time.sleep(10)
        if run % 2 == 0:
            fault.close()  # Soft-RoCE can keep a process from ending while its link is down
        (job.folder / "stop").touch()
        answer = job.explain()
    print(f"{node} was cut: {answer['summary']}")
    assert answer["cause"] == "network" and not answer["ranks"], job.output()
    # If only one node had messages under way, a silent cut leaves its peers' GIDs unknown.
    assert answer["nodes"] == node or (run % 2 and not answer["nodes"]), job.output()
