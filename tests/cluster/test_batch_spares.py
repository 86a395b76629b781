"""A script cannot tell that its job had spares. Over TCP."""

import shutil

import pytest

from batching import (CHECK, ONE_STEP, PARALLEL_STEPS, PLACED_STEPS, TRAIN, VARIABLES, give_gpus, has_step_manager,
                      outcome, run_job, run_without_plugin, sbatch, submit)
from lab.cluster import STEP_MANAGER

ONE_SPARE = [*CHECK, "--rdma-spares=1"]
EVERYTHING = VARIABLES + ONE_STEP + PARALLEL_STEPS + PLACED_STEPS


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(100)
    return namespaces


@pytest.fixture
def shrinking(lab):
    if has_step_manager(lab):
        pytest.skip("a job with a step manager holds no spares")
    return lab


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("bad, layout, used", [
    ("n1", "--ntasks-per-node=2", "n2 n3 n4 n5"), ("n2", "", "n1 n3 n4 n5"), slow(None, "", "n1 n2 n3 n4"),
    slow("n1", "", "n2 n3 n4 n5"), slow("n1", "-c2", "n2 n3 n4 n5"), slow("n2", "--ntasks-per-node=2", "n1 n3 n4 n5")])
def test_the_script_runs_as_it_would_without_spares(lab, bad, layout, used):
    expected = run_without_plugin(lab, "-N4", *layout.split(), script=EVERYTHING).view
    if bad:
        lab.cut(bad, 1)
    end = run_job(lab, "-N5", *layout.split(), *ONE_SPARE, script=EVERYTHING)
    assert end.ran_on(used) and end.view == expected and "saw 4 steps from #3" in expected, end.text
    assert {file.name for file in lab.scratch.iterdir() if file.suffix != ".json"} == {"job.sh", "out"}


def test_totals_that_would_shrink_are_refused_wherever_they_are_written(lab):
    for options, script, env, advice in [("-n16", "", {}, "--ntasks-per-node"),
                                         ("", "#SBATCH --ntasks 16\n", {}, "--ntasks-per-node"),
                                         ("", "", {"SBATCH_GPUS": "10"}, "--gpus-per-node")]:
        done = sbatch(lab, "-N5", *options.split(), *ONE_SPARE, script=script + TRAIN, env=env)
        assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("bad", ["n1", "n3"])
def test_the_script_keeps_its_gpus(lab, bad):
    give_gpus(lab)
    layout = ["--gpus-per-node=2", "--ntasks-per-node=2"]
    script = TRAIN + """srun sh -c 'echo "saw GPUs $CUDA_VISIBLE_DEVICES of task $SLURM_PROCID"' | sort"""
    expected = run_without_plugin(lab, "-N4", *layout, script=script).view
    lab.cut(bad, 1)
    end = run_job(lab, "-N5", *layout, *ONE_SPARE, script=script)
    assert end.view == expected and bad not in end.nodes and "saw GPUs 0,1 of task 7" in expected, end.text


@pytest.mark.slow
@pytest.mark.parametrize("bad, used", [("n1", "n2 n3 n4"), ("n3", "n1 n2 n4")])
def test_mpirun_keeps_to_the_good_nodes(lab, bad, used):
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun, from openmpi-bin")
    lab.cut(bad, 1)
    end = run_job(lab, "-N4", "-x", "n5", "--ntasks-per-node=1", *ONE_SPARE,
                  script=VARIABLES + "mpirun --bind-to none sh -c 'echo saw task 0 on $(hostname)'")
    assert end.ran_on(used), end.text


@pytest.mark.parametrize("obstacle", ["enable_stepmgr", slow("disable_job_shrink")])
def test_where_jobs_cannot_shrink_the_spares_are_left_out_and_a_fault_requeues(lab, obstacle):
    if obstacle == "disable_job_shrink":
        lab.configure("SchedulerParameters=batch_sched_delay=0,sched_interval=1,disable_job_shrink")
    elif lab.run(["sbatch", "--stepmgr", "--version"]).returncode == 0:
        lab.configure(STEP_MANAGER)
    else:
        pytest.skip("Slurm has a step manager from 24.05")
    lab.cut("n2", 1)
    done = sbatch(lab, *ONE_SPARE, script="#SBATCH -N4\n" + EVERYTHING)
    assert f"under {obstacle}" in done.stderr and "--nodes=3" in done.stderr, done.stderr
    end = outcome(lab, done.stdout.strip())
    assert end.ran_without("n2", 3) and end.view == run_without_plugin(lab, "-N3", script=EVERYTHING).view, end.text


@pytest.mark.slow
def test_a_job_that_fails_to_shrink_comes_back_without_its_spares(shrinking):
    """The site forbids it while the job is queued."""
    job = submit(shrinking, "-N4", "--hold", *ONE_SPARE)
    conf = shrinking.conf / "slurm.conf"
    usual = conf.read_text()
    try:
        conf.write_text(usual.replace("SchedulerParameters=", "SchedulerParameters=disable_job_shrink,"))
        shrinking.run(f"scontrol reconfigure && scontrol release {job}", check=True)
        end = outcome(shrinking, job)
    finally:
        shrinking.configure()
    assert end.ran_on("n1 n2 n3") and "cannot give its spares back" in end.text, end.text
    assert "saw held #0 #1 #2" in end.view


@pytest.mark.slow
def test_a_job_that_names_its_nodes_comes_back_to_the_good_ones(shrinking):
    shrinking.cut("n1", 1)
    end = run_job(shrinking, "-w", "n[1,3-5]", *ONE_SPARE)
    assert end.ran_on("n3 n4 n5"), end.text


def test_a_bad_batch_host_ends_a_job_that_may_not_be_requeued(shrinking):
    shrinking.cut("n1", 1)
    end = run_job(shrinking, "-N4", "--no-requeue", *ONE_SPARE)
    assert (end.state, end.nodes) == ("FAILED 1", []) and "would run on n1" in end.text, end.text


def test_with_too_few_good_nodes_on_fail_decides(shrinking):
    shrinking.cut("n2", 1)
    shrinking.cut("n4", 1)
    end = run_job(shrinking, "-N5", *ONE_SPARE)
    assert end.state == "FAILED 1" and "only 3 of the 4 nodes" in end.text, end.text
    end = run_job(shrinking, "-N2", *CHECK, "--rdma-spares=2")
    assert end.state == "FAILED 2" and "leaves none of the job's 2 nodes" in end.text, end.text


@pytest.mark.slow
def test_an_untested_node_does_not_stop_a_job_whose_spare_covers_the_fault(shrinking):
    shrinking.cut("n2", 1)
    shrinking.on("n5", f"mount --bind /bin/false {shrinking.prefix}/bin/rdma-probe")
    try:
        end = run_job(shrinking, "-N5", *ONE_SPARE, "--rdma-args=--timeout 300ms --start-timeout 5s")
    finally:
        shrinking.on("n5", f"umount {shrinking.prefix}/bin/rdma-probe")
    assert end.ran_on("n1 n3 n4 n5") and "good=n[1,3-4] bad=n2" in end.text, end.text


@pytest.mark.slow
def test_each_task_of_an_array_shrinks_alone(lab):
    lab.cut("n2", 1)
    job = submit(lab, "-N4", "--array=1-2%1", "--output=out%a", *ONE_SPARE)
    for task in (1, 2):
        end = outcome(lab, f"{job}_{task}", f"out{task}")
        assert end.ran_without("n2", 3) and "saw held #0 #1 #2" in end.view, end.text


@pytest.mark.slow
def test_a_job_that_gave_its_spare_back_has_one_again_after_its_own_requeue(shrinking):
    script = TRAIN + '[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'
    end = run_job(shrinking, "-N3", *ONE_SPARE, script=script)
    assert end.ran_on("n1 n2") and "scan, 3 nodes" in end.text, end.text


@pytest.mark.slow
def test_a_step_can_requeue_a_job_that_has_given_its_spare_back(shrinking):
    """Five nodes are no longer to be had, and four will do."""
    shrinking.cut("n2", 2)
    step = "srun --rdma-probe --rdma-dev=rail2 --rdma-duration=30ms --rdma-on-fail=requeue true || exit\n"
    end = run_job(shrinking, "-N5", "--ntasks-per-node=2", *ONE_SPARE, script=step + TRAIN)
    if " 22.05" in shrinking.run(["sbatch", "--version"]).stdout:  # Without slurmdbd it never updates a shrunk job.
        assert end.state == "FAILED 1" and "cannot be requeued" in end.text and "DB index" in end.text, end.text
    else:
        assert end.ran_on("n1 n3 n4 n5") and "saw NTASKS=8" in end.view, end.text
