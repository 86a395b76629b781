"""A real slurmd runs the prolog and epilog against a real dockerd, in a guest. The images are stand-ins.

n1 plays an A3. n2's metadata server names another machine type, so jobs have two nodes at the cost of one dockerd."""

import shutil
import time
from pathlib import Path

import pytest

import standins.tcpx
from lab import USER, unpack_packages
from lab.errors import wait_until
from standins.tcpx.hardware import Sysroot, a3_topology_text

CONTROL = "/opt/tcpdirect_benchmark"
DAEMON = "receive-datapath-manager-{}".format
BYSTANDERS = {"bystander": "running", "stopped-bystander": "created"}
CONFIG = f"""
sysroot = "/run/a3/root"
cache_timeout_s = 60
[tcpx]
metadata_host = "127.0.0.1:8080"
metadata_timeout_s = 60
docker_socket = "/run/a3/docker.sock"
docker_timeout_s = 90
pull = "never"
installer_image = "standin.invalid/tcpx:1"
daemon_image = "standin.invalid/tcpx:1"
installer_mounts = ["{CONTROL}:{CONTROL}"]
"""


class Cluster:
    def __init__(self, lab):
        self.lab = lab

    def on_a3(self, script):
        return self.lab.on("n1", f"set -e; cd {CONTROL}\n{script}", timeout_s=180).stdout

    def containers(self):
        listing = self.on_a3("/run/a3/bin/docker ps --all --format '{{.Names}} {{.State}}'")
        return dict(line.split() for line in listing.splitlines())

    def slurm(self, *argv):
        return self.lab.run(argv, check=True).stdout.strip()

    def job_state(self, job):
        return self.slurm("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    def log(self):
        return (self.lab.logs / "n1.log").read_text()

    def wait_for(self, what, condition):
        def complaint():
            jobs = self.slurm("squeue", "--noheader", "--format=job %i: %T, %r")
            return "\n".join(["n1 logged:", *self.log().splitlines()[-20:], jobs, f"never happened: {what}"])

        wait_until(condition, 180, complaint)

    def submit(self):
        """A job that writes down what it finds in its socket folder, and stays."""
        script = "cat /run/tcpx-$SLURM_JOB_ID/* >seen-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}; exec sleep 900"
        command = ["sbatch", "--parsable", "-N2", "-n2", "--requeue", "--output=/dev/null", f"--wrap={script}"]
        return int(self.lab.run(command, user=USER, check=True).stdout)

    def await_start(self, job, restart_count=0):
        seen = self.lab.scratch / f"seen-{job}.{restart_count}"
        self.wait_for(f"job {job} finding its sockets", lambda: seen.exists() and seen.read_text())
        return seen.read_text()

    def cancel(self, job):
        self.slurm("scancel", str(job))
        self.wait_for(f"job {job} ending", lambda: self.job_state(job) in ("CANCELLED", "FAILED"))

    def recover_from_failed_prolog(self, job):
        self.wait_for("n1 being drained", lambda: self.lab.node_states()["n1"].startswith("drained"))
        self.cancel(job)
        self.slurm("scontrol", "update", "NodeName=n1", "State=RESUME")

    def take_events(self):
        return self.on_a3("touch events; cat events; rm events").split()

    def assert_clean(self):
        assert self.containers() == BYSTANDERS
        assert not self.on_a3("ls -d /run/tcpx-* /run/rdma-probe/job-* /run/rdma-probe/tcpx.json 2>/dev/null || true")
        self.lab.assert_no_node_drained()


@pytest.fixture
def cluster(guests, tmp_path):
    docker = unpack_packages(["docker.io", "containerd", "runc"])
    given = guests.scratch / "given"
    shutil.copytree(Path(standins.tcpx.__file__).parent, given, ignore=shutil.ignore_patterns("*.py*"))
    Sysroot(tmp_path).add_a3_devices()
    shutil.make_archive(given / "root", "tar", tmp_path)
    (given / "gpu_rxq_configuration.textproto").write_text(a3_topology_text())
    guests.set_config(CONFIG)
    set_up = f"sh {given}/guest-docker.sh {given}"
    try:
        guests.on_each({"n1": f"{set_up} a3-highgpu-8g {docker}", "n2": f"{set_up} n2-standard-2"}, timeout_s=300)
        guests.configure(f"""Prolog={guests.prefix}/sbin/rdma-probe-prolog
                             Epilog={guests.prefix}/sbin/rdma-probe-epilog
                             PrologFlags=Alloc
                             BatchStartTimeout=300
                             FirstJobId=12""")
        yield Cluster(guests)
        guests.end_jobs()
    finally:
        guests.on_each(dict.fromkeys(guests.nodes, """
            if [ -e /run/a3/dockerd.pid ]; then /run/a3/bin/docker kill bystander || true; fi
            for file in /run/a3/*.pid; do kill $(cat $file) || true; done
            rm -rf /run/rdma-probe"""))


def two_jobs_share_one_daemon(cluster):
    assert cluster.submit() == 12
    memlock, _, capabilities = cluster.await_start(12).split()
    sys_admin = 1 << 21
    assert memlock == "memlock=unlimited" and int(capabilities, 16) & sys_admin
    conf = cluster.lab.conf / "slurm.conf"
    conf.write_text(conf.read_text().replace("FirstJobId=12", "FirstJobId=123"))
    cluster.slurm("scontrol", "reconfigure")
    cluster.wait_for("a new job id", lambda: "= 123" in cluster.lab.run("scontrol show config | grep NEXT_JOB").stdout)
    assert cluster.submit() == 123
    cluster.await_start(123)
    cluster.cancel(12)
    assert cluster.containers() == BYSTANDERS | {DAEMON(12): "running"}
    assert cluster.on_a3("cat /run/tcpx-123/rx_rule_manager")
    assert cluster.take_events() == ["installing", "starting", "initialising"]


def a_requeued_job_gets_a_new_daemon(cluster):
    cluster.slurm("scontrol", "requeue", "123")
    cluster.wait_for("the requeue", lambda: cluster.job_state(123) == "PENDING")
    # Before 23.02, slurmd skips the prolog of a job that comes back within 2 s (Slurm bug 15656).
    time.sleep(2.5)
    cluster.slurm("scontrol", "update", "JobId=123", "StartTime=now")
    cluster.await_start(123, restart_count=1)
    cluster.cancel(123)
    assert cluster.take_events() == ["stopped", "starting", "initialising", "stopped"]


def a_crash_drains_the_node_and_is_quoted(cluster):
    cluster.on_a3("touch crash")
    cluster.recover_from_failed_prolog(cluster.submit())
    assert "exited with status 3" in cluster.log() and "CUDA could not be initialised" in cluster.log()
    cluster.on_a3("rm crash")
    cluster.assert_clean()


def the_next_job_is_served(cluster):
    task = "echo $SLURMD_NODENAME $NCCL_ALGO $LD_LIBRARY_PATH $(ls $NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX)"
    result = cluster.lab.run(["srun", "-N2", "sh", "-c", task], user=USER, timeout_s=240, check=True,
                             env={"NCCL_ALGO": "Tree", "LD_LIBRARY_PATH": "/own"})
    assert "n1 Tree /var/lib/tcpx/lib64:/own rx_rule_manager" in result.stdout.splitlines()
    cluster.wait_for("an empty queue", lambda: not cluster.slurm("squeue", "--noheader"))
    cluster.assert_clean()


def kill_the_prolog(cluster, stage):
    cluster.on_a3(f": >events; touch hold-{stage}" + ("; rm -r /var/lib/tcpx" if stage == "installing" else ""))
    job = cluster.submit()
    cluster.on_a3(f"""until grep -q {stage} events; do sleep 0.3; done
                      kill -9 $(pgrep --parent $(cat /run/slurmd.pid) rdma-probe-prol)
                      rm hold-{stage}""")
    cluster.recover_from_failed_prolog(job)


@pytest.mark.parametrize("stages", [["initialising"], pytest.param(["installing", "starting"], marks=pytest.mark.slow)])
def test_the_daemons_life_under_slurm(cluster, stages):
    """One test, since the set-up costs as much as a scenario, and each scenario has to leave the node fit for more."""
    two_jobs_share_one_daemon(cluster)
    a_requeued_job_gets_a_new_daemon(cluster)
    a_crash_drains_the_node_and_is_quoted(cluster)
    for stage in stages:
        kill_the_prolog(cluster, stage)
        the_next_job_is_served(cluster)
