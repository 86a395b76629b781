"""What devices, check, counters and slurm-nodeconf make of bonds, PCIe switches, partitions and lesser ports."""

import struct

import pytest

from node_programs import NodePrograms
from standins.machine import BROADCOM, INTEL, MELLANOX, Machine, gpu_node, vital_product_data

UPLINK = ("sys/devices/pci0000:10/0000:10:01.0", "sys/devices/pci0000:10/0000:10:01.0/0000:11:00.0")


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root").processors()


def devices(programs, machine):
    return {port["name"]: port for port in programs.json("devices", "--sysroot", machine.root)["devices"]}


def check(programs, machine, *options, status):
    return programs.probe("check", "--sysroot", machine.root, *options, status=status).stdout


def roce_port(machine, name, path, netdev, speed_mbps, rate="200 Gb/sec (4X HDR)", vendor=MELLANOX, driver=None):
    card = machine.pci(path, vendor, 0x0200, driver=driver)
    machine.interface(netdev, card, speed_mbps=speed_mbps)
    port = machine.rdma_device(name, card, "Ethernet", rate=rate)
    machine.gids(port, {0: ("192.0.2.1", "v2", netdev)}, size=1)
    return port


def bond(machine, mode="802.3ad 4"):
    port = roce_port(machine, "mlx5_bond_0", "00/00:01.0/01:00.0", "eth0", 200_000)
    machine.interface("eth1", machine.pci("00/00:01.0/01:00.1", MELLANOX, 0x0200), speed_mbps=200_000)
    machine.bond("bond0", ["eth0", "eth1"], mode)
    machine.gids(port, {0: ("192.0.2.1", "v2", "bond0")}, size=1)
    return port


@pytest.mark.parametrize("speed_mbps, rate, expected", [
    (1000, "2.5 Gb/sec (1X SDR)", 1), (400_000, "100 Gb/sec (4X EDR)", 400), (-1, "100 Gb/sec (4X EDR)", 100)])
def test_an_ethernet_port_has_its_interfaces_rate(programs, machine, speed_mbps, rate, expected):
    roce_port(machine, "roce0", "00/00:01.0", "eth0", speed_mbps, rate)
    assert devices(programs, machine)["roce0"]["rate_gbps"] == expected


@pytest.mark.parametrize("mode, whole_gbps", [("802.3ad 4", 400), ("active-backup 1", 200)])
def test_a_bond_has_the_rate_of_the_members_in_use_and_names_a_lost_one(programs, machine, mode, whole_gbps):
    bond(machine, mode)
    assert devices(programs, machine)["mlx5_bond_0"]["rate_gbps"] == whole_gbps
    check(programs, machine, "--ports=1", f"--rate-gbps={whole_gbps}", status=0)
    machine.write("sys/class/net/eth0", {"operstate": "down", "speed": -1, "bonding_slave/mii_status": "down"})
    assert devices(programs, machine)["mlx5_bond_0"]["rate_gbps"] == 200
    assert "bond0 has lost eth0" in check(programs, machine, "--ports=1", status=1)
    check(programs, machine, status=0)


def test_a_member_that_lacp_left_out_is_lost(programs, machine):
    bond(machine)
    machine.write("sys/class/net/eth1", {"bonding_slave/state": "backup"})
    assert "bond0 has lost eth1" in check(programs, machine, "--rate-gbps=400", status=1)


def test_a_bond_of_two_rdma_devices_leaves_each_its_own_rate(programs, machine):
    bond(machine)
    machine.rdma_device("mlx5_1", machine.root / "sys/devices/pci0000:00/0000:00:01.0/0000:01:00.1", "Ethernet")
    found = devices(programs, machine)["mlx5_bond_0"]
    assert found["rate_gbps"] == 200 and "bond" not in found


def test_an_address_on_a_tunnel_comes_after_the_one_under_it(programs, machine):
    port = bond(machine)
    for name, kind, lower in [("vx1", "vxlan", "bond0"), ("vx1.7", "vlan", "vx1"), ("bond0.9", "vlan", "bond0")]:
        machine.upper_interface(name, kind, lower)
    machine.gids(port, {index: ("192.0.2.1", "v2", netdev) for index, netdev in enumerate(["vx1", "vx1.7", "bond0.9"])})
    found = devices(programs, machine)["mlx5_bond_0"]
    assert (found["gid_index"], found["rate_gbps"]) == (2, 400)


def test_a_degraded_uplink_is_the_line_rate_and_is_named(programs, tmp_path):
    machine = gpu_node(tmp_path / "root")
    for bridge in UPLINK:
        machine.pcie_link(bridge, (32, 8), (32, 16))
    found = devices(programs, machine)
    assert 230 < found["mlx5_0"]["line_rate_gbps"] < 252 < found["mlx5_1"]["line_rate_gbps"]
    assert found["mlx5_0"]["pcie_degraded"] and not found["mlx5_1"]["pcie_degraded"]
    for option in ("--full-pcie", "--pcie-width=16"):
        assert "switch 0000:11:00.0 is 32 GT/s x8, not 32 GT/s x16" in check(programs, machine, option, status=1)


def test_an_uplink_that_is_slower_by_design_lowers_the_line_rate_and_is_no_fault(programs, tmp_path):
    machine = gpu_node(tmp_path / "root")
    machine.pcie_link(UPLINK[0], (16, 16), (16, 16))
    machine.pcie_link(UPLINK[1], (16, 16), (32, 16))
    assert 230 < devices(programs, machine)["mlx5_0"]["line_rate_gbps"] < 252
    check(programs, machine, "--full-pcie", "--pcie-gtps=32", status=0)


@pytest.mark.parametrize("vendor, link", [(0x1B36, (16, 1)), (0x104C, (2.5, 1))])
def test_a_hypervisors_links_are_passed_over(programs, tmp_path, vendor, link):
    machine = gpu_node(tmp_path / "root")
    for bridge in UPLINK:
        machine.pcie_link(machine.write(bridge, {"vendor": hex(vendor)}), link, link)
    assert devices(programs, machine)["mlx5_0"]["line_rate_gbps"] > 390


def test_a_gpu_that_lost_lanes_is_named_and_an_idle_one_is_not(programs, tmp_path):
    machine = gpu_node(tmp_path / "root")
    gpu = (machine.root / "sys/bus/pci/devices/0000:13:00.0").resolve()
    machine.pcie_link(gpu.parent, (2.5, 16), (32, 16))
    machine.pcie_link(gpu, (2.5, 16), (32, 16))
    check(programs, machine, "--full-pcie", status=0)
    machine.pcie_link(gpu, (2.5, 4), (32, 16))
    assert "GPU 0000:13:00.0 is x4, not x16" in check(programs, machine, "--full-pcie", status=1)
    for address in ("14", "93", "94"):
        other = (machine.root / f"sys/bus/pci/devices/0000:{address}:00.0").resolve()
        for end in (other.parent, other):
            machine.pcie_link(end, (2.5, 4), (32, 16))
    check(programs, machine, "--full-pcie", status=0)


def test_virtual_functions_do_not_make_up_for_a_missing_port(programs, machine):
    parent = machine.pci("00/00:01.0/01:00.0", MELLANOX, 0x0207)
    machine.rdma_device("mlx5_0", parent)
    for number in (1, 2):
        card = machine.pci(f"00/00:01.0/01:00.{number}", MELLANOX, 0x0207)
        machine.write(card, {"current_link_speed": "Unknown", "current_link_width": 0})
        machine.link(card / "physfn", parent)
        machine.rdma_device(f"mlx5_{number}", card)
    found = devices(programs, machine)["mlx5_1"]
    assert (found["physical_function"], found["pcie_link"]["width"]) == ("0000:01:00.0", 16)
    assert "1 of 2 expected ports" in check(programs, machine, "--ports=2", status=1)
    check(programs, machine, "--ports=2", "--dev=mlx5_1,mlx5_2", status=0)


@pytest.mark.parametrize("as_root", [True, False])
def test_the_bridge_to_the_nvswitches_is_no_fabric(programs, machine, as_root):
    roce_port(machine, "mlx5_0", "00/00:01.0/01:00.0", "eth0", 400_000)
    bridge = machine.pci("00/00:02.0/02:00.0", MELLANOX, 0x0207)
    machine.rdma_device("mlx5_8", bridge, rate="100 Gb/sec (2X HDR)")
    if as_root:
        (bridge / "vpd").write_bytes(vital_product_data("ConnectX-7", VA="MLX:MN=MLNX:SMDL=SW_MNG"))
    else:
        machine.pcie_link(bridge, (8, 2), (8, 2))
    assert programs.lines("slurm.conf", "--sysroot", machine.root)[0]["Feature"] == "EPYC-9654,roce"
    assert "1 of 1 ports" in check(programs, machine, "--rate-gbps=400", status=0)
    assert "manages the NVSwitches" in programs.probe("devices", "--sysroot", machine.root).stdout
    check(programs, machine, "--rate-gbps=400", "--dev=mlx5_8", status=1)


@pytest.mark.parametrize("name, vendor, speed_mbps", [("irdma0", INTEL, 1000), ("mlx5_an0", MELLANOX, 100_000)])
def test_an_ordinary_port_is_no_fabric_unless_it_is_the_only_one(programs, machine, name, vendor, speed_mbps):
    roce_port(machine, name, "00/00:01.0", "eth0", speed_mbps, vendor=vendor)
    assert "management_only" not in devices(programs, machine)[name]
    machine.rdma_device("mlx5_0", machine.pci("00/00:02.0", MELLANOX, 0x0207))
    assert programs.lines("slurm.conf", "--sysroot", machine.root)[0]["Feature"] == "EPYC-9654,infiniband"
    check(programs, machine, "--rate-gbps=400", status=0)


def test_a_card_is_identified_with_its_partitions(programs, machine):
    card = machine.pci("00/00:01.0/01:00.0/02:00.0/03:00.0", MELLANOX, 0x0207)
    port = machine.rdma_device("mlx5_0", card)
    machine.write(port.parents[1], {"board_id": "MT_0000000838", "node_guid": "0000:5eef:1000:0001"})
    machine.write(port / "pkeys", {**dict.fromkeys(map(str, range(32)), "0x0000"), "0": "0x7fff", "20": "0x8012"})
    machine.write("sys/bus/pci/slots/7", {"address": "0000:01:00"})
    whole = vital_product_data("A card", PN="MCX75310AAS-NEAT  ", SN="MT2300X00001")
    (card / "vpd").write_bytes(whole)
    found = devices(programs, machine)["mlx5_0"]
    assert found["card"] == {"model": "ConnectX-7", "board_id": "MT_0000000838", "guid": "0000:5eef:1000:0001",
                             "slot": "7", "part_number": "MCX75310AAS-NEAT", "serial": "MT2300X00001"}
    assert found["partition_keys"] == [{"index": 0, "key": 0x7FFF}, {"index": 20, "key": 0x8012}]
    for damaged in (whole[:10], whole[:14], b"\xff" * 64, struct.pack("<BH", 0x90, 0xFFFF)):
        (card / "vpd").write_bytes(damaged)
        assert "serial" not in devices(programs, machine)["mlx5_0"]["card"]


def test_broadcoms_errors_are_a_fault_and_its_retries_are_not(programs, machine):
    port = roce_port(machine, "bnxt_re0", "00/00:01.0", "eth0", 400_000, vendor=BROADCOM)
    machine.write(port / "hw_counters", {"rx_roce_errors": 0, "to_retransmits": 0})
    check(programs, machine, status=0)
    machine.write(port / "hw_counters", {"to_retransmits": 500})
    check(programs, machine, status=0)
    machine.write(port / "hw_counters", {"rx_roce_errors": 700})
    assert "rx_roce_errors rose by 700" in check(programs, machine, status=1)


@pytest.mark.slow
def test_a_broadcom_cards_rates_span_many_of_its_updates(programs, machine):
    port = roce_port(machine, "bnxt_re0", "00/00:01.0", "eth0", 400_000, vendor=BROADCOM, driver="bnxt_en")
    machine.write(port / "hw_counters", {"rx_bytes": 0})
    assert programs.json("counters", "--sysroot", machine.root, "--interval=100ms")["interval_s"] >= 20


def test_pcie_errors_are_counters(programs, machine):
    card = machine.pci("00/00:01.0", MELLANOX, 0x0207)
    machine.rdma_device("mlx5_0", card)
    machine.write(card, {"aer_dev_correctable": "RxErr 2\nBadTLP 1\nTOTAL_ERR_COR 3"})
    assert programs.probe("counters", "pcie_correctable_errors", "--sysroot", machine.root).stdout == "3\n"


@pytest.mark.parametrize("manager", ["smi", "planes"])
def test_the_ports_that_manage_planes_are_left_out_under_any_name(programs, machine, manager):
    for index, state in enumerate(["4: ACTIVE", "1: DOWN"]):
        card = machine.pci(f"00/00:0{index}.0/0{index + 1}:00.0", MELLANOX, 0x0207, device=0x1023)
        ports = [machine.rdma_device(f"mlx5_{index}", card, state=state),
                 *(machine.rdma_device(f"{manager}{index}", card, state=state, port=port) for port in range(1, 5))]
        for port in ports:
            machine.write(port, {"counters/symbol_error": 3})
    reason = check(programs, machine, "--ports=2", status=1)
    assert reason.endswith("1 of 2 expected ports are good; mlx5_1:1 is down\n")
    assert programs.probe("counters", "symbol_error", "--sysroot", machine.root).stdout == "6\n"


@pytest.mark.parametrize("cards, sign", [(2, {}), (1, {"phys_state": "2: Polling"}), (1, "address")])
def test_of_a_multi_plane_cards_ports_only_the_one_that_died_is_named(programs, machine, cards, sign):
    for index in range(cards):
        card = machine.pci(f"00/00:0{index}.0/0{index + 1}:00.0", MELLANOX, 0x0200, device=0x1023)
        for number in range(1, 13):
            port = machine.rdma_device(f"roce{index}", card, "Ethernet", "1: DOWN" if number % 3 else "4: ACTIVE",
                                       port=number)
            machine.write(port, {"phys_state": "3: Disabled" if number % 3 else "5: LinkUp"})
    assert f"{4 * cards} of {4 * cards} ports active" in check(programs, machine, status=0)
    check(programs, machine, "--dev=roce0", status=0)
    check(programs, machine, "--dev=roce0:1", status=1)
    port = machine.write("sys/class/infiniband/roce0/ports/9", {"state": "1: DOWN", "phys_state": "3: Disabled"})
    if sign == "address":
        machine.gids(port, {0: ("192.0.2.1", "v2", "eth0")}, size=1)
    else:
        machine.write(port, sign)
    assert check(programs, machine, f"--ports={4 * cards}", status=1).endswith("are good; roce0:9 is down\n")


def test_the_check_says_that_a_stuck_counter_leaves_it_blind(programs, machine):
    port = machine.rdma_device("mlx5_0", machine.pci("00/00:01.0", MELLANOX, 0x0207))
    machine.write(port, {"counters/symbol_error": 65535})
    assert "blind to symbol_error of mlx5_0:1" in check(programs, machine, status=0)
    assert programs.json("check", "--sysroot", machine.root)["stuck_counters"] == [
        {"device": "mlx5_0", "port": 1, "counter": "symbol_error"}]
    assert "blind" not in check(programs, machine, "--ignore-counters=symbol_error", status=0)
