"""The paths between NICs and GPUs: in a default run, and on AMD's memory."""

import pytest

from standins.cuda.gpus import DMABUF


def notes(probe):
    return " ".join(probe.report.get("notes", []))


def assert_quietly_healthy(probe):
    assert (probe.status, probe.report["warnings"]) == (0, []), probe.text


@pytest.mark.parametrize("machine, count", [("dgx_h100", 3), ("mi300x_with_broadcom", 2), ("grace", 2), ("gb300", 1)])
def test_a_default_run_proves_the_path_of_each_nic(models, machine, count):
    cluster = models(machine, count).give_gpus()
    probe = cluster.probe()
    assert_quietly_healthy(probe)
    paths = probe.results("gpu-path")
    assert sorted((path["client"]["node"], path["client"]["device"]) for path in paths) == sorted(
        (name, port.name) for name, node in cluster.nodes.items() for port in node.fabric_ports())
    assert all(path["verified_bytes"] > 0 and path["bandwidth_gbps"] > 190 for path in paths)
    assert {path["client"]["gpu"]["pci"] for path in paths} == set(cluster.trees["n1"].gpu_addresses)
    assert not any("gpu" in result["client"] for result in probe.results())


def test_a_path_that_loses_data_is_a_fault_of_its_nic(models):
    cluster = models("dgx_h100", 2).give_gpus()
    cluster.nodes["n1"].ports[2].gpu_loses_data = True
    probe = cluster.probe()
    (finding,) = probe.report["findings"]
    assert (finding["kind"], finding["code"], finding["node"], finding["device"]) == ("nic", "corrupt", "n1", "mlx5_4")
    assert cluster.trees["n1"].gpu_addresses[2] in finding["reason"] and "ACS is off" in finding["reason"]


def test_a_slow_path_is_a_warning_with_the_state_of_acs_and_the_iommu(models):
    cluster = models("dgx_h100", 2).give_gpus()
    vars(cluster.nodes["n2"].ports[1]).update(gpu_speed=0.3, acs=True)
    probe = cluster.probe()
    (warning,) = probe.report["warnings"]
    assert (probe.status, warning["code"], warning["node"], warning["device"]) == (0, "slow-gpu-path", "n2", "mlx5_3")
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
    assert (probe.status, probe.text.split().count("started"), len(probe.results("gpu-path"))) == (0, 2, 8), probe.text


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
