"""The paths between NICs and GPUs: in a default run, and on AMD's memory."""

import json

import pytest

from standins.cuda.gpus import DMABUF


def notes(probe):
    return " ".join(probe.report.get("notes", []))


def assert_quietly_healthy(probe):
    assert (probe.status, probe.report["warnings"]) == (0, []), probe.text


@pytest.mark.parametrize("machine, count", [("dgx_h100", 3), ("mi300x_with_broadcom", 2), ("grace", 2), ("gb300", 1),
                                            ("gb300_virtual", 2), ("multi_plane_xdr", 2),
                                            pytest.param("multi_plane_roce", 2, marks=pytest.mark.slow)])
def test_a_default_run_proves_the_path_of_each_nic_both_ways(models, machine, count):
    cluster = models(machine, count).give_gpus()
    probe = cluster.probe()
    assert_quietly_healthy(probe)
    paths = probe.results("gpu-path")
    assert sorted((path["client"]["node"], path["client"]["device"], path["test"]) for path in paths) == sorted(
        (name, port.name, test) for name, node in cluster.nodes.items() for port in node.fabric_ports()
        for test in ("read_bw", "write_bw"))
    assert all(path["verified_bytes"] > 0 and path["bandwidth_gbps"] > 190 for path in paths)
    assert {path["client"]["gpu"]["pci"] for path in paths} == set(cluster.trees["n1"].gpu_addresses)
    assert not any("gpu" in result["client"] for result in probe.results())


@pytest.mark.parametrize("machine, lost", [
    ("dgx_h100", "reads"), ("dgx_h100", "writes"), ("gb300", "writes"), ("gb300_virtual", "writes"),
    *(pytest.param(machine, "writes", marks=pytest.mark.slow) for machine in ("multi_plane_xdr", "multi_plane_roce"))])
def test_a_path_that_loses_data_either_way_is_a_fault_of_its_nic(models, machine, lost):
    cluster = models(machine, 2).give_gpus()
    node = cluster.nodes["n1"]
    port = node.ports[2]
    setattr(port, f"gpu_loses_{lost}", True)
    (finding,) = cluster.probe().report["findings"]
    assert (finding["kind"], finding["code"], finding["node"], finding["device"]) == ("nic", "corrupt", "n1", port.name)
    assert cluster.trees["n1"].gpu_addresses[node.nccl_pairs.get(port.name, port.switch)] in finding["reason"]
    assert port.switch is None or "ACS is off" in finding["reason"]


def gpus_used(cluster, probe, key):
    """By NIC: the GPU's place among the node's, and how it was reached."""
    ends = [path["client"] for path in probe.results("gpu-path")]
    addresses = cluster.trees["n1"].gpu_addresses
    return {(end["device"], addresses.index(end["gpu"]["pci"]), end["gpu"][key]) for end in ends}


def test_each_gpu_is_reached_through_data_direct_and_opened_once(models):
    cluster = models("gb300", 2).give_gpus(f"{DMABUF},opens-once")
    probe = cluster.probe()
    assert_quietly_healthy(probe)
    assert gpus_used(cluster, probe, "method") == {(f"mlx5_{i}", i, "data-direct") for i in range(4)}
    assert "through Data Direct" in notes(probe)
    results = cluster.probe("--memory=cuda", "--test=write_bw", "--dev=mlx5_0").healthy_results()
    assert all(result["bandwidth_gbps"] > 770 for result in results)


@pytest.mark.parametrize("env, words", [({"NCCL_IB_DATA_DIRECT": "0"}, "followed NCCL_IB_DATA_DIRECT=0"),
                                        ({"MLX5_STANDIN_TOO_OLD": "1"}, "have Data Direct, which NCCL uses")])
def test_the_report_says_when_data_direct_was_not_tested(models, env, words):
    cluster = models("gb300", 2).give_gpus()
    probe = cluster.probe(env=env)
    assert_quietly_healthy(probe)
    assert {method for *_, method in gpus_used(cluster, probe, "method")} == {"dmabuf"} and words in notes(probe)


def test_nccls_topology_file_pairs_the_nics_of_a_flat_machine(models):
    cluster = models("gb300_virtual", 2).give_gpus()
    pairs = cluster.nodes["n1"].nccl_pairs
    assert gpus_used(cluster, cluster.probe(), "distance") == {(nic, gpu, "switch") for nic, gpu in pairs.items()}


def test_without_the_file_only_the_jobs_nics_take_gpus_in_turn(models):
    cluster = models("gb300_virtual", 2).give_gpus()
    for node in cluster.nodes.values():
        node.ports.insert(0, node.ports.pop())
    probe = cluster.probe(env={"NCCL_TOPO_FILE": "/nowhere.xml"})
    assert gpus_used(cluster, probe, "distance") == {(f"mlx5_{1 + i}", i, "numa") for i in range(4)}
    assert "NCCL_TOPO_FILE=/nowhere.xml cannot be read" in notes(probe)


@pytest.mark.parametrize("machine", ["gb300", "gb300_virtual"])
def test_affinity_shows_the_pairs_that_nccl_sees(models, machine):
    cluster = models(machine, 1)
    pairs = cluster.nodes["n1"].nccl_pairs or {f"mlx5_{i}": i for i in range(4)}
    gpus = json.loads(cluster.on("n1", ["rdma-probe", "affinity", "--json"]).stdout)["gpus"]
    assert [(gpu["nics"], gpu["distance"]) for gpu in gpus] == [
        ([nic], "switch") for nic in sorted(pairs, key=pairs.get)]


@pytest.mark.parametrize("lacking, kind", [(["n2"], "findings"), (["n2", "n3"], "warnings")])
def test_a_node_that_lacks_the_gpudirect_of_the_others_is_named_once(models, lacking, kind):
    """The driver offers dmabuf alone, which these nodes' NCCL may not use."""
    cluster = models("gb300", 3).give_gpus()
    for name in lacking:
        cluster.nodes[name].nccl_conf += "\nNCCL_DMABUF_ENABLE=0"
    report = cluster.probe().report
    assert [(each["kind"], each["code"], each["node"]) for each in report[kind]] == [
        ("node", "no-gpudirect", name) for name in lacking]
    assert len(report["findings"] + report["warnings"]) == len(lacking)
    assert "nvidia-peermem" in report[kind][0]["reason"]


@pytest.mark.parametrize("env, method", [({}, "peer-memory"), ({"NCCL_DMABUF_ENABLE": "1"}, "dmabuf")])
def test_amds_memory_is_registered_as_rccl_does(models, env, method):
    cluster = models("mi300x_with_broadcom", 2).give_gpus(f"{DMABUF},peer-memory")
    assert gpus_used(cluster, cluster.probe("--dev=bnxt_re0", env=env), "method") == {("bnxt_re0", 0, method)}


def test_a_slow_path_is_a_warning_with_the_state_of_acs_and_the_iommu(models):
    cluster = models("dgx_h100", 2).give_gpus()
    vars(cluster.nodes["n2"].ports[1]).update(gpu_speed=0.3, acs=True)
    probe = cluster.probe()
    setting, warning = sorted(probe.report["warnings"], key=lambda each: each["code"])
    assert (probe.status, warning["code"], warning["node"], warning["device"]) == (0, "slow-gpu-path", "n2", "mlx5_3")
    assert (setting["setting"], setting["node"], setting["value"]) == ("acs", "n2", "on")
    assert "ACS redirects peer-to-peer traffic and the IOMMU is off" in warning["reason"]


@pytest.mark.parametrize("gpus, words", [
    ({"traits": "not-ready"}, "nvidia-fabricmanager"), ({"traits": "hangs"}, "did not start in time"),
    ({"traits": ""}, "nvidia-peermem"), ({"traits": "full"}, "out of memory"), ({"driver": False}, "not tested"),
    ({"count": 2}, "12 NICs on n[1-2] was not tested")])
def test_gpus_that_cannot_be_used_leave_a_default_run_healthy_and_are_noted(models, gpus, words):
    probe = models("dgx_h100", 2).give_gpus(**gpus).probe("--timeout=100ms")
    assert_quietly_healthy(probe)
    assert words in notes(probe)


@pytest.mark.parametrize("option", ["--memory=host", "--test=write_bw"])
def test_a_run_that_is_no_default_one_leaves_the_gpus_alone(models, option):
    probe = models("dgx_h100", 2).give_gpus("hangs").probe(option)
    assert_quietly_healthy(probe)
    assert not probe.results("gpu-path")


def test_the_agent_and_its_gpu_runtime_are_gone_when_the_command_starts(models, make_namespaces):
    cluster = models("gb300", 2).give_gpus()
    alone = 'pgrep --ns $$ --nslist uts -f "rdma-probe [a]gent" || echo started'
    probe = cluster.srun(make_namespaces(8), "sh", "-c", alone)
    assert (probe.status, probe.text.split().count("started"), len(probe.results("gpu-path"))) == (0, 2, 16), probe.text


@pytest.mark.parametrize("memory, traits, method", [
    ("rocm", DMABUF, "dmabuf"), ("gpu", "peer-memory", "peer-memory"), ("host-to-rocm:0", DMABUF, "dmabuf")])
def test_amds_memory_is_registered_by_either_method_and_verified(models, memory, traits, method):
    cluster = models("mi300x_with_broadcom", 2).give_gpus(traits)
    results = cluster.probe(f"--memory={memory}", "--dev=bnxt_re0", "--test=write_bw,read_bw,send_bw").healthy_results()
    gpu = {"pci": cluster.trees["n1"].gpu_addresses[0], "method": method, "distance": "switch"}
    assert all(result["server"]["gpu"] == gpu and result["verified_bytes"] > 0 for result in results)


@pytest.mark.parametrize("memory, gpus, words", [
    ("rocm", {"traits": ""}, "ROCm 5.6"), ("rocm:8", {}, "the step has no rocm:8"),
    ("gpu:3", {"count": 2}, "the step has no gpu:3")])
def test_amds_memory_that_cannot_be_had_leaves_the_run_untested(models, memory, gpus, words):
    probe = models("mi300x_with_broadcom", 2).give_gpus(**gpus).probe(f"--memory={memory}", "--dev=bnxt_re0")
    assert probe.status == 3 and not probe.report["findings"] and words in " ".join(probe.text.split())
