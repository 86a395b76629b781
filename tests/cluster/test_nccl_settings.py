"""What every scan says of NCCL's settings and bootstrap interface, without a GPU."""

import pytest

from batching import run_job
from probing import BRIEF, probe
from standins.nccl.cluster import job_environment, slow_infiniband
from standins.verbs.cluster import ModelCluster

QUICK = ["-w", "n[1-4]", "--rdma-args=--timeout=300ms", *BRIEF]
slow = pytest.mark.slow


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(200)
    return namespaces


@pytest.fixture
def dead_ib0(lab):
    """Gives these nodes an ib0 that is up and leads nowhere."""
    def add(*nodes):
        lab.on_each({node: f"ip link add ib0 up type veth peer name loose\nip link set loose up\n"
                           f"ip address add 10.90.0.{node[1:]}/24 dev ib0" for node in nodes})
    yield add
    lab.on_each(dict.fromkeys(lab.nodes, "ip link delete ib0 2>/dev/null || true"))


def bootstrap(findings):
    return [(each.get("node") or each["nodes"], each.get("interface")) for each in findings
            if each["code"] == "bootstrap-unreachable"]


def test_a_dead_bootstrap_interface_is_a_warning_where_nccl_is_in_use(lab, dead_ib0):
    dead_ib0("n3")
    assert bootstrap(probe(lab, *QUICK, "--rdma-dev=rail1").expect(0).report["warnings"]) == []
    run = probe(lab, *QUICK, "--rdma-dev=rail1", env={"NCCL_DEBUG": "WARN"}).expect(0)
    assert (run.report["verdict"], bootstrap(run.report["warnings"])) == ("healthy", [("n3", "ib0")]), run.text


@slow
def test_it_is_a_fault_in_the_mode_nccl_unless_the_ranks_have_another(lab, build_dir, dead_ib0):
    dead_ib0(*lab.nodes)
    env = job_environment(lab, build_dir) | {"NCCL_SOCKET_IFNAME": ""}
    run = probe(lab, *QUICK, "--rdma-dev=rail1", mode="nccl", env=env).expect(1)
    assert bootstrap(run.report["findings"]) == [("n[1-4]", "ib0")] and "collectives" not in run.report
    probe(lab, *QUICK, "--rdma-dev=rail1", "--rdma-nccl-wrapper=env NCCL_SOCKET_IFNAME=rail", mode="nccl",
          env=env).expect(0)


@pytest.mark.parametrize("variables, devices", [
    ({"NCCL_SOCKET_IFNAME": "rail2"}, {"rail2"}),
    pytest.param({"NCCL_SOCKET_IFNAME": "^=mgmt,lo"}, {"rail1", "rail2"}, marks=slow),
    pytest.param({"NCCL_SOCKET_IFNAME": "mgmt", "NCCL_FASTRAK_IFNAME": "rail1,rail2"}, {"rail1", "rail2"}, marks=slow)])
def test_tcp_follows_the_jobs_interfaces(lab, variables, devices):
    run = probe(lab, *QUICK, env=variables).expect(0)
    assert {result["client"]["device"] for result in run.results()} == devices and run.report["warnings"] == []
    assert "the probe followed NCCL_" in run.text


@slow
def test_an_option_overrides_them_and_a_name_that_matches_nothing_is_reported(lab):
    run = probe(lab, *QUICK, "--rdma-dev=rail1", env={"NCCL_SOCKET_IFNAME": "rail2"}).expect(0)
    assert {result["client"]["device"] for result in run.results()} == {"rail1"} and "followed" not in run.text
    run = probe(lab, *QUICK, "--rdma-dev=^mgmt", env={"NCCL_SOCKET_IFNAME": "bond0"}).expect(0)
    assert bootstrap(run.report["warnings"]) == [("n[1-4]", None)] and "NCCL_SOCKET_IFNAME=bond0" in run.text


@pytest.mark.parametrize("variables, status, cause", [
    ({"NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"}, 0, "NCCL_NET=Socket from the environment turns RDMA off"),
    pytest.param({"NCCL_IB_DISABLE": "1"}, 0, "NCCL_IB_DISABLE=1 from the environment turns", marks=slow),
    pytest.param({"NCCL_IB_HCA": "mlx4"}, 3, "NCCL_IB_HCA=mlx4 from the environment matches no", marks=slow),
    pytest.param({"NCCL_IB_DISABLE": "0", "NCCL_NET": "IB"}, 0, None, marks=slow),
    pytest.param({"NCCL_IB_DISABLE": "1", "NCCL_NET": "UCX"}, 0, None, marks=slow)])
def test_settings_that_leave_rdma_unused(lab, build_dir, variables, status, cause):
    with ModelCluster(build_dir, slow_infiniband, 2).on_lab(lab, cores=2) as model:
        run = probe(lab, "-w", "n[1-2]", env=model | variables).expect(status)
    reasons = [each["reason"] for each in run.report["warnings"] if each["code"] == "rdma-unused"]
    assert [cause in reason for reason in reasons] == ([True] if cause else []), run.text


@pytest.mark.parametrize("env, used", [
    ({}, "no NCCL_IB_HCA"),
    pytest.param({"NCCL_IB_HCA": "mlx5"}, "NCCL_IB_HCA=mlx5 from the environment", marks=slow)])
def test_a_script_that_exports_its_own_nics_is_told_what_the_check_used(lab, build_dir, env, used):
    cluster = ModelCluster(build_dir, slow_infiniband, 3)
    cluster.nodes["n2"].ports[1].down = True
    job = ["-w", "n[1-3]", "-N3", "--rdma-probe", *BRIEF]
    with cluster.on_lab(lab, cores=2) as model:
        end = run_job(lab, *job, script="export NCCL_IB_HCA=mlx5_0\n", env=model | env)
        assert end.state == "FAILED 1" and f"chose its NICs with {used}, and cannot see" in end.text, end.text
        assert "export NCCL_IB_HCA before sbatch" in end.text
        if env:
            assert run_job(lab, *job, script="true\n", env=model | {"NCCL_IB_HCA": "mlx5_0"}).state == "COMPLETED 0"
