"""The prolog, the epilog and the plugin together under a real Slurm. Docker is in test_tcpx_docker.py."""

import json
from pathlib import Path

import pytest

from lab import USER
from lab.errors import wait_until
from standins.tcpx.node import Node


@pytest.fixture
def a3_on_n1(namespaces, build_dir):
    """All nodes read one configuration, so it names a metadata answer and a Docker socket in each node's own /run."""
    with Node(build_dir, a3=True) as node:
        node.top = {"sysroot": node.sysroot.root, "sweep_interval_s": 0.001}
        node.configure(metadata_host="127.0.0.1:8080", docker_socket="/run/a3/docker.sock", socket_root="/run/a3/run")
        namespaces.set_config(node.config.read_text())
        node.engine.on_daemon_start = lambda daemon: daemon.log.append("Rx Rule Manager server(s) started")
        for name, machine_type in (("n1", "a3-highgpu-8g"), ("n2", "n2-standard-2")):
            served = namespaces.scratch / name
            (served / "computeMetadata/v1/instance").mkdir(parents=True)
            (served / "computeMetadata/v1/instance/machine-type").write_text(f"projects/1/machineTypes/{machine_type}")
            namespaces.start_on(name, ["busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", served])
        namespaces.on("n1", ["ln", "-sT", node.folder, "/run/a3"])
        namespaces.configure(f"""Prolog={namespaces.prefix}/sbin/rdma-probe-prolog
                                 Epilog={namespaces.prefix}/sbin/rdma-probe-epilog
                                 PrologFlags=Alloc""")
        yield node
        namespaces.end_jobs()
        namespaces.on_each(dict.fromkeys(namespaces.nodes, "rm -rf /run/a3 /run/rdma-probe"))


def await_epilogs(lab):
    wait_until(lambda: not lab.run(["squeue", "--noheader"], check=True).stdout, 60, lambda: "a job is still there")


def test_tasks_read_the_cache_and_the_epilog_removes_it(namespaces, a3_on_n1):
    task = 'test ! -w "$RDMA_PROBE_TOPOLOGY" && cat "$RDMA_PROBE_TOPOLOGY"'
    inherited = {"RDMA_PROBE_TOPOLOGY": "/run/rdma-probe/job-99999/topology.json"}
    result = namespaces.run(["srun", "-wn2", "sh", "-c", task], user=USER, env=inherited, check=True)
    assert json.loads(result.stdout)["node_name"] == "n2"
    await_epilogs(namespaces)
    assert "job-" not in namespaces.on("n2", "ls /run/rdma-probe").stdout and not a3_on_n1.engine.calls


def test_tasks_find_the_cache_although_the_configuration_has_a_slip(namespaces, a3_on_n1):
    namespaces.set_config('state_dir = "/run/rdma-probe/site"\n[probe\n')
    path = namespaces.run(["srun", "-wn2", "sh", "-c", 'ls "$RDMA_PROBE_TOPOLOGY"'], user=USER, check=True).stdout
    assert path.startswith("/run/rdma-probe/site/job-")


def test_the_agent_uses_the_cache_unless_it_is_damaged(namespaces, a3_on_n1):
    def gpus_seen(variables):
        namespaces.run(["srun", "--rdma-probe", "-wn1,n2", "--rdma-test=send_lat", "--rdma-output=report.json"],
                       user=USER, env=variables, check=True)
        nodes = json.loads((namespaces.scratch / "report.json").read_text())["nodes"]
        return [gpu["pci"] for gpu in nodes[0].get("gpus", [])]

    a3_on_n1.sysroot.write("proc/sys/kernel/random", {"boot_id": Path("/proc/sys/kernel/random/boot_id").read_text()})
    (namespaces.scratch / "damaged.json").write_text('{"schema": "rdma-probe-topology/1", "node": {')
    cached = gpus_seen({})
    assert len(cached) == 8 and gpus_seen({"RDMA_PROBE_TOPOLOGY": str(namespaces.scratch / "damaged.json")}) != cached


def test_only_steps_on_several_nodes_get_the_nccl_variables(namespaces, a3_on_n1):
    script = """
        show() { srun "$@" sh -c '[ $SLURMD_NODENAME != n1 ] || echo "$NCCL_NET,$NCCL_ALGO,$LD_LIBRARY_PATH"'; }
        show -N2
        NCCL_ALGO=Tree LD_LIBRARY_PATH=/own show -N2
        show -N1 -n1 -wn1
        RDMA_PROBE_NCCL_ENV=0 show -N2"""
    result = namespaces.run(["salloc", "-wn1,n2", "sh", "-c", script], user=USER, check=True)
    libraries = a3_on_n1.tcpx["library_dir"]
    assert result.stdout.splitlines() == [f"GPUDirectTCPX_v7,Ring,{libraries}",
                                          f"GPUDirectTCPX_v7,Tree,{libraries}:/own", ",,", ",,"]


def test_the_real_squeue_tells_a_job_that_is_gone_from_one_that_runs(namespaces, a3_on_n1):
    def job_folders():
        return {name for name in namespaces.on("n1", "ls /run/rdma-probe").stdout.split() if name.startswith("job-")}

    namespaces.on("n1", "SLURM_JOB_ID=9999 SLURM_JOB_NUM_NODES=2 SLURMD_NODENAME=n1 rdma-probe-prolog")
    namespaces.run(["sbatch", "--array=1", "-wn1,n2", "-n2", "--output=/dev/null", "--wrap=sleep 600"], check=True)
    job = int(namespaces.run(["squeue", "--noheader", "--format=%A"], check=True).stdout)
    daemons = [f"receive-datapath-manager-{job}"]
    wait_until(lambda: a3_on_n1.engine.running() == daemons, 60, (namespaces.logs / "n1.log").read_text)
    wait_until(lambda: namespaces.run(["squeue", "--noheader", "--format=%T"]).stdout == "RUNNING\n", 60, str)
    namespaces.run(["scontrol", "suspend", str(job)], check=True)
    namespaces.run(["srun", "-wn1,n2", "-n2", "true"], check=True)
    wait_until(lambda: namespaces.run(["squeue", "--noheader", "--format=%A"]).stdout == f"{job}\n", 60, str)
    assert job_folders() == {f"job-{job}"} and a3_on_n1.engine.running() == daemons
    namespaces.end_jobs()
    assert not job_folders() and not a3_on_n1.leftovers()
