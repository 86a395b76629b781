"""rdma-probe devices, counters, affinity and check on made-up machines."""

import json
import os
import resource
import subprocess

import pytest

from node_programs import NodePrograms
from standins.machine import AMAZON, MELLANOX, Machine, gpu_node
from standins.tcpx.hardware import block_opening


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def machine(tmp_path):
    return gpu_node(tmp_path / "root")


def port_of(machine, device):
    return machine.root / f"sys/class/infiniband/{device}/ports/1"


def test_an_infiniband_port_with_a_degraded_pcie_link(programs, machine):
    machine.write("sys/bus/pci/devices/0000:95:00.0", {"current_link_width": 8})
    good, narrow = programs.json("devices", "--sysroot", machine.root)["devices"]
    expected = {"name": "mlx5_1", "port": 1, "state": "active", "link_layer": "InfiniBand", "rate_gbps": 400, "lid": 17,
                "firmware": "28.39.1002", "gid_index": 0, "numa_node": 1, "pci": "0000:95:00.0", "pcie_degraded": True}
    assert {key: narrow[key] for key in expected} == expected and "mtu_bytes" not in narrow
    assert 390 < good["line_rate_gbps"] < 400 and 230 < narrow["line_rate_gbps"] < 252
    assert "32 GT/s x8, degraded from 32 GT/s x16" in programs.probe("devices", "--sysroot", machine.root).stdout


def test_other_kinds_of_device(programs, tmp_path):
    machine = Machine(tmp_path / "root")
    card = machine.pci("00/00:01.0", MELLANOX, 0x0200)
    machine.interface("eth1", card, mtu=1500)
    machine.gids(machine.rdma_device("a_roce", card, "Ethernet"), {
        0: ("fe80::1", "v1", "eth1"), 1: ("fe80::1", "v2", "eth1"), 200: ("192.0.2.1", "v2", "eth1.7")})
    machine.rdma_device("b_efa", machine.pci("00/00:02.0", AMAZON, 0x0200), "Unknown", node_type="7: unspecified")
    card = machine.pci("00/00:03.0", 0x8086, 0x0200)
    machine.interface("eth3", card)
    machine.rdma_device("c_iwarp", card, "Ethernet", node_type="4: RNIC")
    machine.interface("eth4", machine.pci("80/80:04.0", 0x1AF4, 0x0200, numa=1) / "virtio2")
    port = machine.rdma_device("d_rxe", None, "Ethernet", rate="2.5 Gb/sec (1X SDR)")
    machine.write(port.parents[1], {"parent": "eth4"})
    machine.rdma_device("e_down", None, state="1: DOWN", rate="10 Gb/sec (4X SDR)")

    roce, efa, iwarp, soft, down = programs.json("devices", "--sysroot", machine.root)["devices"]
    assert (roce["gid_index"], roce["gid"], roce["netdev"], roce["mtu_bytes"]) == (200, "192.0.2.1", "eth1.7", 1024)
    assert (efa["kind"], efa["libfabric_domains"]) == ("efa", ["b_efa-rdm", "b_efa-dgrm"])
    assert (iwarp["kind"], iwarp["netdev"]) == ("iwarp", "eth3")
    assert (soft["numa_node"], soft["pci"], soft["mtu_bytes"]) == (1, "0000:80:04.0", 4096)
    assert "rate_gbps" not in soft and "rate_gbps" not in down
    real, virtio = programs.json("devices", "--sysroot", machine.root, "--dev=eth1,eth4")["devices"]
    assert real["rate_gbps"] == 100 and "rate_gbps" not in virtio


def test_gpu_direct_support(programs, machine):
    def support():
        return programs.json("devices", "--sysroot", machine.root)["gpu_direct"]

    assert support() == {"gdrcopy": False, "peer_memory": False}
    machine.write("proc", {"modules": "nvidia_peermem 16384 0 - Live\ngdrdrv 28672 0 - Live",
                           "sys/kernel/osrelease": "6.1.0-18-amd64", "driver/nvidia/version": "NVIDIA UNIX x86_64"})
    assert support() == {"gdrcopy": True, "peer_memory": True, "peer_memory_module": "nvidia_peermem", "dmabuf": False}
    machine.write("proc", {"driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64"})
    assert support()["dmabuf"] is True
    machine.write("proc", {"sys/kernel/osrelease": "4.18.0-553.el8_10.x86_64"})
    assert "dmabuf" not in support()


def test_an_unreadable_port_is_named_and_the_others_still_show(programs, machine):
    state = port_of(machine, "mlx5_0") / "state"
    state.unlink()
    os.mkfifo(state)
    result = programs.probe("devices", "--sysroot", machine.root, status=3)
    assert str(state) in result.stderr and "mlx5_1" in result.stdout
    assert str(state) in programs.probe("check", "--sysroot", machine.root, "--ports=2", status=3).stdout


def test_a_card_that_hangs_does_not_hang_the_check(programs, machine):
    with block_opening([port_of(machine, "mlx5_0") / "state"]):
        assert "mlx5_0 did not answer" in programs.probe("check", "--sysroot", machine.root, status=3).stdout


def test_the_live_machine_can_be_read(programs):
    for command, key in {"devices": "devices", "affinity": "gpus"}.items():
        assert isinstance(programs.json(command)[key], list)


def test_affinity_holds_for_a_port_that_is_down(programs, machine):
    machine.write(port_of(machine, "mlx5_1"), {"state": "1: DOWN"})
    gpus = programs.json("affinity", "--sysroot", machine.root)["gpus"]
    assert [(gpu["pci"], gpu["nics"], gpu["distance"]) for gpu in gpus[1:3]] == [
        ("0000:14:00.0", ["mlx5_0"], "switch"), ("0000:93:00.0", ["mlx5_1"], "switch")]
    assert gpus[0]["distances"] == {"mlx5_0": "switch", "mlx5_1": "remote"}
    rows = [line.split() for line in programs.probe("affinity", "--sysroot", machine.root).stdout.splitlines()]
    assert ["mlx5_1", "down", "0000:95:00.0", "1", "-", "-", "SW*", "SW*"] in rows


def test_counters_are_summed_and_absent_is_not_zero(programs, machine):
    def counters(*words, status=0):
        return programs.probe("counters", "--sysroot", machine.root, *words, status=status)

    machine.write(port_of(machine, "mlx5_0"), {"counters/port_xmit_data": 2**40, "hw_counters/lifespan": 10,
                                               "hw_counters/out_of_buffer": 0, "../../hw_counters/cmds_err": 3})
    machine.write(port_of(machine, "mlx5_1"), {"counters/port_xmit_data": 5})
    assert counters("port_xmit_data").stdout == f"{2**40 + 5}\n"
    assert counters("port_xmit_bytes", "--dev=^mlx5_0").stdout == "20\n"
    assert counters("CMDS_ERR").stdout == "3\n"
    assert "absent on mlx5_1:1" in counters("out_of_buffer").stderr
    assert counters("out_of_buffer", "--dev=mlx5_1:1", status=3).stdout == "absent\n"
    assert json.loads(counters("lifespan", "--json", status=3).stdout)["absent"] == ["lifespan"]
    assert "bad cable" in counters().stdout
    assert "it has mlx5_0:1, mlx5_1:1" in counters("--dev=mlx5_7", status=2).stderr
    rates = json.loads(counters("--interval=1ms", "--json").stdout)
    assert rates["interval_s"] >= 0.01 and rates["counters"]["port_xmit_data"]["rate_per_s"] == 0


@pytest.mark.parametrize("options, reason", [
    ([], None), (["--ports=2"], None), (["--ports=1", "--rate-gbps=400", "--full-pcie"], None),
    (["--dev=^mlx5_1", "--rate-gbps=400"], None), (["--pcie-gtps=16", "--pcie-width=16"], None),
    (["--ports=3"], "2 of 3 expected ports are good; mlx5_2:1 is down"),
    (["--dev=mlx5_2"], "mlx5_2:1 is down"), (["--dev=mlx5_0,mlx5_9"], "mlx5_9 is missing"),
    (["--rate-gbps=400"], "mlx5_1:1 runs at 200 Gb/s, not 400 Gb/s"),
    (["--full-pcie"], "mlx5_1:1 has PCIe 16 GT/s x16, not 32 GT/s x16")])
def test_check_fails_only_on_what_is_expected(programs, machine, options, reason):
    machine.rdma_device("mlx5_2", None, state="1: DOWN")
    machine.write(port_of(machine, "mlx5_1"), {"rate": "200 Gb/sec (4X HDR)", "counters/symbol_error": 99,
                                               "../../device/current_link_speed": "16.0 GT/s PCIe"})
    result = programs.probe("check", "--sysroot", machine.root, *options, status=1 if reason else 0)
    assert result.stdout.startswith(f"RDMA faulty on gpu07: {reason}\n" if reason else "RDMA healthy on gpu07: ")
    assert result.stdout.count("\n") == 1


@pytest.fixture
def check(programs, machine, tmp_path):
    def run(*options, status=0, minutes_later=0, **counters):
        machine.write(port_of(machine, "mlx5_0") / "counters", counters)
        if minutes_later:
            state = json.loads((tmp_path / "state/check.json").read_text())
            state["backlogs"]["mlx5_0:1"]["at_s"] -= 60 * minutes_later
            (tmp_path / "state/check.json").write_text(json.dumps(state))
        return programs.probe("check", "--sysroot", machine.root, *options, status=status).stdout

    return run


def test_check_fails_once_on_errors_that_rose(check, machine):
    check(symbol_error=40)
    check(port_xmit_wait=10**6, port_xmit_data=10**9)
    assert check(symbol_error=540, status=1) == (
        "RDMA faulty on gpu07: mlx5_0:1 symbol_error rose by 500, and is over its limit of 120 an hour\n")
    check()
    check("--tolerate-errors=500", symbol_error=1040)
    assert check("--tolerate-errors=0", symbol_error=1041, status=1) == (
        "RDMA faulty on gpu07: mlx5_0:1 symbol_error rose by 1\n")
    check("--ignore-counters=symbol_error", symbol_error=2000)
    check(symbol_error=3)  # reset
    machine.write("proc/sys/kernel/random", {"boot_id": "another"})
    check(symbol_error=900)
    assert json.loads(check("--json", link_downed=3, status=1))["faults"][0]["code"] == "errors"


def test_check_goes_by_the_rate_of_a_ports_own_errors(check):
    check(symbol_error=0, link_downed=0, port_rcv_remote_physical_errors=0)
    check(symbol_error=1, link_downed=1, port_rcv_remote_physical_errors=60000)
    check(symbol_error=2001, link_downed=8, minutes_later=24 * 60)
    # 600 an hour, of which no single run sees more than the limit.
    for count in (2051, 2101, 2151):
        check(symbol_error=count, minutes_later=5.01)
    assert "symbol_error" in check(symbol_error=2201, minutes_later=5, status=1)


def test_check_survives_its_state_and_spares_other_files(programs, machine, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/check.json").write_text("{")
    programs.probe("check", "--sysroot", machine.root)
    assert "cannot tell" in programs.probe("check", "--sysroot", machine.root, "--state", tmp_path / "no/s.json").stderr
    (tmp_path / "mine.json").write_text("{}")
    programs.probe("check", "--sysroot", machine.root, "--state", tmp_path / "mine.json", status=2)
    assert (tmp_path / "mine.json").read_text() == "{}"


def test_every_line_of_check_names_its_host(programs, machine, tmp_path):
    del programs.env["SLURMD_NODENAME"]
    host = os.uname().nodename.split(".")[0]
    (tmp_path / "mine.json").write_text("{")
    for state in ("no/state.json", "mine.json"):
        done = programs.probe("check", "--sysroot", machine.root, "--state", tmp_path / state, status=None)
        assert [f" on {host}: " in line for line in (done.stdout + done.stderr).splitlines()] == [True, True]
    assert programs.json("check", "--sysroot", machine.root)["node"] == host


def test_check_knows_the_memlock_limit(programs, machine):
    def check(*options):
        return subprocess.run([programs.bin / "rdma-probe", "check", "--sysroot", machine.root, *options],
                              env=programs.env, capture_output=True, text=True,
                              preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536)))

    assert check().returncode == check("--memlock=64K").returncode == 0
    assert check("--memlock=unlimited").stdout == "RDMA faulty on gpu07: memlock is 64 KiB, not unlimited\n"
