"""Which NICs a run takes for the job's, and what the report says that it followed."""

import dataclasses

import pytest


def devices_in(probe):
    return {result["client"]["device"] for result in probe.healthy_results()}


def notes(probe):
    return " ".join(probe.report.get("notes", []))


def test_the_report_says_which_settings_it_followed_and_where_they_were(models):
    probe = models("hgx_with_roce", 2).probe("--sl=1", env={"NCCL_IB_TC": "106", "NCCL_IB_SL": "2"})
    assert {result["client"]["gid_index"] for result in probe.healthy_results()} == {5}
    assert "NCCL_IB_TC=106 from the environment" in notes(probe) and "NCCL_IB_SL" not in notes(probe)
    assert "NCCL_IB_GID_INDEX=5" in notes(probe) and "/sys/class/nccl.conf" in notes(probe)


@pytest.mark.parametrize("setting, options, devices", [
    ("=mlx5_1,mlx5_3", [], {"mlx5_1", "mlx5_3"}),
    ("mlx5_1", [], {"mlx5_1", "mlx5_10", "mlx5_11"}),
    ("^mlx5_1,mlx5_3,mlx5_4", ["--dev=^mlx5_9"], {"mlx5_0", "mlx5_5", "mlx5_6"}),
    ("=mlx5_3", ["--dev=mlx5_4"], {"mlx5_4"}),
])
def test_dev_comes_before_nccl_ib_hca_and_that_before_the_class(models, setting, options, devices):
    """mlx5_1 and mlx5_7 are storage ports, which only their own names bring in."""
    probe = models("dgx_h100", 2).probe(*options, env={"NCCL_IB_HCA": setting})
    assert devices_in(probe) == devices
    assert ("NCCL_IB_HCA" in notes(probe)) == (options != ["--dev=mlx5_4"])


def test_each_node_follows_its_own_file(models):
    cluster = models("hgx_with_roce", 2)
    for port in cluster.nodes["n2"].fabric_ports():
        port.routed_gid = 3
    cluster.nodes["n2"].nccl_conf = cluster.nodes["n2"].nccl_conf.replace("INDEX=5", "INDEX=3")
    results = cluster.probe().healthy_results()
    assert {(result["server"]["gid_index"], result["client"]["gid_index"]) for result in results} == {(5, 3)}


def test_the_jobs_gid_may_be_chosen_by_its_range(models):
    cluster = models("hgx_with_roce", 2)
    for node in cluster.nodes.values():
        node.nccl_conf = node.nccl_conf.replace("GID_INDEX=5", "ADDR_RANGE=198.18.0.0/16")
    probe = cluster.probe("--dev=mlx5_0")
    assert {result["client"]["gid_index"] for result in probe.healthy_results()} == {5}
    assert "NCCL_IB_ADDR_RANGE=198.18.0.0/16" in notes(probe)


@pytest.mark.parametrize("machine, file", [("mi300x_with_broadcom", "rccl.conf"), ("dgx_h100", "nccl.conf")])
def test_the_sites_file_is_that_of_the_gpus_library(models, machine, file):
    cluster = models(machine, 2)
    first, second = (port.name for port in cluster.nodes["n1"].ports[:2])
    for node in cluster.nodes.values():
        node.etc = dict.fromkeys(["nccl.conf", "rccl.conf"], f"NCCL_IB_HCA=={first}") | {file: f"NCCL_IB_HCA=={second}"}
    probe = cluster.probe()
    assert devices_in(probe) == {second} and f"from /etc/{file}" in notes(probe)


def test_a_list_that_matches_nothing_is_named(models):
    probe = models("dgx_h100", 2).probe(env={"NCCL_IB_HCA": "mlx4"})
    assert probe.status == 3 and "NCCL_IB_HCA=mlx4" in probe.text


def test_a_management_port_is_tested_when_it_is_named(models):
    assert devices_in(models("cpu_node", 2).probe("--dev=irdma0")) == {"irdma0"}


@pytest.mark.parametrize("parent_down, used", [(False, "mlx5_0"), (True, "mlx5_1")])
def test_functions_that_share_a_cable_are_tested_once(models, parent_down, used):
    cluster = models("cpu_node", 2)
    for node in cluster.nodes.values():
        node.ports += [dataclasses.replace(node.ports[0], name=f"mlx5_{i}", parent="mlx5_0", down=i == 3)
                       for i in (1, 2, 3)]
        node.ports[0].down = parent_down
    probe = cluster.probe()
    assert devices_in(probe) == {used} and not probe.report["warnings"]
