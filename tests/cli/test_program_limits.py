"""Every program says one true line when its output is lost, memory runs out or its configuration is absurd."""

import json
import os
import resource
import subprocess

import pytest

from saved_reports import matrix_report, scan_report
from standins.machine import gpu_node

# The device does not exist, so the run sends nothing.
RUN = "rdma-probe run --launcher local -d none0"


@pytest.fixture
def run(build_dir, tmp_path):
    gpu_node(tmp_path / "root")
    (tmp_path / "slurm.conf").write_text("NodeName=n1\n")
    (tmp_path / "rdma-probe.toml").write_text(f'state_dir = "{tmp_path}/state"\n[tcpx]\nmode = "off"\n')
    (tmp_path / "small.json").write_text(json.dumps(matrix_report([[1, 2], [2, 1]], ((0, 0), (1, 1)))))
    (tmp_path / "large.json").write_text(json.dumps(scan_report(100, 4)))
    env = {"PATH": f"{build_dir}/bin:{build_dir}/sbin", "SLURM_JOB_ID": "7", "SLURM_CONF": f"{tmp_path}/slurm.conf",
           "RDMA_PROBE_CONFIG": f"{tmp_path}/rdma-probe.toml"}

    def start(command, **options):
        return subprocess.run(command.split(), cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True, timeout=60,
                              **({"stdout": subprocess.PIPE} | options))
    return start


@pytest.mark.parametrize("command", [
    "rdma-probe --help", "rdma-probe --version", "rdma-probe run --help", "rdma-probe report --version", RUN,
    *(f"rdma-probe {name} --sysroot root" for name in ("devices", "devices --json", "counters", "affinity", "check")),
    "rdma-probe report small.json", "rdma-probe report --all large.json", "rdma-probe compare small.json small.json",
    "rdma-probe export mooncake small.json", "slurm-nodeconf --help", "slurm-nodeconf dynamic --sysroot root",
    "slurm-nodeconf --check slurm.conf --sysroot root --hostname n1", "rdma-probe-prolog --help",
    "rdma-probe-prolog --dry-run --sysroot root", "rdma-probe-epilog --dry-run --sysroot root"])
def test_output_that_is_lost_gives_one_line_and_status_3(run, command):
    with open("/dev/full", "w") as full:
        result = run(command, stdout=full)
    [line] = [line for line in result.stderr.splitlines() if "write" in line]
    assert line == f"{command.split()[0]}: cannot write to standard output: No space left on device"
    assert result.returncode == 3


def test_a_fault_keeps_its_status_when_the_output_is_lost(run):
    with open("/dev/full", "w") as full:
        result = run("rdma-probe check --sysroot root --ports 9", stdout=full)
    assert result.returncode == 1 and "cannot write to standard output" in result.stderr


def test_a_closed_output_is_not_replaced_by_another_descriptor(run):
    result = run(RUN, preexec_fn=lambda: os.close(1))
    assert result.returncode == 3 and "cannot write to standard output: Bad file descriptor" in result.stderr


@pytest.mark.parametrize("command", [
    "rdma-probe report big", "rdma-probe export mooncake big", "slurm-nodeconf fold big",
    "slurm-nodeconf --check big --sysroot root --hostname n1"])
def test_running_out_of_memory_gives_one_line_with_the_limit(run, tmp_path, command):
    (tmp_path / "big").write_bytes(b" " * (40 << 20))
    result = run(command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (32 << 20, 32 << 20)))
    assert result.stderr == f"{command.split()[0]}: out of memory; raise the limit that 'ulimit -d' shows\n"
    assert result.returncode == 3


@pytest.mark.parametrize("command, status", [(RUN, 2), ("rdma-probe-prolog --dry-run --sysroot root", 0)])
def test_a_key_of_20000_parts_meets_a_stated_limit(run, tmp_path, command, status):
    (tmp_path / "rdma-probe.toml").write_text(f'state_dir = "{tmp_path}/state"\n' + "a." * 20000 + "a = 1\n")
    result = run(command)
    assert result.returncode == status and "rdma-probe.toml:2: nested more deeply than the limit of 32" in result.stderr
