"""Before a command whose tasks are bound to their GPUs, the check runs in a step of its own."""

import signal

import pytest

from batching import give_gpus
from lab import USER
from probing import BRIEF, agent_variables, agents_on, eventually, probe

RAIL = ["--rdma-dev=rail1", "--rdma-args=--timeout=300ms", *BRIEF]
BOUND = ["-w", "n1,n2", "-n4", "--gpus-per-task=1"]
SHOW_TASK = ["sh", "-c", 'echo "$SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES:$(env | grep -ci rdma_probe_[dgprt])"']
LONG_CHECK = ["--rdma-probe", "--rdma-dev=rail1", "--rdma-duration=100s"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def lab(namespaces):
    give_gpus(namespaces)
    namespaces.shape_all(200)
    return namespaces


def test_the_command_keeps_its_binding_and_starts_only_on_a_good_fabric(lab):
    run = probe(lab, *BOUND, *RAIL, *SHOW_TASK).expect(0)
    assert sorted(run.process.stdout.split()) == ["n1:0:0", "n1:1:0", "n2:0:0", "n2:1:0"], run.process.stderr
    assert (run.report["verdict"], run.report["step_id"]) == ("healthy", "0")
    lab.cut("n2", "rail1")
    run = probe(lab, *BOUND, *RAIL, "--rdma-fault-status=42", *SHOW_TASK).expect(42)
    assert not run.process.stdout and "the command is not started" in run.process.stderr, run.process.stderr


@pytest.mark.parametrize("launch", [
    "salloc -N3 -n6 --gpus-per-task=1 srun -r1 -N2 -n4", slow("srun -w n2,n3 -n4 --gres=gpu:2 --gpu-bind=single:1"),
    slow("srun -w n2,n3 --gpus=4 --ntasks-per-gpu=2"), slow("srun -w n2,n3 --ntasks-per-node=2 --gpus-per-task=1")])
def test_the_agents_step_has_the_commands_nodes_and_all_their_gpus(lab, launch):
    process = lab.start([*launch.split(), *LONG_CHECK, "--export=ALL,NCCL_DEBUG=WARN", "true"], user=USER)
    agent = agent_variables(lab, "n3")
    assert (agent["SLURM_STEP_ID"], agent["SLURM_STEP_NODELIST"], agent["NCCL_DEBUG"]) == ("1", "n[2-3]", "WARN")
    assert (agent["SLURM_GPUS_ON_NODE"], agent["CUDA_VISIBLE_DEVICES"]) == ("2", "0,1")
    lab.end_jobs()
    process.communicate(timeout=60)


@pytest.mark.parametrize("number", [signal.SIGTERM, slow(signal.SIGINT)])
def test_a_signal_ends_the_check_and_leaves_the_job_its_cores(lab, number):
    script = (f"srun {' '.join(LONG_CHECK)} echo started & echo $! >pid; wait $!; echo status=$?; "
              "timeout 30 srun -N2 -n2 echo later")
    process = lab.start(["salloc", *BOUND, "sh", "-c", script], user=USER)
    eventually(lambda: agents_on(lab, "n2"), "an agent")
    lab.run(f"kill -{number.value} $(cat {lab.scratch}/pid)", check=True)
    out, errors = process.communicate(timeout=60)
    assert out.split() == ["status=3", "later", "later"], errors


@pytest.mark.slow
@pytest.mark.parametrize("is_down", [False, True])
def test_a_check_may_outlast_the_credential_of_the_commands_step(namespaces, is_down):
    prolog = namespaces.scratch / "prolog"
    prolog.write_text("#!/bin/sh\nsleep 50\n")
    prolog.chmod(0o755)
    give_gpus(namespaces, f"AuthInfo=cred_expire=40\nProlog={prolog}\nMessageTimeout=60\nBatchStartTimeout=60")
    if is_down:
        namespaces.cut("n2", "rail1")
    process = namespaces.start(["srun", "--rdma-probe", *BOUND, *RAIL, "--rdma-on-fail=strict", *SHOW_TASK], user=USER)
    out, errors = process.communicate(timeout=120)
    expected = (1, []) if is_down else (0, ["n1:0:0", "n1:1:0", "n2:0:0", "n2:1:0"])
    assert (process.returncode, sorted(out.split())) == expected and "own step failed" not in errors, errors


def test_a_node_without_the_plugin_obeys_the_verdict(lab):
    lab.set_plugstack("", node="n2")
    assert not probe(lab, *BOUND, *RAIL, "--rdma-on-fail=strict", *SHOW_TASK).expect(3).process.stdout
    assert len(probe(lab, *BOUND, *RAIL, *SHOW_TASK).expect(0).process.stdout.split()) == 4


def test_where_slurm_refuses_that_step_the_commands_own_is_checked(namespaces):
    give_gpus(namespaces, "MaxStepCount=1")
    namespaces.shape_all(200)
    run = probe(namespaces, *BOUND, *RAIL, *SHOW_TASK).expect(0)
    assert "own step failed" in run.process.stderr and len(run.process.stdout.split()) == 4, run.process.stderr
    assert run.report["verdict"] == "healthy"


@pytest.mark.slow
def test_the_agent_can_open_every_gpu_under_constrain_devices(guests):
    lab = guests
    [nodes] = [line for line in (lab.conf / "slurm.conf").read_text().splitlines() if line.startswith("NodeName=")]
    lab.configure(f"GresTypes=gpu\n{nodes} Gres=gpu:2\nPartitionName=lab Nodes=ALL Default=YES State=UP",
                  {"gres.conf": "Name=gpu File=/dev/full\nName=gpu File=/dev/random\n",
                   "cgroup.conf": "CgroupPlugin=cgroup/v1\nConstrainCores=yes\nConstrainDevices=yes\n"})
    count = "for file in /dev/full /dev/random; do head -c0 $file 2>/dev/null && echo open; done | wc -l"
    run = probe(lab, *BOUND, "--rdma-dev=rxe1", *BRIEF, "sh", "-c", count).expect(0)
    assert run.process.stdout.split() == ["1"] * 4
    process = lab.start(["srun", *BOUND, "--rdma-probe", "--rdma-duration=100s", "true"], user=USER)
    eventually(lambda: agents_on(lab, "n1"), "an agent")
    group = f"/sys/fs/cgroup/devices$(sed -n 's/.*:devices://p' /proc/{agents_on(lab, 'n1')[0]}/cgroup)"
    assert lab.on("n1", f"sh -c 'echo $$ >\"$0/cgroup.procs\"; {count}' {group}").stdout.split() == ["2"]
    lab.end_jobs()
    process.communicate(timeout=60)
