"""The site's min_nodes for jobs without a script: plain srun and salloc are checked once. Over TCP."""

import signal

import pytest

from batching import give_gpus, run_job
from lab import USER
from probing import agents_on, eventually

SETTINGS = '[probe]\ndev = "rail1"\nduration = "30ms"\ntimeout = "300ms"\n'
WARNING = "warning: starting the command although the fabric is faulty"


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(40)
    namespaces.set_plugstack(f"optional {namespaces.plugin} min_nodes=3\n")
    namespaces.set_config(SETTINGS)
    namespaces.cut("n2", 1)
    return namespaces


def run(lab, command, status=0, **options):
    done = lab.run(command, user=USER, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_a_large_srun_is_checked_and_keeps_its_input_and_output(lab):
    done = run(lab, "srun -w n[1-3] --exclusive cat", input="text\n")
    assert done.stdout == "text\n" * 3 and done.stderr.count(WARNING) == 1 and "n2" in done.stderr
    for options in ("-w n[1-2]", "-w n[1-3] --rdma-probe=off"):
        assert "rdma-probe" not in run(lab, f"srun {options} true").stderr
    lab.set_config(SETTINGS + 'on_fail = "abort"\n')
    done = run(lab, "srun -w n[1-3] echo ran", status=1)
    assert done.stdout == "" and "the command is not started" in done.stderr


def test_an_salloc_is_checked_whole_before_its_first_step_and_only_then(lab):
    done = run(lab, "salloc --quiet -w n[1-3] sh -c 'srun -N1 -n1 echo one; echo next >&2; srun echo all'")
    first, rest = done.stderr.split("next\n")
    assert done.stdout.split() == ["one", "all", "all", "all"] and WARNING in first and "rdma-probe" not in rest


def test_a_batch_job_that_opted_out_is_not_checked_at_its_first_step(lab):
    assert "rdma-probe" not in run_job(lab, "-w", "n[1-3]", "--rdma-probe=off", script="srun true").text


@pytest.mark.slow
@pytest.mark.parametrize("command", [
    "salloc -w n[1-3] sh -c 'srun --overlap true & srun --overlap true & srun --overlap true; wait'",
    "srun -w n[1-3] --rdma-probe --rdma-on-fail=warn true", "srun -w n[1-3] true : -w n[4-5] true",
    "salloc -w n[1-3] : -w n[4-5] sh -c 'srun --het-group=1 true; srun true'"])
def test_a_job_has_one_check(lab, command):
    assert run(lab, command).stderr.count(WARNING) == 1


@pytest.mark.slow
def test_the_check_runs_beside_a_step_that_has_all_the_gpus_and_memory(lab):
    give_gpus(lab, "SelectTypeParameters=CR_Core_Memory\n")
    assert WARNING in run(lab, "srun -w n[1-3] --exclusive --mem=0 --ntasks-per-node=2 --gpus-per-task=1 true").stderr


@pytest.mark.slow
def test_the_shell_of_an_salloc_comes_after_the_check(lab):
    lab.configure("LaunchParameters=use_interactive_step\n")
    done = run(lab, ["script", "-qec", "salloc -w n[1-3]", "/dev/null"], input="echo in $((6 * 7)); srun true; exit\n")
    assert done.stdout.count(WARNING) == 1 and done.stdout.index(WARNING) < done.stdout.index("in 42")


@pytest.mark.slow
def test_a_long_check_is_given_up_before_the_steps_credential_expires(lab):
    lab.configure("AuthInfo=cred_expire=10\n")
    lab.set_config(SETTINGS.replace("30ms", "100s"))
    assert run(lab, "srun -w n[3-5] echo ran").stdout == "ran\n" * 3


def test_a_signal_during_the_check_keeps_the_command_from_starting(lab):
    lab.set_config(SETTINGS.replace("30ms", "100s"))
    srun = lab.start(["srun", "-w", "n[3-5]", "echo", "ran"], user=USER)
    eventually(lambda: agents_on(lab, "n5"), "the agents' start")
    srun.send_signal(signal.SIGINT)
    out, err = srun.communicate(timeout=120)
    assert (srun.returncode, out) == (3, ""), err
