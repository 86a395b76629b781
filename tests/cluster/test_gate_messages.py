"""What the user reads, and what srun ends with, when the gate stops a step or no probe takes place. Over TCP."""

import re
import shlex
import signal

import pytest

from lab import USER
from probing import BLOCKED_PORTS, BRIEF, eventually, probe

RAIL = ["--rdma-dev=rail1", *BRIEF]
GATE = ["srun", "--rdma-probe", *RAIL, "--rdma-args=--timeout 300ms"]
# Runs its arguments, and then the last line that they printed.
THEN_THE_SUGGESTION = 'if "$@" 2>said; then exit 9; fi; sh -c "$(tail -n1 said | sed s/COMMAND/hostname/)"'


@pytest.fixture(autouse=True)
def _shaped(namespaces):
    namespaces.shape_all(200)


@pytest.mark.parametrize("job, step, hosts", [
    ("", "-N4 --ntasks-per-node=2 hostname", "n1 n1 n3 n3 n4 n4 n5 n5"),
    ("", "-lN4 -w n[1-4] sh -c 'echo; hostname'", "n1 n3 n4"),
    ("salloc -N4 -n8 --ntasks-per-node=2", "hostname", "n1 n1 n3 n3 n4 n4"),
    ("salloc -N4", "", "n1 n3 n4"),
])
def test_the_last_lines_name_the_fault_and_a_command_that_works_there(namespaces, job, step, hosts):
    namespaces.cut("n2", 1)
    argv = [*job.split(), "sh", "-c", THEN_THE_SUGGESTION, "sh", *GATE, *shlex.split(step)]
    done = namespaces.run(argv, user=USER)
    said = (namespaces.scratch / "said").read_text()
    assert done.returncode == 0, said + done.stderr
    assert sorted(re.findall(r"^(?:\d: )?(n\d)$", done.stdout, re.MULTILINE)) == hosts.split()
    assert said.count("srun: error") <= 1
    assert any(re.search("faulty: .*n2", line) for line in said.splitlines()[-4:]), said


def test_fault_status_tells_a_stopped_step_from_its_commands_failure(namespaces):
    argv = [*GATE, "-w", "n1,n2", "--ntasks-per-node=2", "--job-name=stopped", "--rdma-fault-status=75"]
    assert namespaces.run([*argv, "false"], user=USER).returncode == 1
    namespaces.end_jobs()
    namespaces.cut("n2", 1)
    assert namespaces.run([*argv, "false"], user=USER).returncode == 75
    assert "ExitCode=75:0" in namespaces.run("scontrol -o show job | grep stopped | tail -n1").stdout
    assert namespaces.run(argv, user=USER).returncode == 1


def test_messages_spell_options_as_the_user_types_them(namespaces):
    assert "--rdma-qps: '0'" in namespaces.run(["srun", "--rdma-probe", "--rdma-qps=0"]).stderr
    assert " --qps: '0'" in namespaces.run(["rdma-probe", "run", "--qps=0"]).stderr
    namespaces.set_firewall(f"iifname != lo tcp dport {BLOCKED_PORTS} reject with tcp reset")
    run = probe(namespaces, "-w", "n1,n2", *RAIL, f"--rdma-args=--port-range {BLOCKED_PORTS}").expect(3)
    assert all("--rdma-args=--port-range" in text for text in (run.process.stdout, run.process.stderr))


def test_a_run_interrupted_in_the_queue_says_why_it_was_queued(namespaces):
    namespaces.run("scontrol update NodeName=n2 State=DRAIN Reason=test", check=True)
    try:
        run = namespaces.start(["rdma-probe", "run", "-w", "n1,n2"], user=USER)
        eventually(lambda: re.search("ReqNodeNotAvail|DRAINED", namespaces.run("squeue -h -o%r").stdout), "a reason")
        run.send_signal(signal.SIGINT)
        text = " ".join(" ".join(run.communicate(timeout=60)).split())
    finally:
        namespaces.run("scontrol update NodeName=n2 State=RESUME", check=True)
    assert run.returncode == 3 and "firewall" not in text
    assert re.search(r"job \d+ was still queued.*(ReqNodeNotAvail|DRAINED)", text), text
    namespaces.wait_for_empty_queue()


def test_a_full_disk_does_not_change_what_is_said_of_the_fabric(namespaces):
    namespaces.run("mkdir full && mount -t tmpfs -o size=4k full full && fallocate -l 4k full/filler", check=True)
    try:
        argv = [*GATE, "-N2", "--rdma-output=full/r.json"]
        env = {"TMPDIR": str(namespaces.scratch)}
        alone = namespaces.run(argv, user=USER, env=env)
        gated = namespaces.run([*argv, "--rdma-on-fail=strict", "hostname"], user=USER, env=env)
    finally:
        namespaces.run("umount full", check=True)
    assert (alone.returncode, gated.returncode, len(gated.stdout.split())) == (3, 0, 2)
    for done in alone, gated:
        assert done.stderr.count("No space left") == 1 and "results are saved in" in done.stderr
        assert "Verdict: healthy" in done.stdout + done.stderr and "not known" not in done.stderr


def test_a_report_that_cannot_be_printed_is_one_line_and_no_success(namespaces):
    done = namespaces.run(shlex.join([*GATE, "-N2"]) + " >/dev/full", user=USER)
    assert done.returncode == 3 and len(done.stderr.splitlines()) == 1 and "No space left" in done.stderr


def test_an_srun_that_launches_no_step_does_not_succeed(namespaces):
    done = namespaces.run([*GATE, "--test-only", "-N2", "hostname"], user=USER)
    assert done.returncode == 3 and "launched no step" in done.stderr


def test_an_asynchronous_step_is_refused(namespaces):
    if "--async" not in namespaces.run(["srun", "--help"]).stdout:
        pytest.skip("srun has --async from Slurm 26.05")
    done = namespaces.run(["salloc", "-N2", *GATE, "--async", "hostname"], user=USER)
    assert done.returncode == 2 and "--async" in done.stderr
