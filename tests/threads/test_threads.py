"""The agent and the coordinator under ThreadSanitizer, on a lab. `tests/sanitize threads` builds and runs this."""

import shutil
import signal

import pytest

from lab import USER
from probing import agents_on, eventually


@pytest.fixture
def start(namespaces, build_dir):
    """Starts `rdma-probe run`, and fails the test if any of its processes reports a race."""
    built = build_dir / "threads/threads_test"
    if not built.exists():
        pytest.skip("`tests/sanitize threads` builds the program")
    shutil.copy(built, namespaces.scratch / "rdma-probe")
    # ThreadSanitizer before GCC 14 cannot place its memory where a kernel randomises addresses widely.
    program = namespaces.scratch / "sanitized"
    program.write_text(f'#!/bin/sh\nfixed="setarch -R"; $fixed true 2>/dev/null || fixed=\n'
                       f'exec $fixed {namespaces.scratch}/rdma-probe "$@"\n')
    program.chmod(0o755)
    namespaces.shape_all(100)
    # It takes recv(MSG_TRUNC), which has no buffer, for a write to address 0.
    (namespaces.scratch / "known").write_text("race:TcpLink::discard\n")
    env = {"TSAN_OPTIONS": f"log_path={namespaces.scratch}/race suppressions={namespaces.scratch}/known "
                           "report_thread_leaks=0"}
    argv = [program, "run", f"--agent-path={program}", "--launcher-args=-c4", "--dev=rail1,rail2",
            "--output=r.json,r.html"]
    yield lambda *options: namespaces.start([*argv, *options], user=USER, env=env)
    races = [log.read_text() for log in namespaces.scratch.glob("race.*")]
    assert not races, races[0][:6000]


def assert_measured(process):
    """The sanitizer slows everything down, so any verdict will do."""
    out, err = process.communicate(timeout=120)
    assert process.returncode in (0, 1, 3) and "b/s" in out and "Verdict" in out, out + err


def test_many_measurements_at_once_beside_a_dead_link(namespaces, start):
    namespaces.cut("n3", 2)
    assert_measured(start("full", "-w", "n[1-4]", "-D", "30ms", "--verify", "-b", "-q", "2", "--timeout=500ms"))


def test_a_suspension_a_lost_agent_and_an_interruption(namespaces, start):
    process = start("pair", "-w", "n[1-4]", "--test=send_bw", "--size=1K..1M", "-D", "200ms")
    seen = set()

    def await_more_streams():
        enough = len(seen) + 4
        listing = f"ss -Ht dst {namespaces.address('n1', 1)}"
        eventually(lambda: seen.add(namespaces.on("n2", listing).stdout.split(":")[-1]) or len(seen) >= enough,
                   "more measurements")

    await_more_streams()
    namespaces.run("pid={}; kill -TSTP $pid; kill -STOP $pid; kill -CONT $pid".format(*agents_on(namespaces, "n1")))
    namespaces.run(["kill", "-KILL", str(agents_on(namespaces, "n4")[0])], check=True)
    await_more_streams()
    process.send_signal(signal.SIGINT)
    assert_measured(process)
