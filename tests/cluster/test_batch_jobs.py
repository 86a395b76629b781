"""`sbatch --rdma-probe` and the site's min_nodes: the check runs on the whole job, or the job says so. Over TCP."""

import json
import shutil

import pytest

from batching import CHECK, TRAIN, give_gpus, outcome, run_job, sbatch, submit
from lab import USER
from probing import agent_variables, agents_on, eventually


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(100)
    return namespaces


def test_an_sbatch_line_checks_once_and_tells_the_script(lab):
    script = "".join(f"#SBATCH '{option}'\n" for option in [*CHECK, "--rdma-output=%j/%s-%%.json"])
    job = submit(lab, "-N3", script=script + TRAIN + "env | grep -i spank.*rdma; true")
    end = outcome(lab, job)
    assert end.ran_on("n1 n2 n3") and end.text.count("Verdict: healthy") == 1, end.text
    assert "good=n[1-3] bad=\n" in end.text and "SPANK" not in end.text and "warning" not in end.text
    assert json.loads((lab.scratch / job / "batch-%.json").read_text())["job_id"] == job


def test_a_fault_stops_the_script_unless_it_only_warns_whatever_is_exported(lab):
    lab.cut("n2", 1)
    (lab.scratch / "variables").write_text("PATH=/usr/bin\0")
    end = run_job(lab, "-N4", "--export-file=variables", *CHECK, "--rdma-fault-status=42")
    assert (end.state, end.nodes) == ("FAILED 42", []), end.text
    assert "faulty: NIC n2 rail1, unreachable" in end.text and "the script is not started" in end.text
    end = run_job(lab, "-N4", "--export=NONE", *CHECK, "--rdma-on-fail=warn")
    assert end.state == "COMPLETED 0" and "good=n[1,3-4] bad=n2" in end.text, end.text


def test_bad_options_are_refused_before_the_job_is_queued(namespaces):
    for options, complaint in [
            ("--rdma-probe --rdma-size=huge", "--rdma-size"),
            ("--rdma-probe --rdma-output=a.txt", "cannot tell the format"),
            ("--rdma-spares=1", "--rdma-spares needs --rdma-probe"),
            ("-N1 : -N2 --rdma-probe", "give the probe's options there"),
            ("-N2 --rdma-probe --rdma-spares=1 : -N1", "heterogeneous job cannot have spares")]:
        done = sbatch(namespaces, *options.split())
        assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr, done.stderr
    done = namespaces.run(["srun", "--rdma-probe", "--rdma-spares=1", "true"], user=USER)
    assert done.returncode == 2 and "--rdma-spares is for sbatch" in done.stderr


@pytest.mark.slow
def test_every_component_of_a_heterogeneous_job_is_checked(lab):
    """Only the backfill scheduler starts such a job."""
    lab.configure("SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1")
    options = ["-w", "n1,n2", *CHECK, "--rdma-output=r.json", ":", "-w", "n[3-5]"]
    end = run_job(lab, *options)
    assert end.state == "COMPLETED 0" and "good=n[1-5] bad=\n" in end.text, end.text
    reports = [json.loads((lab.scratch / name).read_text()) for name in ("r.json", "r+1.json")]
    assert [[node["name"] for node in report["nodes"]] for report in reports] == [["n1", "n2"], ["n3", "n4", "n5"]]
    lab.cut("n4", 1)
    end = run_job(lab, *options, "--rdma-probe")
    assert (end.state, end.nodes) == ("FAILED 1", []) and "faulty: NIC n4 rail1" in end.text, end.text


@pytest.mark.slow
def test_scrontab_refuses_options_that_it_would_drop(lab):
    if not shutil.which("scrontab"):
        pytest.skip("Debian has scrontab from its release 13")
    lab.configure("ScronParameters=enable")
    (lab.scratch / "table").write_text("#SCRON -N2 --rdma-probe\n0 0 1 1 * true\n")
    done = lab.run(["scrontab", "table"], user=USER)
    assert done.returncode != 0 and "scrontab would drop --rdma-probe" in done.stderr, done.stderr
    assert not lab.run(["squeue", "--noheader"], check=True).stdout


def test_the_steps_tell_of_a_batch_host_without_the_plugin(lab):
    lab.set_plugstack("", node="n1")
    end = run_job(lab, "-N3", *CHECK)
    assert end.ran_on("n1 n2 n3") and end.text.count("warning: the job was not checked") == 1, end.text
    end = run_job(lab, "-N3", *CHECK, script="srun hostname", env={"RDMA_PROBE_ON_FAIL": "strict"})
    assert end.state == "FAILED 3" and "the job was not checked" in end.text and "\nn2\n" not in end.text, end.text


@pytest.mark.parametrize("layout", [
    "-n4 --gpus-per-task=1 -c2", *(pytest.param(layout, marks=pytest.mark.slow) for layout in [
        "--gpus=4 --ntasks-per-gpu=2", "--gres=gpu:2 --gpu-bind=single:1 -n8 -m plane=4", "--exclusive"])])
def test_the_check_has_the_whole_allocation_and_none_of_the_scripts_step_options(lab, layout):
    give_gpus(lab)
    inherited = {"SLURM_MEM_PER_CPU": "1", "SLURM_MEM_PER_GPU": "1", "SLURM_TASK_PROLOG": "/none", "SLURM_EXACT": "1",
                 "PYXIS_CONTAINER_IMAGE": "x", "NCCL_DEBUG": "WARN"}
    job = submit(lab, "-N2", *layout.split(), *CHECK, "--rdma-duration=100s", env=inherited, script="true")
    eventually(lambda: agents_on(lab, "n2") or "script" in lab.run(["cat", "out"]).stdout, "the agents' start")
    assert len(agents_on(lab, "n2")) == 1, outcome(lab, job).text
    agent = agent_variables(lab, "n2")
    assert (agent["CUDA_VISIBLE_DEVICES"], agent["SLURM_CPUS_ON_NODE"]) == ("0,1", "4")
    assert inherited.keys() & agent.keys() == {"NCCL_DEBUG"}


@pytest.mark.parametrize("repetition", [0, *(pytest.param(number, marks=pytest.mark.slow) for number in range(1, 6))])
def test_a_job_that_is_cancelled_during_its_check_says_that_its_script_does_not_start(lab, repetition):
    job = submit(lab, "-N3", *CHECK, "--rdma-on-fail=warn", "--rdma-duration=100s")
    eventually(lambda: agents_on(lab, "n3"), "the agents' start")
    lab.run(["scancel", job], user=USER, check=True)
    end = outcome(lab, job)
    assert end.state.startswith("CANCELLED") and "good=" not in end.text, end.text
    assert "the script is not started" in end.text and "starting the script" not in end.text, end.text


def test_min_nodes_checks_large_jobs_and_only_a_fault_with_the_sites_on_fail_stops_one(lab):
    lab.set_plugstack(f"optional {lab.plugin} min_nodes=3\n")
    settings = '[probe]\ndev = "rail1"\nduration = "30ms"\ntimeout = "300ms"\n'
    lab.set_config(settings)
    lab.cut("n2", 1)
    assert "min_nodes" not in lab.run(["rdma-probe", "doctor"]).stdout
    for options in (["-N2"], ["-N3", "--rdma-probe=off"]):
        end = run_job(lab, *options)
        assert end.state == "COMPLETED 0" and "rdma-probe" not in end.text, end.text
    end = run_job(lab, "-N3", env={"RDMA_PROBE_ON_FAIL": "abort"})
    assert end.state == "COMPLETED 0" and "bad=n2" in end.text and "warning: starting the script" in end.text, end.text
    lab.set_config(settings + 'on_fail = "strict"\n')
    assert run_job(lab, "-N3").state == "FAILED 1"
    for mishap in ({"RDMA_PROBE_SIZE": "huge"}, {"RDMA_PROBE_DEV": "none"}, {"RDMA_PROBE_OUTPUT": "/none/a.json"}):
        end = run_job(lab, "-N3", env=mishap)
        assert end.ran_on("n1 n2 n3"), end.text
