"""Whether the command starts when the job is cancelled or suspended, or a part of the probe fails. Over TCP."""

import contextlib
import signal
import time

import pytest

from gating import ENDLESS, GatedStep
from lab import USER
from lab.slurm import STOP_DAEMON
from probing import BRIEF, agents_on, eventually, probe, run_without_plugin, stand_in
from standins import ANY_SPEED

PAIR = ["n1", "n2"]
MBIT = 100
RAIL = ["--rdma-dev=rail1", *BRIEF]
QUICK_TO_FAIL = "--rdma-args=--timeout 300ms"


@pytest.fixture(autouse=True)
def _shaped(namespaces):
    namespaces.shape_all(MBIT)


def with_fault(lab, build_dir, fault):
    return {"LD_PRELOAD": str(stand_in(lab, build_dir, "system_faults")), "SYSTEM_FAULT": fault}


@contextlib.contextmanager
def slurmd_with(lab, node, environment):
    def restart(settings):
        lab.end_jobs()
        lab.on(node, STOP_DAEMON.format("slurmd") + f"env {settings} slurmd")
        eventually(lambda: "Slurmd PID" in lab.on(node, "scontrol show slurmd", check=False).stdout, "slurmd's start")

    restart(" ".join(f"{name}={value}" for name, value in environment.items()))
    try:
        yield
    finally:
        restart("")


CANCELLATIONS = {
    "scancel": lambda step: step.lab.run(["scancel", step.job()], check=True),
    "scancel of the step": lambda step: step.lab.run(["scancel", f"{step.job()}.0"], check=True),
    "SIGTERM to srun": lambda step: step.srun.send_signal(signal.SIGTERM),
    "SIGTERM to the coordinator": lambda step: step.signal("TERM", step.coordinators()),
    "SIGTERM reaching one agent first": lambda step: step.signal("TERM", agents_on(step.lab, "n2")),
}


@pytest.mark.parametrize("how", CANCELLATIONS)
def test_a_cancelled_step_never_starts_its_command_and_says_so(namespaces, how):
    step = GatedStep(namespaces, PAIR, *ENDLESS, "--rdma-on-fail=warn", "--rdma-fault-status=75").await_traffic()
    CANCELLATIONS[how](step)
    run = step.finish().expect(3)
    cause, outcome = run.process.stderr.splitlines()[-2:]
    assert "cancelled" in cause and "not started" in outcome and "starting the command" not in run.text
    assert not step.command_started


@pytest.mark.slow
def test_the_time_limit_is_a_cancellation(namespaces):
    step = GatedStep(namespaces, PAIR, *ENDLESS, "--rdma-on-fail=warn", "--time=1")
    assert "the step was cancelled" in step.finish().expect(3).text and not step.command_started


def test_srun_and_the_coordinator_killed_together_are_a_cancellation(namespaces):
    step = GatedStep(namespaces, PAIR, *ENDLESS, "--rdma-on-fail=warn").await_traffic()
    # With srun's own clean-up process, so that Slurm does not end the tasks.
    sruns = [int(pid) for pid in namespaces.run(["pgrep", "-f", f"^srun .*{step.name}"]).stdout.split()]
    step.signal("STOP", sruns)
    step.signal("KILL", step.coordinators() + sruns)
    step.wait()
    assert not step.command_started


@pytest.mark.slow
@pytest.mark.parametrize("on_fail, status", [("abort", 0), ("strict", 75)])
def test_a_coordinator_that_dies_alone_leaves_the_step_untested(namespaces, on_fail, status):
    step = GatedStep(namespaces, PAIR, *ENDLESS, f"--rdma-on-fail={on_fail}", "--rdma-fault-status=75").await_traffic()
    step.signal("KILL", step.coordinators())
    assert step.wait().returncode == status and step.command_started == (status == 0)


@pytest.mark.slow
def test_a_node_whose_agent_froze_starts_its_command_late(namespaces):
    step = GatedStep(namespaces, PAIR, *ENDLESS, "--label", "sh", "-c", 'hostname; "$@"', "sh").await_traffic()
    step.signal("STOP", agents_on(namespaces, "n2"))
    run = step.finish().expect(0)
    assert run.warned("agent-lost") == ["n2"] and sorted(run.process.stdout.splitlines()) == ["0: n1", "1: n2"]


@pytest.mark.parametrize("in_batch_job", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_suspended_job_is_measured_again_and_its_agents_are_not_lost(namespaces, in_batch_job):
    """In a batch job srun and the coordinator are stopped too."""
    namespaces.cut("n2", 2)
    step = GatedStep(namespaces, PAIR, "--rdma-dev=rail1,rail2", "--rdma-test=send_bw", "--rdma-duration=4s",
                     QUICK_TO_FAIL, in_batch_job=in_batch_job).await_traffic()
    namespaces.run(["scontrol", "suspend", step.job()], check=True)
    agents = ",".join(str(pid) for node in PAIR for pid in agents_on(namespaces, node))
    eventually(lambda: set(namespaces.run(["ps", "-o", "s=", "-p", agents]).stdout.split()) == {"T"}, "the suspension")
    time.sleep(11)  # its length is the point: an agent may be silent for 10 s
    namespaces.run(["scontrol", "resume", step.job()], check=True)
    run = step.finish().expect(1)
    assert not step.command_started and not run.warned("agent-lost") and run.results("send_bw")
    for result in run.results("send_bw"):
        assert result["bandwidth_gbps"] * 1000 == pytest.approx(namespaces.goodput_mbit(MBIT, "tcp"), rel=0.2)


def test_a_stalled_file_system_does_not_hold_up_the_verdict(namespaces, build_dir):
    stalled = namespaces.scratch / "stalled"
    stalled.touch()
    namespaces.cut("n2", 1)
    step = GatedStep(namespaces, PAIR, *RAIL, QUICK_TO_FAIL, env=with_fault(namespaces, build_dir, "stalled-disk"))
    assert any("Verdict: " in line for line in step.srun.stderr)
    assert not step.waiting_tasks("n1") and not step.waiting_tasks("n2") and not step.report_path.exists()
    stalled.unlink()
    assert step.finish().expect(1).report["verdict"] == "faulty" and not step.command_started


def test_the_command_can_read_the_report(namespaces):
    argv = ["srun", "--rdma-probe", "-N2", *RAIL, "--rdma-output=r.json", "grep", "-c", "healthy", "r.json"]
    done = namespaces.run(argv, user=USER, check=True)
    assert len(done.stdout.split()) == 2


def test_the_policy_holds_on_a_node_without_shared_memory(namespaces, build_dir):
    tasks = ["-w", "n1,n2", "--ntasks-per-node=3", *RAIL, QUICK_TO_FAIL, "hostname"]
    with slurmd_with(namespaces, "n2", with_fault(namespaces, build_dir, "no-shared-memory")):
        assert probe(namespaces, *tasks).expect(0).process.stdout.count("n2") == 3
        namespaces.cut("n2", 1)
        assert probe(namespaces, *tasks).expect(1).process.stdout == ""


def test_strict_holds_on_a_node_where_the_plugin_itself_fails(namespaces, build_dir):
    with slurmd_with(namespaces, "n2", with_fault(namespaces, build_dir, "no-sockets")):
        done = namespaces.run(["srun", "--rdma-probe", "-w", "n2", "-n2", "--rdma-on-fail=strict",
                               "--rdma-fault-status=75", "hostname"], user=USER)
    assert (done.returncode, done.stdout) == (75, "") and "cannot create a socket" in done.stderr


def test_a_node_that_cannot_run_its_agent_waits_for_the_verdict(namespaces):
    alone = namespaces.scratch / "spank_rdma_probe.so"
    alone.write_bytes(namespaces.plugin.read_bytes())
    namespaces.set_plugstack(f"optional {alone}\n", node="n3")
    namespaces.cut("n2", 1)
    run = probe(namespaces, "-w", "n[1-3]", *RAIL, QUICK_TO_FAIL, "hostname").expect(1)
    assert run.warned("agent-failed") == ["n3"] and run.process.stdout == ""


def test_a_node_without_the_plugin_waits_for_the_verdict(namespaces):
    namespaces.set_plugstack("", node="n3")
    script = 'echo "$SLURMD_NODENAME $# $(cat) $(grep -c verdict r.json) $(env | grep -ci rdma_probe)"'
    step = ["srun", "--rdma-probe", "-w", "n[1-3]", "--ntasks-per-node=2", *RAIL, QUICK_TO_FAIL, "--rdma-output=r.json",
            "sh", "-c", script, "sh", "", "a b"]
    done = namespaces.run(step, user=USER, input="fed", check=True)
    assert sorted(done.stdout.splitlines()) == sorted([f"n{number} 2 fed 1 0" for number in (1, 2, 3)] * 2), done.stderr
    namespaces.cut("n2", 1)
    done = namespaces.run(step, user=USER)
    assert (done.returncode, done.stdout) == (1, "") and "the command is not started" in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("how, on_fail, status",
                         [("scancel", "warn", 3), ("crash", "abort", 0), ("crash", "strict", 75)])
def test_a_node_without_the_plugin_follows_the_policy_when_no_verdict_comes(namespaces, how, on_fail, status):
    namespaces.set_plugstack("", node="n3")
    step = GatedStep(namespaces, [*PAIR, "n3"], *ENDLESS, f"--rdma-on-fail={on_fail}", "--rdma-fault-status=75",
                     "--label", "sh", "-c", 'hostname; "$@"', "sh").await_traffic()
    CANCELLATIONS[how](step) if how in CANCELLATIONS else step.signal("KILL", step.coordinators())
    done = step.wait()
    assert (done.returncode, len(done.stdout.splitlines())) == (status, 0 if status else 3), done.stderr


def test_no_message_is_lost_when_the_kernel_lacks_buffers(namespaces, build_dir):
    namespaces.set_config(ANY_SPEED.read_text())
    done = namespaces.run("rdma-probe run --launcher local -d mgmt -D 30ms --start-timeout 20", user=USER,
                          env=with_fault(namespaces, build_dir, "no-buffers"))
    assert done.returncode == 0 and "send_bw" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_a_server_that_hangs_is_named_and_its_client_is_not(namespaces, build_dir):
    preload = ",".join(f"{name}={value}" for name, value in with_fault(namespaces, build_dir, "stuck-server").items())
    run = run_without_plugin(namespaces, "-w", "n1,n2", "-d", "rail1", f"--launcher-args=--export=ALL,{preload}")
    assert run.expect(3).warned("agent-lost") == ["n1"]


def test_an_agent_changes_its_environment_only_before_it_has_threads(namespaces, build_dir):
    preload = ",".join(f"{name}={value}" for name, value in with_fault(namespaces, build_dir, "unsafe-setenv").items())
    run_without_plugin(namespaces, "-w", "n1,n2", "-d", "rail1", f"--launcher-args=--export=ALL,{preload}").expect(0)
