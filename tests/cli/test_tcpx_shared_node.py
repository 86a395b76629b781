"""An A3 node that several users, or the components of a heterogeneous job, have jobs on."""

import os
import socket
import subprocess
import sys

import pytest

from standins.tcpx.engine import READY, become_ready

pytest_plugins = ["standins.tcpx.fixtures"]
DAEMON = "receive-datapath-manager-{}".format
ALICE, BOB = {"SLURM_JOB_UID": "1001"}, {"SLURM_JOB_UID": "1002"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket away")


def owner_and_mode(folder):
    return folder.stat().st_uid, folder.stat().st_mode & 0o777


def variables(node, job):
    return dict(line.split(" ", 2)[2].split("=", 1) for line in node.env_lines(job)[1:])


def as_user(uid, script, folder):
    return subprocess.run([sys.executable, "-c", script], cwd=folder, user=uid, group=100, extra_groups=[],
                          capture_output=True, text=True).stderr


@needs_root
def test_the_folder_stays_roots_and_only_the_jobs_user_reaches_its_sockets(a3):
    def start(daemon):
        at_start.append(owner_and_mode(folder))
        listener.bind(str(folder / "get_gpu_fd"))
        listener.listen()
        (folder / "get_gpu_fd").chmod(0o777)  # the daemon's umask is 0
        become_ready(daemon)

    folder, at_start = a3.run_dir / "tcpx-12", []
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('get_gpu_fd')"
    with socket.socket(socket.AF_UNIX) as listener:
        a3.engine.on_daemon_start = start
        a3.prolog(12, **ALICE)
        assert at_start == [(0, 0o700)] and owner_and_mode(folder) == (0, 0o755)
        assert as_user(1001, connect, folder) == "" and "Permission denied" in as_user(1002, connect, folder)
    assert "Permission denied" in as_user(1001, "import os; os.mkdir('deep')", folder)
    a3.epilog(12)
    assert not a3.leftovers()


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
    assert owner_and_mode(a3.run_dir / "tcpx-14/rx_rule_manager") == (1001, 0o600)
    for job in (12, 13, 14):
        a3.epilog(job)
    assert not a3.leftovers()
    a3.prolog(15, **BOB)
    assert owner_and_mode(a3.run_dir / "tcpx-15/rx_rule_manager") == (1002, 0o600)


@pytest.mark.parametrize("variables, action", [
    ({"SLURM_JOB_OVERSUBSCRIBE": "OK"}, "default"),
    ({"SLURM_JOB_OVERSUBSCRIBE": "NO", "SLURM_JOB_EXCLUSIVE": "NO"}, "default"),
    ({"SLURM_JOB_OVERSUBSCRIBE": "YES", "SLURM_JOB_EXCLUSIVE": "NODE"}, "default"),
    ({"SLURM_JOB_OVERSUBSCRIBE": "MCS", "SLURM_HET_JOB_ID": "11"}, "refuse"), ({}, "refuse")])
def test_tcpxo_has_no_daemon_unless_slurm_says_that_the_job_has_the_node_alone(a3, variables, action):
    a3.configure(machine_type="a3-megagpu-8g")
    a3.prolog(12, **variables)
    assert not a3.engine.calls and a3.env_lines(12)[-1].startswith(f"nccl {action} RDMA_PROBE_NO_TCPX=")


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
