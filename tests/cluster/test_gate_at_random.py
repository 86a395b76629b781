"""Cancellations, kills and suspensions at random moments of a gated step, on a fabric with a cut link. Over TCP."""

import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gating import GatedStep
from probing import agents_on

MBIT = 40
# A little more than an undisturbed step takes.
LATEST_MOMENT_S = 2.5
CANCELLATIONS = [("job", "TERM"), ("job", "KILL"), ("srun", "TERM"), ("srun", "KILL"), ("coordinator", "TERM"),
                 ("agent", "TERM")]
CRASHES = [("coordinator", "KILL"), ("agent", "KILL")]
SUSPENSIONS = [("job", "STOP"), ("srun", "STOP"), ("coordinator", "STOP"), ("agent", "STOP")]
DISTURBANCES = CANCELLATIONS + CRASHES + SUSPENSIONS


def when_there(step, find):
    """What `find` gives once the step has it, or nothing if the step ends first."""
    deadline = time.monotonic() + 60
    while not (found := find()) and step.srun.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def disturb(step, target, name, node, pause_s):
    if target == "job":
        job = when_there(step, step.job)
        commands = {"TERM": ["scancel"], "KILL": ["scancel", "--signal=KILL"], "STOP": ["scontrol", "suspend"],
                    "CONT": ["scontrol", "resume"]}
        pause_s += 2  # which Slurm leaves between its warning and the stop

        def send(what):
            return job and step.lab.run([*commands[what], job])
    elif target == "srun":
        if name == "STOP":  # An srun that is stopped while it is being given its nodes can lose its job.
            when_there(step, lambda: step.waiting_tasks(node))

        def send(what):
            step.srun.send_signal(signal.Signals[f"SIG{what}"])
    else:
        pids = when_there(step, step.coordinators if target == "coordinator" else lambda: agents_on(step.lab, node))

        def send(what):
            step.signal(what, pids)
    send(name)
    if name == "STOP":
        time.sleep(pause_s)
        send("CONT")


def run_trial(lab, nodes, seed):
    choose = random.Random(seed)
    disturbance = DISTURBANCES[seed % len(DISTURBANCES)]
    # A crash may leave the fault unproved, and then only `strict` stops the command.
    on_fail = choose.choice(["strict", "abort", "warn"] if disturbance in CANCELLATIONS
                            else ["strict", "abort"] if disturbance in SUSPENSIONS else ["strict"])
    # `warn` rightly starts the command after any verdict, so there the cancellation must come first.
    duration = "100s" if on_fail == "warn" else "800ms"
    step = GatedStep(lab, nodes, "--ntasks-per-node=2", "--rdma-dev=rail1,rail2", "--rdma-test=send_bw",
                     f"--rdma-duration={duration}", f"--rdma-on-fail={on_fail}", "--rdma-args=--timeout 300ms")
    time.sleep(choose.uniform(0, LATEST_MOMENT_S))
    disturb(step, *disturbance, choose.choice(nodes), choose.uniform(0.3, 1.5))
    done = step.wait()
    # An srun that is killed very early leaves its allocation behind, with or without the plugin.
    lab.run(["scancel", f"--name={step.name}"])
    story = f"seed {seed}, {disturbance} under {on_fail}, status {done.returncode}:\n{done.stderr}"
    assert not step.command_started and done.returncode != 0 and "starting the command" not in done.stderr, story
    assert disturbance not in SUSPENSIONS or done.returncode == 1, story
    report = json.loads(step.report_path.read_text()) if step.report_path.exists() else {"results": [], "findings": []}
    for result in report["results"]:
        if result["status"] == "ok" and "bandwidth_gbps" in result:
            assert result["bandwidth_gbps"] * 1000 == pytest.approx(lab.goodput_mbit(MBIT, "tcp"), rel=0.2), story
    assert all(finding.get("device") != "rail1" for finding in report["findings"]), story


def run_trials(lab, seeds):
    """Each pair of nodes takes its share of them, side by side."""
    pairs = list(zip(lab.nodes[::2], lab.nodes[1::2]))
    lab.shape_all(MBIT)
    for _, second in pairs:
        lab.cut(second, 2)
    waiting = iter(seeds)

    def work(pair):
        for seed in waiting:
            run_trial(lab, list(pair), seed)

    with ThreadPoolExecutor(len(pairs)) as pool:
        list(pool.map(work, pairs))


def test_each_disturbance_once(namespaces):
    run_trials(namespaces, range(len(DISTURBANCES)))


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(100, 300, 50))
def test_two_hundred_disturbances(make_namespaces, first_seed):
    run_trials(make_namespaces(8), range(first_seed, first_seed + 50))
