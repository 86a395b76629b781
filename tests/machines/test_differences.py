"""The odd node out: each setting is read as the kernel or the driver gives it, and compared between like nodes."""

import pytest

from standins.cuda.gpus import DMABUF
from standins.verbs.machines import MACHINES

MODULES = {"mlx5_core": "25.04-0.6.1", "nvidia": "580.65.06", "nvidia_peermem": "580.65.06"}


def differences(probe):
    """By setting: the odd nodes and their value, and then the others and theirs."""
    warnings = probe.report["warnings"]
    assert probe.status == 0 and all(warning["code"] == "differs" for warning in warnings), probe.text
    assert len({warning["setting"] for warning in warnings}) == len(warnings), probe.text
    return {each["setting"]: (each["nodes"], each["value"], each["usual_nodes"], each["usual_value"])
            for each in warnings}


def test_each_setting_of_a_host_is_named_with_its_node(models):
    cluster = models("dgx_h100", 3)
    for node in cluster.nodes.values():
        vars(node).update(kernel="6.8.0-60-generic", memlock_kib=4096, modules=MODULES)
        for port in node.ports:
            port.iommu = "identity"
    vars(cluster.nodes["n1"]).update(kernel="6.8.0-101-generic", memlock_kib=2048)
    cluster.nodes["n2"].modules = {"mlx5_core": "24.10-1.1.4", "nvidia": "570.86.15"}
    vars(cluster.nodes["n3"].port("mlx5_4")).update(firmware="28.36.1010", iommu="DMA-FQ", acs=True)
    probe = cluster.probe()
    assert differences(probe) == {
        "kernel": ("n1", "6.8.0-101-generic", "n[2-3]", "6.8.0-60-generic"),
        "memlock": ("n1", "2 MiB", "n[2-3]", "4 MiB"),
        "driver": ("n2", "24.10-1.1.4", "n[1,3]", "25.04-0.6.1"),
        "gpu-driver": ("n2", "570.86.15", "n[1,3]", "580.65.06"),
        "peer-memory": ("n2", "none", "n[1,3]", "nvidia_peermem"),
        "firmware": ("n3", "28.36.1010", "n[1-2]", "28.39.1002"),
        "iommu": ("n3", "translating", "n[1-2]", "passthrough"),
        "acs": ("n3", "on", "n[1-2]", "off")}
    assert all(warning["node"] == warning["nodes"] for warning in probe.report["warnings"])
    reason = ("The firmware of mlx5_4 differs from that of similar nodes. "
              "It is 28.36.1010 on n3, but 28.39.1002 on n[1-2].")
    assert reason in str(probe.report["warnings"])


@pytest.mark.parametrize("machine", ["hgx_with_roce", pytest.param("bonded_roce", marks=pytest.mark.slow)])
def test_each_setting_of_an_ethernet_link_is_named_with_its_node(models, machine):
    cluster = models(machine, 3)
    vars(cluster.nodes["n1"].ports[1]).update(pfc=0, pause=(1, 1))
    vars(cluster.nodes["n2"].ports[2]).update(fec=1 << 2, dscp_map={26: 3, 48: 6, 27: 3})
    expected = {
        "pfc": ("n1", "off", "n[2-3]", "on for priority 3"),
        "pause": ("n1", "on", "n[2-3]", "off"),
        "fec": ("n2", "off", "n[1,3]", "RS"),
        "dscp-map": ("n2", "26-27:3 48:6", "n[1,3]", "0-7:0 8-15:1 16-23:2 24-31:3 32-39:4 40-47:5 48-55:6 56-63:7")}
    if machine == "hgx_with_roce":
        cluster.nodes["n3"].ports[0].ip_mtu = 9000
        expected["mtu"] = ("n3", "9000", "n[1-2]", "4200")
    assert differences(cluster.probe("--paths=0")) == expected


@pytest.mark.parametrize("machine", ["gb300", pytest.param("dgx_h100", marks=pytest.mark.slow)])
def test_nvlinks_are_held_to_the_best_node_however_many_are_worse(models, machine):
    cluster = models(machine, 3).give_gpus()
    for name in ("n1", "n2"):
        cluster.nodes[name].gpus[1].nvlinks_down = 1
    cluster.nodes["n1"].gpus[0].nvlink_errors = 4
    cluster.nodes["n2"].gpus[2].nvlink_errors = 5000
    cluster.nodes["n3"].gpus[3].fabric_state = 2
    assert differences(cluster.probe()) == {
        "nvlinks": ("n[1-2]", "17", "n3", "18"),
        "nvlink-errors": ("n2", "100 or more", "n[1,3]", "under 100"),
        "gpu-fabric": ("n3", "in progress", "n[1-2]", "ready")}


def test_a_cluster_halfway_through_an_upgrade_gets_one_warning_with_both_lists(models):
    cluster = models("gb300", 6)
    for name in ("n1", "n2", "n5"):
        for port in cluster.nodes[name].ports:
            port.firmware = "28.100.1000"
    probe = cluster.probe()
    assert differences(probe) == {"firmware": ("n[3-4,6]", "28.39.1002", "n[1-2,5]", "28.100.1000")}
    assert "node" not in probe.report["warnings"][0]
    assert {node["standing"] for node in probe.report["nodes"]} == {"good"}


def test_nodes_of_another_build_and_rails_that_differ_everywhere_are_not_odd(models):
    cluster = models("gb300_virtual", 4)
    for number, name in enumerate(("n3", "n4"), start=3):
        node = cluster.nodes[name] = MACHINES["gb300_virtual"](number)
        vars(node).update(gpus=[], nccl_pairs={}, nccl_conf="NCCL_IB_HCA=^mlx5_0", kernel="5.14.0", memlock_kib=2048)
    for node in cluster.nodes.values():
        node.ports[1].firmware = "28.41.1000"
    assert differences(cluster.probe()) == {}


def test_what_cannot_be_read_is_no_difference_and_a_read_that_hangs_is_not_waited_for(models):
    cluster = models("hgx_with_roce", 3).give_gpus(f"{DMABUF},nvml-hangs")
    cluster.nodes["n1"].gpus[0].nvlinks_down = 1
    vars(cluster.nodes["n2"].ports[0]).update(pause=None, pfc=0)
    cluster.nodes["n3"].kernel = "5.14.0"
    probe = cluster.probe("--dev=mlx5_0", "--paths=0")
    assert set(differences(probe)) == {"kernel"}
    assert [any(each["name"] == "pause" for each in node["settings"]) for node in probe.report["inventories"]] == [
        True, False, True]
