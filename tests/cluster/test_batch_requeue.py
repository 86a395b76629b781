"""`--rdma-on-fail=requeue`: a job comes back clear of the fault, with nothing lost, or says why not. Over TCP."""

import json
import shlex

import pytest

from batching import CHECK, TRAIN, outcome, run_job, submit
from lab import USER
from probing import eventually

REQUEUE = [*CHECK, "--rdma-on-fail=requeue"]


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(100)
    namespaces.cut("n2", 1)
    return namespaces


def assert_ended_for(end, reason):
    assert (end.state, end.nodes) == ("FAILED 1", []), end.text
    assert "cannot be requeued" in end.text and reason in end.text, end.text


def test_a_job_with_a_range_of_nodes_comes_back_smaller_and_keeps_its_own_exclusions(lab):
    job = submit(lab, "-N3-4", "--ntasks-per-node=2", "-x", "n4", "--comment=a 'b' c=d", *REQUEUE,
                 script=TRAIN + "echo end >>ends")
    end = outcome(lab, job)
    assert end.ran_on("n1 n3 n5") and (lab.scratch / "ends").read_text() == "end\n", end.text
    assert "saw task 5 of 6 on #2 of 3" in end.view, end.text
    assert json.loads((lab.scratch / f"rdma-probe-{job}-0.json").read_text())["exclude"] == "n2"
    assert "Comment=a 'b' c=d [rdma-probe requeues=1]" in lab.run(["scontrol", "show", "job", job]).stdout


@pytest.mark.parametrize("mode", [[], pytest.param(["--open-mode=append"], marks=pytest.mark.slow)])
def test_a_requeue_from_a_step_loses_no_output(lab, mode):
    script = f"""
        trap 'echo last words; exit' TERM
        echo "out ${{SLURM_RESTART_COUNT:-0}}"; echo "err ${{SLURM_RESTART_COUNT:-0}}" >&2
        srun {shlex.join(REQUEUE)} true >/dev/null &
        wait
        """
    job = submit(lab, "-N3", "--error=my err-%4j", *mode, script=script + TRAIN)
    end = outcome(lab, job)
    errors = lab.scratch / f"my err-{job:0>4}"
    assert end.ran_without("n2", 3) and end.text.startswith("out 0\nlast words\nout 1\n"), end.text
    assert [line for line in errors.read_text().splitlines() if line.startswith("err ")] == ["err 0", "err 1"]
    assert {file.name for file in lab.scratch.iterdir()} == {"job.sh", "out", errors.name, f"rdma-probe-{job}-0.json"}


@pytest.mark.slow
def test_a_task_of_an_array_is_requeued_alone(lab):
    """The last task has the array's own number, and the first still runs when that one meets the fault."""
    lab.mend("n2", 1)
    script = TRAIN + 'echo "restarts=${SLURM_RESTART_COUNT:-0}"; touch done$SLURM_ARRAY_TASK_ID\n' \
                     "for i in $(seq 600); do [ -e done2 ] || sleep 0.1; done"
    job = submit(lab, "-N3", "-x", "n5", "--array=1-2", "--output=out%a", "--hold", *REQUEUE, script=script)
    lab.run(["scontrol", "release", f"{job}_1"], user=USER, check=True)
    eventually((lab.scratch / "done1").exists, "the first task's start")
    lab.cut("n2", 1)
    lab.run(["scontrol", "release", f"{job}_2"], user=USER, check=True)
    end = outcome(lab, f"{job}_2", "out2")
    assert end.ran_without("n2", 3) and "restarts=1" in end.text and "requeueing job" in end.text, end.text
    assert "restarts=0" in (lab.scratch / "out1").read_text()


@pytest.mark.slow
def test_only_the_probes_own_requeues_count_and_hidden_nodes_are_no_obstacle(lab):
    lab.configure("PrivateData=nodes")
    script = f"""
        [ "$SLURM_RESTART_COUNT" ] || {{ scontrol requeue $SLURM_JOB_ID; sleep 60; }}
        srun {shlex.join(REQUEUE)} true || exit
        """
    end = run_job(lab, "-N3", script=script + TRAIN, env={"RDMA_PROBE_MAX_REQUEUES": "1"})
    assert end.ran_without("n2", 3), end.text


@pytest.mark.slow
def test_the_limit_counts_across_attempts(lab):
    lab.cut("n4", 1)
    assert_ended_for(run_job(lab, "-N3", *REQUEUE, env={"RDMA_PROBE_MAX_REQUEUES": "1"}), "requeued it 1 time")


@pytest.mark.parametrize("options, reason", [
    ("-N5", "would have only 4 left"), pytest.param("-N3 --no-requeue", "--no-requeue", marks=pytest.mark.slow),
    pytest.param("-w n[1-3]", "asked for n2", marks=pytest.mark.slow)])
def test_a_job_that_cannot_be_requeued_says_why_and_aborts(lab, options, reason):
    assert_ended_for(run_job(lab, *options.split(), *REQUEUE), reason)


@pytest.mark.parametrize("option, make, remove", [
    ("--reservation=three", f"create reservation ReservationName=three Nodes=n[1-3] Users={USER} StartTime=now "
                            "Duration=60", "delete ReservationName=three"),
    ("--constraint=three|none", "update NodeName=n[1-3] AvailableFeatures=three,none ActiveFeatures=three,none",
     "update NodeName=n[1-3] AvailableFeatures= ActiveFeatures=")], ids=["reservation", "feature"])
def test_a_job_whose_nodes_are_limited_is_not_left_in_the_queue(lab, option, make, remove):
    lab.run(["scontrol", *make.split()], check=True)
    try:
        assert_ended_for(run_job(lab, "-N3", "--time=5", option, *REQUEUE), "without n2, too few")
    finally:
        lab.end_jobs()
        lab.run(["scontrol", *remove.split()], check=True)


def test_an_interactive_step_cannot_be_requeued(lab):
    done = lab.run(["srun", "-N3", *REQUEUE, "echo", "ran"], user=USER)
    assert (done.returncode, done.stdout) == (1, "") and "not inside a batch job" in done.stderr
