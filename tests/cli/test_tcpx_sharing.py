"""One daemon to a node, whatever happens to the jobs, the programs or their records."""

import shutil
import threading

import pytest

pytest_plugins = ["standins.tcpx.fixtures"]
DAEMON = "receive-datapath-manager-{}".format


def daemon_seen_by(node, job):
    return (node.run_dir / f"tcpx-{job}/rx_rule_manager").read_text()


@pytest.mark.parametrize("first_out, last_out", [(12, 123), (123, 12)])
def test_jobs_share_the_daemon_and_the_last_one_stops_it(a3, first_out, last_out):
    a3.slurm_has([12, 123])
    a3.prolog(12)
    a3.prolog(123)
    assert daemon_seen_by(a3, 12) == daemon_seen_by(a3, 123) == DAEMON(12)
    for _ in range(2):
        a3.epilog(first_out)
    assert a3.engine.running() == [DAEMON(12)] and daemon_seen_by(a3, last_out)
    a3.epilog(last_out)
    assert not a3.leftovers()


def test_concurrent_runs(a3):
    jobs = [1, 2, 3, 4, 5, 5]
    a3.slurm_has(jobs)
    for kind in ("prolog", "epilog"):
        processes = [a3.start(kind, job) for job in jobs]
        outputs = [process.communicate(timeout=60)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(jobs), outputs
        assert kind == "epilog" or len({daemon_seen_by(a3, job) for job in jobs}) == 1
    assert len(a3.engine.targets("stop")) == 1 and not a3.leftovers()


def test_a_repeated_prolog_keeps_the_daemon_and_a_requeue_replaces_it(a3):
    a3.prolog(12)
    first = a3.engine.containers[DAEMON(12)]
    a3.prolog(12)
    assert a3.engine.containers[DAEMON(12)] is first
    (a3.run_dir / "tcpx-12/stale").touch()
    a3.prolog(12, SLURM_JOB_RESTART_COUNT="1")
    assert a3.engine.containers[DAEMON(12)] is not first and not (a3.run_dir / "tcpx-12/stale").exists()
    a3.epilog(12)
    assert not a3.leftovers()


def test_an_epilog_without_a_prolog_touches_nothing(a3):
    assert a3.epilog(12) == ""
    assert not a3.engine.calls
    a3.prolog(123)
    a3.epilog(12)
    assert a3.engine.running() == [DAEMON(123)]


@pytest.mark.parametrize("squeue, serving", [("echo 13", 13), ("echo 12; echo 13", 12), ("exit 1", 12),
                                             ("echo JOBID", 12)])
def test_a_daemon_is_replaced_only_on_evidence_from_slurm(a3, squeue, serving):
    a3.prolog(12)
    a3.add_program("squeue", squeue)
    a3.prolog(13)
    assert a3.engine.running() == [DAEMON(serving)] and daemon_seen_by(a3, 13) == DAEMON(serving)


def test_a_single_node_job_clears_an_orphan_but_never_fails_for_it(a3):
    a3.prolog(12)
    a3.slurm_has([13])
    a3.engine.faults = {"stop": [400, 400]}
    assert "cannot tidy up" in a3.prolog(13, SLURM_JOB_NUM_NODES="1")
    a3.epilog(13)
    a3.prolog(14, SLURM_JOB_NUM_NODES="1")
    assert a3.leftovers() == ["job-14"]


@pytest.mark.parametrize("state_survives", [True, False])
def test_a_daemon_from_another_boot_is_replaced(a3, state_survives):
    a3.prolog(12)
    a3.sysroot.reboot()
    if not state_survives:
        shutil.rmtree(a3.state)
    a3.prolog(13)
    assert a3.leftovers() == ["job-13", DAEMON(13), "tcpx-13", "tcpx.json"]


@pytest.mark.parametrize("next_kind", ["prolog", "epilog"])
def test_a_damaged_record_does_not_cost_running_jobs_their_daemon(a3, next_kind):
    a3.prolog(1)
    a3.prolog(2)
    (a3.state / "tcpx.json").write_text("{")
    a3.prolog(3) if next_kind == "prolog" else a3.epilog(3)
    for job in (1, 3):
        a3.epilog(job)
    assert a3.engine.running() == [DAEMON(1)]
    a3.epilog(2)
    assert not a3.leftovers()


def test_a_crashed_daemon_is_quoted_and_replaced_for_every_job(a3):
    a3.prolog(12)
    a3.engine.containers[DAEMON(12)].log.append("NIC reset")
    a3.engine.containers[DAEMON(12)].exit(1)
    assert "NIC reset" in a3.prolog(13)
    assert daemon_seen_by(a3, 12) == DAEMON(13)
    a3.epilog(13)
    a3.engine.containers[DAEMON(13)].exit(1)
    assert "ended while it was in use" in a3.epilog(12)
    assert not a3.leftovers()


def test_a_daemon_that_cannot_be_stopped_fails_the_epilog_and_keeps_its_sockets(a3):
    a3.prolog(12)
    a3.engine.faults = {"stop": [400, 400]}
    for _ in range(2):
        assert "cannot stop the TCPX daemon" in a3.epilog(12, status=1)
    assert daemon_seen_by(a3, 12)
    a3.epilog(12)
    assert not a3.leftovers()


def test_the_epilog_works_from_the_record_when_the_configuration_has_changed(a3):
    a3.prolog(12)
    a3.configure(mode="off", docker_socket=a3.folder / "other.sock", socket_root=a3.folder / "other")
    a3.epilog(12)
    assert not a3.leftovers()


def test_the_old_scripts_daemon_is_reported_and_never_doubled_or_stopped(a3):
    a3.engine.add(DAEMON(7))
    assert f"docker stop {DAEMON(7)}" in a3.prolog(12, status=1)
    a3.epilog(12)
    assert "take the old prolog script out" in a3.prolog(7)
    a3.epilog(7)
    assert a3.engine.running() == [DAEMON(7)] and not a3.engine.targets("create")


def test_other_containers_are_left_alone(a3):
    others = [a3.engine.add("database"), a3.engine.add("nccl-installer", "exited"), a3.engine.add(DAEMON(1), "exited")]
    a3.prolog(12)
    a3.epilog(12)
    assert list(a3.engine.containers.values()) == others and a3.engine.running() == ["database"]


def test_no_deletion_follows_a_link(a3):
    precious = a3.folder / "precious"
    precious.mkdir()
    (precious / "file").touch()
    a3.state.mkdir(0o755)
    for link in (a3.run_dir / "tcpx-12", a3.state / "job-12"):
        link.symlink_to(precious)
    a3.prolog(12)
    for folder in (a3.run_dir / "tcpx-12", a3.state / "job-12"):
        (folder / "link").symlink_to(precious)
    a3.epilog(12)
    assert [file.name for file in precious.iterdir()] == ["file"] and not a3.leftovers()


def kill_at_call(node, kind, job, number):
    """Kills the program as its request with that number arrives. The Engine still carries the request out."""
    first, started = len(node.engine.calls), threading.Event()

    def kill(call):
        if len(node.engine.calls) - first == number and started.wait(30):
            process.kill()

    node.engine.before_call = kill
    process = node.start(kind, job)
    started.set()
    process.communicate(timeout=60)
    node.engine.before_call = lambda call: None
    return process.returncode != 0


@pytest.mark.parametrize("kind, own_epilog", [("prolog", True), ("prolog", False), ("epilog", False)])
def test_kill_9_at_every_request_leaves_a_clean_next_job(a3, kind, own_epilog):
    for number in range(1, 100):
        a3.engine.images.clear()
        shutil.rmtree(a3.state, ignore_errors=True)
        if kind == "epilog":
            a3.prolog(12)
        if not kill_at_call(a3, kind, 12, number):
            break
        if own_epilog:
            a3.slurm_has([])
            a3.epilog(12)
            assert not a3.engine.running(), number
        a3.slurm_has([13])
        a3.prolog(13)
        assert a3.engine.running() == [DAEMON(13)] and daemon_seen_by(a3, 13), number
        a3.epilog(13)
        assert not a3.leftovers(), number
    assert number > (15 if kind == "prolog" else 5)
