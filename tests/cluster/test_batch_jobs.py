"""`sbatch --rdma-probe`, spares, requeueing and the site's min_nodes, as an ordinary user. Over TCP."""

import json
import shutil

import pytest

from lab import USER
from lab.errors import wait_until
from probing import BRIEF, agents_on, eventually

QUICK = ["--rdma-dev=rail1", *BRIEF, "--rdma-args=--timeout 300ms"]
# What a training script looks at, and where its tasks run.
TRAIN = """
echo "good=$RDMA_PROBE_GOOD_NODES bad=$RDMA_PROBE_BAD_NODES list=$SLURM_JOB_NODELIST nodes=$SLURM_JOB_NUM_NODES"
echo "tasks=$SLURM_NTASKS each=$SLURM_TASKS_PER_NODE held=$(squeue -h -j $SLURM_JOB_ID -o %N | head -1)"
srun /bin/sh -c 'echo "task on $SLURMD_NODENAME of $SLURM_NNODES in $SLURM_JOB_NODELIST"'
"""


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(100)
    return namespaces


@pytest.fixture
def requeueing(lab):
    """A requeued job waits until its old credentials have expired."""
    lab.configure("AuthInfo=cred_expire=5")
    return lab


def submit(lab, *options, script=TRAIN, env=None):
    (lab.scratch / "job.sh").write_text("#!/bin/bash\n" + script)
    argv = ["sbatch", "--parsable", "--output=out", *options, "job.sh"]
    return lab.run(argv, user=USER, env=env, check=True).stdout.strip()


def queue_is_empty(lab):
    """squeue can fail to read the controller's answer, which says nothing about the queue."""
    listing = lab.run(["squeue", "--noheader"])
    return listing.returncode == 0 and not listing.stdout


def outcome(lab, job, name="out"):
    """The job's state and exit status, and its output."""
    wait_until(lambda: queue_is_empty(lab), 120,
               lambda: lab.run(["scontrol", "show", "job"]).stdout + (lab.scratch / name).read_text())
    state, code = lab.run(["squeue", "-h", "--states=all", "-j", job, "-O", "State,exit_code"]).stdout.split()[:2]
    status = int(code.split(":")[0])
    return f"{state} {status >> 8 if status > 255 else status}", (lab.scratch / name).read_text()


def run_job(lab, *options, **more):
    return outcome(lab, submit(lab, *options, **more))


def task_nodes(text):
    return " ".join(sorted(line.split()[2] for line in text.splitlines() if line.startswith("task on")))


def test_an_sbatch_line_checks_once_and_tells_the_script(lab):
    script = "".join(f"#SBATCH '{option}'\n" for option in ["--rdma-probe", "--rdma-output=%j/%s-%%.json", *QUICK])
    job = submit(lab, "-N3", script=script + TRAIN + "env | grep -i spank.*rdma; true")
    ending, text = outcome(lab, job)
    assert (ending, task_nodes(text), text.count("Verdict: healthy")) == ("COMPLETED 0", "n1 n2 n3", 1), text
    assert "good=n[1-3] bad= " in text and "SPANK" not in text
    assert json.loads((lab.scratch / job / "batch-%.json").read_text())["job_id"] == job


def test_a_fault_stops_the_script_unless_it_only_warns(lab):
    lab.cut("n2", 1)
    ending, text = run_job(lab, "-N4", "--rdma-probe", "--rdma-fault-status=42", *QUICK)
    assert (ending, "good=" in text) == ("FAILED 42", False), text
    assert "faulty: NIC n2 rail1, unreachable" in text and "the script is not started" in text
    ending, text = run_job(lab, "-N4", "--export=NONE", "--rdma-probe", "--rdma-on-fail=warn", *QUICK)
    assert ending == "COMPLETED 0" and "good=n[1,3-4] bad=n2" in text, text


@pytest.mark.parametrize("options, complaint", [
    (["sbatch", "--rdma-probe", "--rdma-size=huge", "--wrap=true"], "--rdma-size"),
    (["sbatch", "--rdma-probe", "--rdma-output=a.txt", "--wrap=true"], "cannot tell the format"),
    (["sbatch", "--rdma-spares=1", "--wrap=true"], "--rdma-spares needs --rdma-probe"),
    (["srun", "--rdma-probe", "--rdma-spares=1", "true"], "--rdma-spares is for sbatch")])
def test_bad_options_are_refused_before_the_job_is_queued(namespaces, options, complaint):
    done = namespaces.run(options, user=USER)
    assert done.returncode == 2 and complaint in done.stderr, done.stderr
    assert not namespaces.run(["squeue", "--noheader"]).stdout


@pytest.mark.parametrize("bad, used, held", [(None, "n[1-3]", "n[1-3]"), ("n2", "n[1,3-4]", "n[1,3-4]"),
                                             ("n1", "n[2-4]", "n[1-4]")])
def test_the_script_starts_on_good_nodes_and_unused_spares_are_given_back(lab, bad, used, held):
    if bad:
        lab.cut(bad, 1)
    script = TRAIN + 'srun -N1 -n1 -x n3 sh -c \'echo "alone on $SLURMD_NODENAME"\''
    ending, text = run_job(lab, "-N5", "--ntasks-per-node=2", "-n10", "--rdma-probe", "--rdma-spares=2", *QUICK,
                           script=script)
    nodes = lab.run(["scontrol", "show", "hostnames", used]).stdout.split()
    assert (ending, task_nodes(text)) == ("COMPLETED 0", " ".join(sorted(nodes * 2))), text
    assert f"list={used} nodes=3\ntasks=6 each=2(x3) held={held}\n" in text
    assert text.count(f"of 3 in {used}\n") == 6 and f"alone on {nodes[0]}" in text, text
    assert sorted(file.name for file in lab.scratch.iterdir()) == ["job.sh", "out"]


@pytest.mark.slow
@pytest.mark.parametrize("bad, used", [("n1", "n2 n3 n4"), ("n3", "n1 n2 n4")])
def test_mpirun_keeps_to_the_good_nodes(lab, bad, used):
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun, from openmpi-bin")
    lab.cut(bad, 1)
    ending, text = run_job(lab, "-N4", "--ntasks-per-node=1", "--rdma-probe", "--rdma-spares=1", *QUICK,
                           script="mpirun --bind-to none sh -c 'echo task on $(hostname)'")
    assert (ending, task_nodes(text)) == ("COMPLETED 0", used), text


def test_where_jobs_cannot_shrink_the_steps_still_keep_off_the_bad_node(lab):
    lab.configure("SchedulerParameters=batch_sched_delay=0,sched_interval=1,disable_job_shrink")
    lab.cut("n2", 1)
    ending, text = run_job(lab, "-N4", "--rdma-probe", "--rdma-spares=1", *QUICK)
    assert (ending, task_nodes(text)) == ("COMPLETED 0", "n1 n3 n4") and "keeps its unused nodes" in text, text


def test_with_too_few_good_nodes_on_fail_decides(lab):
    lab.cut("n2", 1)
    lab.cut("n4", 1)
    ending, text = run_job(lab, "-N5", "--rdma-probe", "--rdma-spares=1", *QUICK)
    assert ending == "FAILED 1" and "only 3 of the 4 nodes" in text, text
    ending, text = run_job(lab, "-N2", "--rdma-probe", "--rdma-spares=2", *QUICK)
    assert ending == "FAILED 2" and "leaves none of the job's 2 nodes" in text, text


def test_an_untested_node_does_not_stop_a_job_whose_spare_covers_the_fault(lab):
    lab.cut("n2", 1)
    lab.on("n5", f"mount --bind /bin/false {lab.prefix}/bin/rdma-probe")
    try:
        ending, text = run_job(lab, "-N5", "--rdma-probe", "--rdma-spares=1", *QUICK, "--rdma-args=--start-timeout 2s")
    finally:
        lab.on("n5", f"umount {lab.prefix}/bin/rdma-probe")
    assert ending == "COMPLETED 0" and "good=n[1,3-4] bad=n2 list=n[1,3-5]" in text, text


def test_the_last_task_of_an_array_shrinks_alone(lab):
    lab.cut("n2", 1)
    job = submit(lab, "-N4", "--array=1-2", "--output=out%a", "--rdma-probe", "--rdma-spares=1", *QUICK)
    for task in (1, 2):
        ending, text = outcome(lab, f"{job}_{task}", f"out{task}")
        assert ending == "COMPLETED 0" and len(task_nodes(text).split()) == 3 and "n2" not in task_nodes(text), text
        assert "keeps its unused" not in text


@pytest.mark.parametrize("bad, from_srun", [("n1", False), ("n2", True)])
def test_a_requeued_job_finishes_clear_of_the_bad_node_and_of_its_own_exclusions(requeueing, bad, from_srun):
    requeueing.cut(bad, 1)
    check = ["--rdma-probe", "--rdma-on-fail=requeue", *QUICK]
    script = TRAIN.replace("srun", "srun " + " ".join(f"'{word}'" for word in check)) if from_srun else TRAIN
    job = submit(requeueing, "-N3", "-x", "n4", *([] if from_srun else check), script=script + "echo end >>ends")
    ending, text = outcome(requeueing, job)
    assert (ending, task_nodes(text)) == ("COMPLETED 0", " ".join(sorted({"n1", "n2", "n3", "n5"} - {bad}))), text
    assert (requeueing.scratch / "ends").read_text() == "end\n"
    assert json.loads((requeueing.scratch / f"rdma-probe-{job}-0.json").read_text())["exclude"] == bad


def test_a_job_that_gave_its_spare_back_has_one_again_after_a_requeue(requeueing):
    script = TRAIN + '[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'
    ending, text = run_job(requeueing, "-N3", "--rdma-probe", "--rdma-spares=1", *QUICK, script=script)
    assert (ending, len(task_nodes(text).split())) == ("COMPLETED 0", 2) and "scan, 3 nodes" in text, text


def test_a_task_of_an_array_is_requeued_alone(requeueing):
    """The last task has the array's own number, and the first still runs when that one meets the fault."""
    script = TRAIN + 'echo "restarts=${SLURM_RESTART_COUNT:-0}"; touch done$SLURM_ARRAY_TASK_ID\n' \
                     "for i in $(seq 600); do [ -e done2 ] || sleep 0.1; done"
    job = submit(requeueing, "-N3", "-x", "n5", "--array=1-2", "--output=out%a", "--hold", "--rdma-probe",
                 "--rdma-on-fail=requeue", *QUICK, script=script)
    requeueing.run(["scontrol", "release", f"{job}_1"], user=USER, check=True)
    eventually((requeueing.scratch / "done1").exists, "the first task's start")
    requeueing.cut("n2", 1)
    requeueing.run(["scontrol", "release", f"{job}_2"], user=USER, check=True)
    ending, text = outcome(requeueing, f"{job}_2", "out2")
    assert (ending, task_nodes(text)) == ("COMPLETED 0", "n1 n3 n4") and "restarts=1" in text, text
    assert "restarts=0" in (requeueing.scratch / "out1").read_text()


@pytest.mark.parametrize("options, reason", [
    (["-N3", "--no-requeue"], "--no-requeue"), (["-N5"], "would have only 4 left"), (["-w", "n[1-3]"], "asked for n2"),
    (["-N3", "--export=ALL,RDMA_PROBE_MAX_REQUEUES=0"], "the limit of max-requeues")])
def test_a_job_that_cannot_be_requeued_says_why_and_aborts(lab, options, reason):
    lab.cut("n2", 1)
    ending, text = run_job(lab, *options, "--rdma-probe", "--rdma-on-fail=requeue", *QUICK)
    assert ending == "FAILED 1" and "cannot be requeued" in text and reason in text and "good=" not in text, text


def test_an_interactive_step_cannot_be_requeued(lab):
    lab.cut("n2", 1)
    done = lab.run(["srun", "-N3", "--rdma-probe", "--rdma-on-fail=requeue", *QUICK, "echo", "ran"], user=USER)
    assert (done.returncode, done.stdout) == (1, "") and "not inside a batch job" in done.stderr


def test_a_job_that_is_cancelled_during_its_check_never_starts_its_script(lab):
    job = submit(lab, "-N3", "--rdma-probe", "--rdma-on-fail=warn", "--rdma-duration=100s", script="echo started")
    eventually(lambda: agents_on(lab, "n3"), "the agents' start")
    lab.run(["scancel", job], user=USER, check=True)
    ending, text = outcome(lab, job)
    assert ending.startswith("CANCELLED") and "started\n" not in text, text


def test_min_nodes_checks_large_jobs_and_only_a_fault_with_the_sites_on_fail_stops_one(lab):
    lab.set_plugstack(f"optional {lab.plugin} min_nodes=3\n")
    settings = '[probe]\ndev = "rail1"\nduration = "30ms"\ntimeout = "300ms"\n'
    lab.set_config(settings)
    lab.cut("n2", 1)
    assert "min_nodes" not in lab.run(["rdma-probe", "doctor"]).stdout
    for options in (["-N2"], ["-N3", "--rdma-probe=off"]):
        ending, text = run_job(lab, *options)
        assert ending == "COMPLETED 0" and "rdma-probe" not in text, text
    ending, text = run_job(lab, "-N3", env={"RDMA_PROBE_ON_FAIL": "abort"})
    assert ending == "COMPLETED 0" and "bad=n2" in text and "warning: starting the script" in text, text
    lab.set_config(settings + 'on_fail = "strict"\n')
    assert run_job(lab, "-N3")[0] == "FAILED 1"
    for mishap in ({"RDMA_PROBE_SIZE": "huge"}, {"RDMA_PROBE_DEV": "none"}, {"RDMA_PROBE_OUTPUT": "/none/a.json"}):
        ending, text = run_job(lab, "-N3", env=mishap)
        assert (ending, task_nodes(text)) == ("COMPLETED 0", "n1 n2 n3"), text
