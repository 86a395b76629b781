"""Starting the daemon: what Docker is asked for, and each way in which that can fail."""

import base64
import json
import subprocess
import threading

import pytest

from standins.tcpx.engine import READY, become_ready
from standins.tcpx.node import DAEMON_IMAGE, INSTALLER_IMAGE

pytest_plugins = ["standins.tcpx.fixtures"]
DAEMON = "receive-datapath-manager-12"


def test_the_daemon_gets_its_mounts_privileges_and_arguments(a3):
    a3.prolog(12)
    config = a3.engine.containers[DAEMON].config
    host, sockets = config["HostConfig"], a3.run_dir / "tcpx-12"
    assert config["Entrypoint"] == ["/tcpgpudmarxd/build/app/tcpgpudmarxd"]
    assert config["Cmd"] == ["--gpu_nic_preset", "manual", "--gpu_nic_topology", str(a3.topology), "--gpu_shmem_type",
                             "fd", "--uds_path", str(sockets), "--monitor_shutdown=false"]
    assert host["Binds"] == ["/var/lib/nvidia/lib64:/usr/local/nvidia/lib64", f"{a3.folder}:{a3.folder}",
                             f"{sockets}:{sockets}"]
    assert (host["Privileged"], host["CapAdd"], host["NetworkMode"]) == (True, ["NET_ADMIN"], "host")
    assert host["DeviceRequests"] == [{"Driver": "", "Count": -1, "Capabilities": [["gpu"]]}]
    assert host["Ulimits"] == [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert config["StopTimeout"] == 60 and "AutoRemove" not in host
    assert sockets.stat().st_mode & 0o777 == 0o755
    a3.epilog(12)
    assert a3.engine.last("stop").query == {"t": "60"}
    assert not a3.leftovers()


def test_tasks_are_told_how_to_reach_the_daemon(a3):
    a3.configure('[tcpx.env]\nNCCL_ALGO = ""\nNCCL_DEBUG = "WARN"\n')
    assert a3.topology.name not in a3.prolog(12)
    lines = a3.env_lines(12)
    assert {f"nccl per-job NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX={a3.run_dir}/tcpx-12",
            f"nccl prepend LD_LIBRARY_PATH={a3.tcpx['library_dir']}",
            "nccl default NCCL_GPUDIRECTTCPX_SOCKET_IFNAME=enp6s0,enp12s0,enp134s0,enp140s0",
            "nccl default NCCL_GPUDIRECTTCPX_CTRL_DEV=enp0s12", "nccl default NCCL_DEBUG=WARN"} <= set(lines)
    assert not [line for line in lines if "NCCL_ALGO" in line or "CUDA" in line]


def test_tcpxo_has_its_own_module_libraries_and_variables(a3):
    libraries = a3.tcpx["library_dir"]
    libraries.mkdir(parents=True)
    (libraries / "stale.so").touch()

    def install(installer):
        libraries.mkdir(0o755)
        (libraries / "nccl-env-profile.sh").touch(0o644)
        (libraries / "nccl-env-profile.sh").write_text("export NCCL_PROTO=LL128 CUDA_VISIBLE_DEVICES=0\n")
        installer.exit(0)

    a3.engine.on_installer_start = install
    a3.configure(machine_type="a3-megagpu-8g")
    a3.add_program("modprobe", "")
    a3.prolog(12, SLURM_JOB_OVERSUBSCRIBE="NO")
    config = a3.engine.containers[DAEMON].config
    assert "Entrypoint" not in config and "--num_nics=8" in config["Cmd"]
    assert config["HostConfig"]["Mounts"][0]["Source"] == "/dev/dmabuf_import_helper"
    assert a3.calls_of("modprobe") == ["import-helper"]
    assert not (libraries / "stale.so").exists() and not list(a3.run_dir.iterdir())
    assert {"nccl default NCCL_PROTO=LL128", "nccl default NCCL_FASTRAK_IFNAME=enp6s0,enp12s0,enp134s0,enp140s0",
            "nccl default NCCL_FASTRAK_LLCM_DEVICE_DIRECTORY=/dev/aperture_devices"} <= set(a3.env_lines(12))
    assert "CUDA" not in "".join(a3.env_lines(12))
    a3.epilog(12)
    assert not a3.leftovers()


def test_the_prolog_returns_at_the_ready_line_and_not_at_its_look_alike(a3):
    following = threading.Event()
    a3.engine.on_daemon_start = lambda daemon: daemon.log.append("CuIpcMemFdHandle Unix socket servers started")
    a3.engine.before_call = lambda call: call.action == "logs" and following.set()
    prolog = a3.start("prolog", 12)
    assert following.wait(30)
    with pytest.raises(subprocess.TimeoutExpired):
        prolog.wait(0.2)
    become_ready(a3.engine.containers[DAEMON])
    assert "is ready" in prolog.communicate(timeout=30)[0]


@pytest.mark.parametrize("lines, exit_code, complaint", [
    (["CUDA error \x1b[2J"], 3, "exited with status 3"),
    (["Failed to bind rxq: 8", READY], None, "logged a fatal error: Failed to bind rxq: 8"),
    (["Failed to allocate GPUMEM page", READY], None, "logged a fatal error"),
    (["still thinking"], None, "in time")])
def test_a_daemon_that_fails_is_quoted_and_cleaned_up(a3, lines, exit_code, complaint):
    def misbehave(daemon):
        daemon.log += lines
        if exit_code:
            daemon.exit(exit_code)

    a3.engine.on_daemon_start = misbehave
    a3.configure(ready_timeout_s=30 if complaint != "in time" else 0.2)
    output = a3.prolog(12, status=1)
    assert complaint in output and f"{DAEMON}: {lines[0][:10]}" in output and "\x1b" not in output
    assert not a3.leftovers()
    assert READY not in lines or a3.engine.last("stop").query == {"t": "60"}
    a3.epilog(12)


def test_images_are_pulled_once_and_installed_when_they_change(a3):
    def install(installer):
        a3.tcpx["library_dir"].mkdir(parents=True, exist_ok=True)
        installer.exit(0)

    def installs_in(job):
        a3.prolog(job)
        a3.epilog(job)
        return f"rdma-probe-nccl-installer-{job}" in a3.engine.targets("start")

    a3.engine.on_installer_start = install
    assert installs_in(1) and not installs_in(2)
    a3.sysroot.reboot()
    assert not installs_in(3)
    a3.engine.images[INSTALLER_IMAGE] = "sha256:newer"
    assert installs_in(4)
    assert a3.engine.targets("pull") == ["registry.invalid/tcpx/installer", "registry.invalid/tcpx/daemon"]


def test_a_failed_installer_starts_no_daemon_and_runs_again(a3):
    a3.engine.on_installer_start = lambda installer: (installer.log.append("disk full"), installer.exit(7))
    for job in (1, 2):
        output = a3.prolog(job, status=1)
        assert "installer ended with status 7" in output and "disk full" in output
    assert a3.engine.most_daemons == 0 and not a3.leftovers()


def test_an_error_inside_a_200_pull_stream_fails_the_start(a3):
    a3.engine.pull_error = "unauthorized: bad token"
    assert "unauthorized: bad token" in a3.prolog(12, status=1)
    assert not a3.leftovers()


def test_pull_policies(a3):
    a3.configure(pull="never")
    assert "is not on this node" in a3.prolog(12, status=1)
    assert not a3.engine.targets("pull")
    a3.configure(pull="always")
    a3.engine.images = {INSTALLER_IMAGE: "sha256:1", DAEMON_IMAGE: "sha256:2"}
    a3.engine.pull_error = "registry down"
    assert "registry down; using the copy on this node" in a3.prolog(12)


def test_a_credential_helper_is_asked_and_its_secret_is_not_logged(a3):
    script = """read -r registry; echo '{"Username": "_token", "Secret": "s3cret?>>'$registry'"}'"""
    a3.configure(credential_helper=a3.add_program("helper", script))
    assert "s3cret" not in a3.prolog(12)
    assert json.loads(base64.urlsafe_b64decode(a3.engine.last("pull").http.headers["X-Registry-Auth"])) == {
        "serveraddress": "registry.invalid", "username": "_token", "password": "s3cret?>>registry.invalid"}


def test_a_broken_credential_helper_leaves_an_anonymous_pull(a3):
    a3.configure(credential_helper=a3.add_program("helper", "echo not logged in >&2; exit 1"))
    assert "not logged in" in a3.prolog(12)
    assert "X-Registry-Auth" not in a3.engine.last("pull").http.headers


@pytest.mark.parametrize("api_range, used", [((12, 41), "41"), ((44, 52), "52"), ((40, 55), "52"), ((60, 70), "70")])
def test_the_api_version_is_negotiated(a3, api_range, used):
    a3.engine.api_range = api_range
    a3.prolog(12)
    assert {call.version for call in a3.engine.calls if call.action != "ping"} == {used}


def test_an_engine_too_old_for_gpus_is_named(a3):
    a3.engine.api_range = (12, 39)
    assert "Docker offers API 1.39" in a3.prolog(12, status=1)


def test_passing_503s_are_ridden_out(a3):
    a3.engine.faults = {action: [503] for action in ("ping", "list", "image", "pull", "logs", "inspect")}
    a3.prolog(12)
    assert a3.engine.running() == [DAEMON]


@pytest.mark.parametrize("fault", [503, None])
@pytest.mark.parametrize("action", ["ping", "pull", "create", "start", "wait", "logs"])
def test_a_lasting_engine_fault_fails_in_time_and_leaves_nothing(a3, action, fault):
    a3.configure(docker_timeout_s=0.5, start_timeout_s=1)
    a3.engine.faults = {action: [fault] * 100}
    assert "cannot start the TCPX daemon" in a3.prolog(12, status=1)
    a3.epilog(12)
    assert not a3.leftovers()


def test_docker_not_running_fails_the_prolog_but_not_the_epilog(a3):
    a3.engine.close()
    assert "check that dockerd runs" in a3.prolog(12, status=1)
    a3.epilog(12)


@pytest.mark.parametrize("text, complaint", [(None, "No such file"), ("", "no gpu_rxq_configs"),
                                             ('gpu_rxq_configs {\n ifname: "eth1"\n', "textproto:2: the file ends")])
def test_a_bad_topology_file_is_an_error_before_anything_starts(a3, text, complaint):
    a3.topology.unlink() if text is None else a3.topology.write_text(text)
    assert complaint in a3.prolog(12, status=1)
    assert not a3.engine.calls


def test_a_topology_file_for_other_hardware_is_a_warning(a3):
    a3.topology.write_text(a3.topology.read_text().replace("enp6s0", "eth1"))
    assert "does not match the hardware: this node has no interface eth1" in a3.prolog(12)


def test_the_daemon_gets_a_clean_copy_of_a_file_saved_on_windows(a3):
    text = a3.topology.read_text()
    a3.topology.write_text(text, encoding="utf-8-sig", newline="\r\n")
    a3.prolog(12)
    with open(a3.engine.containers[DAEMON].config["Cmd"][3], "rb") as given:
        assert given.read() == text.encode()


def test_a_generated_topology_file_matches_the_hardware(a3, build_dir):
    generate = [build_dir / "bin/slurm-nodeconf", "gpu-nic-topology", "--sysroot", a3.sysroot.root]
    generated = subprocess.check_output(generate, text=True)
    assert generated.split() == a3.topology.read_text().split()


def test_a_dry_run_shows_the_steps_and_takes_none(a3):
    output = a3.prolog(12, "--dry-run")
    assert f"docker run --name {DAEMON} --network host --privileged" in output and "NCCL_ALGO=" in output
    assert not a3.state.exists() and not a3.engine.calls
    a3.prolog(12)
    assert f"would stop and remove {DAEMON}" in a3.epilog(12, "--dry-run")
    assert f"would share {DAEMON} with job 12" in a3.prolog(13, "--dry-run")
    assert a3.engine.running() == [DAEMON] and a3.env_lines(12)
