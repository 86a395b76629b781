"""An A3 node that several users, or the components of a heterogeneous job, have jobs on."""

import os
import subprocess

import pytest

from standins.tcpx.engine import READY, become_ready

pytest_plugins = ["standins.tcpx.fixtures"]
DAEMON = "receive-datapath-manager-{}".format
ALICE, BOB = {"SLURM_JOB_UID": "1001"}, {"SLURM_JOB_UID": "1002"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


def owner_and_mode(folder):
    return folder.stat().st_uid, folder.stat().st_mode & 0o777


def variables(node, job):
    return dict(line.split(" ", 2)[2].split("=", 1) for line in node.env_lines(job)[1:])


@needs_root
def test_the_socket_folder_is_roots_until_the_daemon_is_ready_and_then_the_users(a3):
    at_start = []
    a3.engine.on_daemon_start = lambda daemon: (at_start.append(owner_and_mode(a3.run_dir / "tcpx-12")),
                                                become_ready(daemon))
    a3.prolog(12, **ALICE)
    assert at_start == [(0, 0o700)] and owner_and_mode(a3.run_dir / "tcpx-12") == (1001, 0o700)


@needs_root
@pytest.mark.parametrize("mishap", [lambda node: None, lambda node: (node.state / "tcpx.json").write_text("{"),
                                    lambda node: node.engine.containers[DAEMON(12)].exit(1)])
def test_only_jobs_of_the_same_user_share_the_daemon(a3, mishap):
    a3.slurm_has([12, 13, 14, 15])
    a3.prolog(12, **ALICE)
    mishap(a3)
    assert "runs without TCPX" in a3.prolog(13, **BOB)
    assert set(variables(a3, 13)) == {"RDMA_PROBE_TOPOLOGY", "RDMA_PROBE_NO_TCPX"}
    assert "another user" in variables(a3, 13)["RDMA_PROBE_NO_TCPX"] and not (a3.run_dir / "tcpx-13").exists()
    a3.prolog(14, **ALICE)
    assert owner_and_mode(a3.run_dir / "tcpx-14") == (1001, 0o700)
    for job in (12, 13, 14):
        a3.epilog(job)
    assert not a3.leftovers()
    a3.prolog(15, **BOB)
    assert owner_and_mode(a3.run_dir / "tcpx-15") == (1002, 0o700)


def test_what_a_user_leaves_in_the_folder_fails_no_later_job(a3):
    a3.prolog(12)
    deep = "/".join(["d" * 200] * 30)  # longer than a path may be
    subprocess.run(["mkdir", "-p", deep], cwd=a3.run_dir / "tcpx-12", check=True)
    assert "cannot be removed" in a3.epilog(12)
    a3.prolog(12, SLURM_JOB_RESTART_COUNT="1")
    assert os.listdir(a3.run_dir / "tcpx-12") == ["rx_rule_manager"]


NO_MEMORY = "Failed to allocate GPUMEM page"


@pytest.mark.parametrize("line, gpus, other_job, status", [
    (NO_MEMORY, "0,1,2,3", True, 0), ("CUDA_ERROR_OUT_OF_MEMORY", "0", True, 0), (NO_MEMORY, "", True, 0),
    (NO_MEMORY, "", False, 1), (NO_MEMORY, "0,1,2,3,4,5,6,7", True, 1), ("Failed to bind rxq", "0,1", True, 1)])
def test_memory_that_another_job_holds_drains_nothing(a3, line, gpus, other_job, status):
    a3.engine.on_daemon_start = lambda daemon: (daemon.log.append(line), daemon.exit(134)) if "CUDA" in line \
        else daemon.log.extend([line, READY])
    if other_job:
        a3.prolog(11, SLURM_JOB_NUM_NODES="1")
    a3.prolog(12, status=status, SLURM_JOB_GPUS=gpus)
    assert not a3.engine.containers and not list(a3.run_dir.iterdir())
    if status == 0:
        assert "--exclusive" in variables(a3, 12)["RDMA_PROBE_NO_TCPX"] and "NCCL_ALGO" not in variables(a3, 12)


def test_a_component_has_the_path_that_the_jobs_script_mounts(a3):
    a3.slurm_has([21, 22, 30])
    a3.prolog(30)
    for component in (21, 22):
        a3.prolog(component, SLURM_JOB_NUM_NODES="1", SLURM_HET_JOB_ID="20")
    path = variables(a3, 22)["NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX"]
    assert path == str(a3.run_dir / "tcpx-20")
    a3.epilog(21)
    assert sorted(os.listdir(a3.run_dir)) == ["tcpx-20", "tcpx-22", "tcpx-30"]
    assert os.listdir(path) == ["rx_rule_manager"]
    a3.epilog(22)
    assert os.listdir(a3.run_dir) == ["tcpx-30"]
    a3.epilog(30)
    assert not a3.leftovers()
