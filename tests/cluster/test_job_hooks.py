"""The prolog, the epilog and the plugin together under a real Slurm. Docker is in test_tcpx_docker.py."""

import json
from pathlib import Path

import pytest

from lab import USER
from lab.errors import wait_until
from standins.tcpx.engine import READY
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
                                 PrologFlags=Alloc
                                 SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1""")
        yield node
        namespaces.end_jobs()
        namespaces.on_each(dict.fromkeys(namespaces.nodes, "rm -rf /run/a3 /run/rdma-probe"))


def test_tasks_read_the_cache_and_the_epilog_removes_it(namespaces, a3_on_n1):
    task = 'test ! -w "$RDMA_PROBE_TOPOLOGY" && cat "$RDMA_PROBE_TOPOLOGY"'
    inherited = {"RDMA_PROBE_TOPOLOGY": "/run/rdma-probe/job-99999/topology.json"}
    result = namespaces.run(["srun", "-wn2", "sh", "-c", task], user=USER, env=inherited, check=True)
    assert json.loads(result.stdout)["node_name"] == "n2"
    namespaces.wait_for_empty_queue()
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


SHOW = """
    cat >show <<'END'
[ "$SLURMD_NODENAME" != "${1:-n1}" ] || echo "$NCCL_NET,$NCCL_ALGO,$LD_LIBRARY_PATH"
END
"""


def batch(lab, script, *options):
    """The lines that a batch script prints, and those of any job that it submits."""
    lab.run(["sbatch", *options, "--output=out", "--open-mode=append", f"--wrap={SHOW}{script}"], user=USER, check=True)
    lab.wait_for_empty_queue()
    return (lab.scratch / "out").read_text().splitlines()


def test_every_step_of_a_job_on_several_nodes_gets_the_nccl_variables(namespaces, a3_on_n1):
    libraries = a3_on_n1.tcpx["library_dir"]
    steps = {"sh show": f",Ring,{libraries}",  # where mpirun starts its first ranks
             "srun -N1 -n1 -wn1 sh show": f",Ring,{libraries}",
             "srun -N2 sh show": f",Ring,{libraries}",
             "NCCL_ALGO=Tree LD_LIBRARY_PATH=/own srun -N2 sh show": f",Tree,{libraries}:/own",
             "LD_LIBRARY_PATH=/a:$LD_LIBRARY_PATH:/b srun -N2 sh show": f",Ring,{libraries}:/a:/b",
             "RDMA_PROBE_NCCL_ENV=0 srun -N2 sh show": ",,",
             "srun -N2 sh show n2": ",,",
             "sbatch --quiet -N1 -n1 -wn1 --output=out --open-mode=append --wrap='sh show'": ",,"}
    assert batch(namespaces, "\n".join(steps), "-wn1,n2", "-n2") == list(steps.values())


def test_a_step_ends_at_once_with_the_reason_if_one_node_has_to_go_without_tcpx(namespaces, a3_on_n1):
    a3_on_n1.run_dir.chmod(0o777)
    steps = ["srun sleep 600", "RDMA_PROBE_NCCL_ENV=0 srun true", "srun -N1 -n1 -wn1 true",
             "srun rdma-probe --version >/dev/null"]
    script = "".join(f"{step}; echo $?\n" for step in steps)
    result = namespaces.run(["salloc", "-wn1,n2", "sh", "-c", script], user=USER, timeout_s=60)
    statuses = result.stdout.split()
    assert statuses[0] != "0" and statuses[1:] == ["0"] * 3, result.stderr
    assert result.stderr.count("and n1 has none: ") == 1 and "chmod go-w" in result.stderr


def test_tcpxo_runs_only_for_a_job_that_has_its_nodes_alone(namespaces, a3_on_n1):
    def srun(*options):
        done = namespaces.run(["srun", "-wn1,n2", *options, "sh", "-c", "printf %s $NCCL_FASTRAK_NUM_FLOWS"], user=USER,
                              check=True)
        namespaces.wait_for_empty_queue()
        return done

    served = namespaces.scratch / "n1/computeMetadata/v1/instance/machine-type"
    served.write_text("projects/1/machineTypes/a3-megagpu-8g")
    a3_on_n1.engine.on_daemon_start = lambda daemon: daemon.log.append("Buffer manager initialization completed.")
    shared = srun()
    assert shared.stdout == "" and "the job has no TCPX: other users" in shared.stderr and not a3_on_n1.engine.calls
    assert srun("--exclusive").stdout == srun("--exclusive=user").stdout == "2"
    namespaces.run("scontrol update PartitionName=lab OverSubscribe=EXCLUSIVE", check=True)
    assert srun().stdout == "2"
    namespaces.run("scontrol update PartitionName=lab OverSubscribe=FORCE:2", check=True)
    assert srun("--exclusive").stdout == ""


def test_the_socket_path_of_a_heterogeneous_job_is_the_one_that_its_script_knows(namespaces, a3_on_n1):
    a3_on_n1.folder.chmod(0o755)
    a3_on_n1.engine.on_daemon_start = lambda daemon: (
        (a3_on_n1.run_dir / f"tcpx-{daemon.name.split('-')[-1]}/rx_rule_manager").touch(), daemon.log.append(READY))
    task = "[ $NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX = $0 ] && ls -n $0/rx_rule_manager"
    script = f"srun --het-group=1 sh -c '{task}' /run/a3/run/tcpx-$SLURM_JOB_ID"
    result = namespaces.run(["salloc", "-wn2", ":", "-wn1", "sh", "-c", f"id -u; {script}"], user=USER, check=True)
    uid, mode, _, owner = result.stdout.split()[:4]
    assert (mode, owner) == ("-rw-------", uid)


def test_a_configuration_that_others_can_change_steers_nothing(namespaces, a3_on_n1):
    namespaces.set_config('state_dir = "/run/rdma-probe/chosen"\n')
    (namespaces.conf / "rdma-probe.toml").chmod(0o666)
    path = namespaces.run(["srun", "-wn2", "sh", "-c", 'ls "$RDMA_PROBE_TOPOLOGY"'], user=USER, check=True).stdout
    assert path.startswith("/run/rdma-probe/job-")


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
    assert "REQUEST_JOB_INFO_SINGLE" in namespaces.run(["sdiag"], check=True).stdout
    namespaces.end_jobs()
    assert not job_folders() and not a3_on_n1.leftovers()
