"""The GPU path over Soft-RoCE and over SRD. The CPU touching the stand-in's GPU memory kills the agent."""

import ctypes
import signal
import subprocess
import sys

import pytest

from standins.cuda.gpus import DMABUF, GPUS, OLD_DRIVER, GpusOnEfa, GpusOnSoftRoce

ENDS = ("client", "server")
USUAL_LIMITS = {"RDMA_PROBE_CONFIG": "/dev/null"}
SHORT = ["--iters=8", "--warmup=0"]


def has_real_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def one_short_test(nodes):
    return ["--test=write_lat", f"--dev={nodes.nics[0]}", *SHORT]


def assert_one_line(probe, words):
    assert probe.status == 3, probe.text
    assert len([line for line in probe.text.splitlines() if words in line]) == 1, probe.text
    assert not probe.report.get("results") and not probe.report.get("findings")


class OnEitherFabric:
    peer_memory_module: str

    def test_each_nic_uses_its_nearest_gpu_and_proves_the_path(self, nodes):
        probe = nodes.probe("--memory=cuda", "--test=all", *SHORT, traits=f"{DMABUF},peer-memory")
        results = probe.healthy_results()
        assert {result["test"] for result in results} >= {f"{verb}_{kind}" for verb in ("write", "read", "send")
                                                          for kind in ("bw", "lat")}
        for result in results:
            assert result["verified_bytes"] > 0
            for end in ENDS:
                nearest = GPUS[nodes.nics.index(result[end]["device"])]
                assert result[end]["gpu"] == {"pci": nearest, "method": "dmabuf", "distance": "switch"}
        assert probe.results("host-baseline")
        assert not any("gpu" in result[end] for result in probe.results("host-baseline") for end in ENDS)

    def test_a_soak_sends_from_gpu_memory(self, nodes):
        probe = nodes.probe("--memory=cuda", f"--dev={nodes.nics[0]}", "--duration=2s", mode="soak")
        assert all("gpu" in result[end] for result in probe.healthy_results() for end in ENDS)
        nics = probe.report["soak"]["nics"]
        assert len(nics) == 2 and all(nic["send_gbps"] > 0 and nic["receive_gbps"] > 0 for nic in nics), probe.text

    @pytest.mark.parametrize("lack", [{"traits": "peer-memory,nic-dmabuf"},
                                      {"traits": "peer-memory,gpu-dmabuf"},
                                      {"traits": f"peer-memory,{DMABUF},export-fails"},
                                      {"traits": f"peer-memory,{DMABUF}", "driver": OLD_DRIVER}],
                             ids=["gpu", "nic", "export", "old-driver"])
    def test_without_dmabuf_the_peer_memory_module_is_used(self, nodes, lack):
        (result,) = nodes.probe("--memory=cuda", *one_short_test(nodes), **lack).healthy_results()
        assert [result[end]["gpu"]["method"] for end in ENDS] == ["peer-memory"] * 2

    @pytest.mark.slow_on_guests
    def test_with_neither_method_both_are_named_and_no_nic_is_blamed(self, nodes):
        probe = nodes.probe("--memory=cuda", *one_short_test(nodes), traits="")
        assert probe.status == 3 and not probe.report["findings"]
        assert "open kernel driver" in " ".join(probe.text.split()) and self.peer_memory_module in probe.text

    @pytest.mark.parametrize("memory, on_gpu", [("host-to-cuda", "server"), ("cuda-to-host", "client")])
    @pytest.mark.slow_on_guests
    def test_one_end_alone_uses_the_gpu(self, nodes, memory, on_gpu):
        (result,) = nodes.probe(f"--memory={memory}", *one_short_test(nodes)).healthy_results()
        assert [end for end in ENDS if "gpu" in result[end]] == [on_gpu]
        assert result["verified_bytes"] > 0

    @pytest.mark.slow_on_guests
    def test_a_numbered_gpu_is_counted_in_cudas_order(self, nodes):
        results = nodes.probe("--memory=cuda:1", "--test=read_lat", *SHORT).healthy_results()
        clients = {result["client"]["device"]: result["client"] for result in results}
        assert [clients[nic]["gpu"]["pci"] for nic in nodes.nics] == [GPUS[0]] * 2
        assert [clients[nic].get("limit") for nic in nodes.nics] == [None, "remote-gpu"]

    @pytest.mark.slow_on_guests
    def test_a_nearest_gpu_outside_the_step_is_marked(self, nodes):
        probe = nodes.probe("--memory=cuda", *one_short_test(nodes), step_gpus=GPUS[1:])
        (result,) = probe.healthy_results()
        assert result["client"]["gpu"]["pci"] == GPUS[1] and result["client"]["gpu"]["distance"] != "switch"
        assert result["client"]["limit"] == "remote-gpu"
        assert "--gpus-per-node" in probe.text

    @pytest.mark.slow_on_guests
    def test_a_nearest_gpu_that_the_tasks_binding_hides_is_not_said_to_be_outside_the_step(self, nodes):
        if not isinstance(nodes, GpusOnEfa):
            pytest.skip("a real Slurm without GPUs removes the variable")
        probe = nodes.probe("--memory=cuda", *one_short_test(nodes), step_gpus=GPUS[1:],
                            env={"SLURM_GPUS_ON_NODE": "2"})
        assert "--gpu-bind=none" in probe.text and "--gpus-per-node" not in probe.text

    def test_a_path_that_registers_but_loses_data_gets_no_figure(self, nodes):
        probe = nodes.probe("--memory=cuda", f"--dev={nodes.nics[0]}", *SHORT, traits=f"{DMABUF},misrouted")
        assert probe.status == 1, probe.text
        assert {result["error_kind"] for result in probe.results()} == {"corrupt"}
        assert not any("bandwidth_gbps" in result or "latency_us" in result for result in probe.results())
        assert "ACS" in probe.text

    @pytest.mark.slow_on_guests
    def test_a_gpu_path_much_slower_than_the_hosts_is_reported_with_the_usual_causes(self, nodes):
        probe = nodes.probe("--memory=cuda", "--test=write_bw", f"--dev={nodes.nics[0]}", "--cq-mod=1", "--size=8K",
                            *SHORT, traits=f"{DMABUF},slow", env=USUAL_LIMITS)
        probe.healthy_results()
        (warning,) = [warning for warning in probe.report["warnings"] if warning["code"] == "slow-gpu-path"]
        assert "distance" in warning["reason"] and GPUS[0] in warning["reason"]
        assert "ACS" in warning["next_step"] and "IOMMU" in warning["next_step"]

    @pytest.mark.slow_on_guests
    def test_no_gpu_in_the_step(self, nodes):
        assert_one_line(nodes.probe("--memory=cuda", step_gpus=[]), "the step has no GPU")

    @pytest.mark.skipif(has_real_driver(), reason="this machine has NVIDIA's driver")
    @pytest.mark.slow_on_guests
    def test_no_driver(self, nodes):
        assert_one_line(nodes.probe("--memory=cuda", driver=None), "needs the NVIDIA driver")


class TestOverSoftRoce(OnEitherFabric):
    peer_memory_module = "nvidia-peermem"

    @pytest.fixture
    def nodes(self, guests, build_dir):
        nodes = GpusOnSoftRoce(guests, build_dir)
        yield nodes
        nodes.close()


class TestOverSrd(OnEitherFabric):
    peer_memory_module = "efa_nv_peermem"

    @pytest.fixture
    def nodes(self, cluster):
        return GpusOnEfa(cluster)

    def test_a_gpu_as_fast_as_the_host_raises_no_warning(self, nodes):
        probe = nodes.probe("--memory=cuda", "--test=write_bw", "--duration=200ms", env=USUAL_LIMITS)
        probe.healthy_results()
        assert "slow-gpu-path" not in [warning["code"] for warning in probe.report["warnings"]]

    def test_a_number_beyond_the_steps_gpus(self, nodes):
        assert_one_line(nodes.probe("--memory=cuda:2"), "the step has no cuda:2")

    def test_a_driver_that_does_not_start(self, nodes):
        assert_one_line(nodes.probe("--memory=cuda", traits="not-ready"), "nvidia-fabricmanager")

    @pytest.mark.parametrize("traits, words", [("full", "out of memory"), ("no-gpudirect", "has no GPUDirect RDMA")])
    def test_a_gpu_that_cannot_be_used_is_no_fault_of_the_fabric(self, nodes, traits, words):
        probe = nodes.probe("--memory=cuda", *one_short_test(nodes), traits=traits)
        assert probe.status == 3 and not probe.report["findings"]
        assert words in " ".join(probe.text.split())

    def test_host_memory_leaves_the_driver_alone(self, nodes):
        (result,) = nodes.probe(*one_short_test(nodes), traits="not-ready").healthy_results()
        assert "gpu" not in result["client"]


def test_the_cpu_cannot_read_the_stand_ins_gpu_memory(build_dir):
    script = """if True:
        import ctypes, resource, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        cuda, context, pointer = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
        device = ctypes.c_int()
        assert cuda.cuInit(0) == cuda.cuDeviceGet(ctypes.byref(device), 0) == 0
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == cuda.cuCtxSetCurrent(context) == 0
        assert cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(4096)) == 0
        print("allocated", flush=True)
        ctypes.string_at(pointer, 2)"""
    reader = subprocess.run([sys.executable, "-c", script, build_dir / "standins/libcuda.so.1"],
                            env={"CUDA_STANDIN_GPUS": GPUS[0]}, capture_output=True, text=True)
    assert (reader.stdout, reader.returncode) == ("allocated\n", -signal.SIGSEGV)


def test_nothing_links_libefa_or_libcuda(build_dir):
    files = {build_dir / "bin/rdma-probe", *build_dir.glob("*bin/*"), *build_dir.glob("lib/slurm/*.so")}
    libraries = subprocess.run(["ldd", *files], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in libraries and "libefa" not in libraries and "libcuda" not in libraries
