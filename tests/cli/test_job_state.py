"""The topology cache, the counters and the configuration: none of them may ever fail a job."""

import json
import os
import shutil
import socket
from xml.etree import ElementTree

import pytest

from standins.tcpx.hardware import block_opening

pytest_plugins = ["standins.tcpx.fixtures"]


def topology_of(node, job):
    return json.loads((node.state / f"job-{job}/topology.json").read_text())


def test_the_job_gets_a_readable_description_of_the_node(a3):
    a3.prolog(12, SLURM_JOB_NUM_NODES="1", SLURM_JOB_GPUS="2,3")
    folder, topology = a3.state / "job-12", topology_of(a3, 12)
    assert (topology["schema"], topology["job_gpus"]) == ("rdma-probe-topology/1", [2, 3])
    assert topology["affinity"][2]["nics"] == ["enp12s0"] and len(topology["node"]["gpus"]) == 8
    assert topology["slurm_conf"].startswith("NodeName=n1 ") and "/dev/nvidia7" in topology["gres_conf"]
    assert ElementTree.parse(folder / "hwloc.xml").find(".//object[@type='Core']") is not None
    assert a3.env_lines(12) == ["# rdma-probe-env/1", f"all per-job RDMA_PROBE_TOPOLOGY={folder}/topology.json"]
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o644}
    assert folder.stat().st_mode & 0o777 == a3.state.stat().st_mode & 0o777 == 0o755
    assert a3.epilog(12) == "" and not a3.leftovers()


def test_a_step_without_an_allocation_gets_no_state_since_no_epilog_would_remove_it(plain_node):
    plain_node.prolog(0xFFFF0123)
    assert not plain_node.leftovers()


@pytest.mark.parametrize("change, redone", [
    (lambda node: None, False), (lambda node: node.sysroot.write("sys/class/net/veth1", {"mtu": 1500}), False),
    (lambda node: node.sysroot.reboot(), True), (lambda node: node.sysroot.add_roce_port(1), True),
    (lambda node: node.sysroot.write("sys/devices/system/cpu", {"online": "0"}), True),
    (lambda node: (node.state / "node/discovery.json").write_text("[1"), True),
    (lambda node: (node.state / "node/hwloc.xml").write_text("<top"), True)])
def test_slow_discovery_is_reused_until_the_node_changes(plain_node, change, redone):
    plain_node.prolog(1)
    first = plain_node.folder / "first.xml"
    first.hardlink_to(plain_node.state / "job-1/hwloc.xml")
    change(plain_node)
    plain_node.prolog(2)
    assert first.samefile(plain_node.state / "job-2/hwloc.xml") != redone


def test_ports_and_gids_are_fresh(plain_node):
    port = plain_node.sysroot.add_roce_port(0)
    plain_node.prolog(1)
    plain_node.sysroot.write(port, {"state": "2: INIT", "gids/3": "0000:0000:0000:0000:0000:ffff:c000:0263"})
    plain_node.prolog(2)
    nic = topology_of(plain_node, 2)["node"]["nics"][0]
    assert (nic["state"], nic["addresses"][3]["text"]) == ("init", "192.0.2.99")


def test_the_epilog_logs_the_error_counters_that_rose(plain_node):
    port = plain_node.sysroot.add_roce_port(0)
    plain_node.sysroot.write(port, {"counters/symbol_error": 5, "counters/link_downed": 9})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(plain_node.sysroot.root / "dev/log"))
        plain_node.prolog(12)
        plain_node.sysroot.write(port, {"counters/symbol_error": 12, "counters/port_xmit_data": 1000})
        output = plain_node.epilog(12)
        logged = syslog.recv(4096, socket.MSG_DONTWAIT).decode()
    assert "job 12: warning: counters of mlx5_0 port 1 rose during the job: symbol_error +7" in output
    assert "link_downed" not in output and "xmit" not in output
    assert logged.startswith("<28>rdma-probe-epilog[") and "symbol_error +7" in logged


def test_a_sysfs_read_that_blocks_is_skipped(plain_node):
    stuck, sound = plain_node.sysroot.add_roce_port(0), plain_node.sysroot.add_roce_port(1)
    plain_node.prolog(1)
    try:
        blocker = block_opening([stuck / "state", stuck / "counters/symbol_error"])
    except OSError as error:
        pytest.skip(f"a read cannot be made to block without fanotify and root: {error}")
    with blocker:
        assert "mlx5_0 did not answer" in plain_node.prolog(2)
        assert [nic["state"] for nic in topology_of(plain_node, 2)["node"]["nics"]] == ["unknown", "active"]
        plain_node.sysroot.write(sound, {"counters/symbol_error": 1})
        assert "mlx5_1 port 1 rose" in plain_node.epilog(2)


def test_discovery_that_hangs_is_given_up(plain_node):
    blocked = plain_node.sysroot.root / "sys/devices/system/cpu/cpu1/topology/core_id"
    blocked.unlink()
    os.mkfifo(blocked)
    plain_node.top["cache_timeout_s"] = 0.3
    plain_node.configure()
    assert "did not end within cache_timeout_s" in plain_node.prolog(12)
    assert plain_node.env_lines(12) == ["# rdma-probe-env/1"]


@pytest.mark.parametrize("spoil", [lambda state: state.touch(), lambda state: (state.mkdir(), state.chmod(0o777))])
def test_an_unusable_state_folder_fails_no_job(plain_node, spoil):
    spoil(plain_node.state)
    assert str(plain_node.state) in plain_node.prolog(12)
    plain_node.epilog(12)
    assert not plain_node.leftovers()


def test_state_left_by_a_crash_is_swept_on_evidence(plain_node):
    plain_node.top["sweep_interval_s"] = 1e-6
    plain_node.configure()
    for job in (1, 2):
        plain_node.prolog(job)
    assert plain_node.leftovers() == ["job-1", "job-2"]
    plain_node.slurm_has([2, 3])
    plain_node.prolog(3)
    assert plain_node.leftovers() == ["job-2", "job-3"]
    plain_node.sysroot.reboot()
    plain_node.prolog(4)
    assert plain_node.leftovers() == ["job-4"]


def test_slurm_is_not_asked_by_every_job(plain_node):
    plain_node.prolog(1)
    plain_node.epilog(1)
    assert not plain_node.calls_of("squeue")
    for job in (2, 3, 4):
        plain_node.prolog(job)
    assert len(plain_node.calls_of("squeue")) == 1


def test_slurm_is_asked_about_single_jobs_and_only_a_few(plain_node):
    for job in range(1, 9):
        plain_node.prolog(job)
    for name in ("squeue.calls", "state/last-sweep"):
        (plain_node.folder / name).unlink()
    plain_node.add_program("squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    plain_node.prolog(9)
    asked = {int(call.partition("--jobs=")[2].split()[0]) for call in plain_node.calls_of("squeue")}
    assert len(asked) == 4 and plain_node.leftovers() == [f"job-{job}" for job in range(1, 10) if job not in asked]


@pytest.mark.parametrize("daemon, script", [("slurmstepd", '"$@"; :'), ("slurmd", 'rm "$0"; "$@"; :'),
                                            ("slurmd", """/bin/sh -c '"$@"; :' sh "$@"; :""")])
def test_squeue_is_found_beside_the_slurm_that_runs_the_prolog(plain_node, daemon, script):
    """As with PrologFlags=RunInJob, after an upgrade, and through a site's script. A shell plays the daemon."""
    plain_node.prolog(1)
    for folder in ("bin", "sbin"):
        (plain_node.folder / folder).mkdir(0o755)
    plain_node.add_program("bin/squeue", "")
    program = str(shutil.copy("/bin/sh", plain_node.folder / "sbin" / daemon))
    del plain_node.top["squeue"]
    plain_node.configure()
    plain_node.run_under = [program, "-c", script, program]
    plain_node.prolog(2)
    assert plain_node.leftovers() == ["job-2"]


@pytest.mark.parametrize("job", ["", "../12", "12 13", "012", "-1", "99999999999", "12\n"])
def test_an_invalid_job_id_reaches_no_path(a3, job):
    assert "SLURM_JOB_ID" in a3.prolog(job) and "SLURM_JOB_ID" in a3.epilog(job)
    assert not a3.state.exists() and not a3.engine.calls


def test_a_program_in_the_wrong_line_of_slurm_conf_says_so(a3):
    assert "belongs in slurm.conf's Prolog= line" in a3.prolog(12, SLURM_SCRIPT_CONTEXT="epilog_slurmd")
    assert not a3.state.exists()


@pytest.mark.parametrize("setting, daemons", [({"ready_timeout_s": "soon"}, 1), ({"redy_timeout_s": 5}, 1),
                                              ({"mode": "of"}, 0), ({"daemon_image": "an image"}, 0)])
def test_a_mistake_is_logged_with_its_place_and_drains_nothing(a3, setting, daemons):
    a3.configure(**setting)
    [key] = setting
    line = 1 + [text.split()[0] for text in a3.config.read_text().splitlines()].index(key)
    assert f"{a3.config}:{line}: tcpx.{key}: " in a3.prolog(12)
    assert len(a3.engine.running()) == daemons and topology_of(a3, 12)
    a3.epilog(12)
    assert not a3.leftovers()


def test_a_file_that_is_not_toml_starts_no_daemon_and_strands_none(a3):
    a3.prolog(12)
    text = a3.config.read_text()
    a3.config.write_text(text + "mode = off\n")
    assert f"{a3.config}:{len(text.splitlines()) + 1}: not valid TOML" in a3.epilog(12)
    a3.prolog(13)
    assert a3.leftovers() == ["job-13"]
