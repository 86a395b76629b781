"""Runs the manual's commands, page by page, on a real Slurm whose four nodes are models of a DGX H100."""

import re
from contextlib import nullcontext

import pytest

from lab import USER
from lab.build import CHECKOUT
from probing import eventually
from standins import ANY_SPEED
from standins.fabric_maps import fat_tree
from standins.nccl.cluster import RAIL_MBIT, job_environment

NOT_RUN = {
    r"^(sudo )?(apt-get|cmake|ln|rm|tar|/opt/)|cpack|rpmbuild|git archive|portable|build-plugin|^~/":
        "tests/install-check and tests/portable install in these ways",
    r"tests/": "it is a test itself",
    r"(system|journal)ctl|/etc/(systemd|default)|/var/spool|reconfigure":
        "cluster/test_requests.py runs it under systemd",
    r"^(sudo )?ibnetdiscover": "cli/test_fabric_input.py runs it on a simulated subnet",
    r"ibv_devinfo": "cluster/test_node_devices.py runs it on Soft-RoCE",
}
# These move their data over the lab's own links: so does the stand-in for NCCL, and ssh does not pass the models on.
OVER_TCP = r"=nccl|--launcher ssh"
# The examples' sizes and times, scaled down to the lab.
SMALLER = [
    (r"gpu\[01-(16|04)\]", "n[1-4]"), (r"gpu\[01-03\]", "n[1-3]"), (r"gpu0(\d)", r"n\1"),
    (r"-N(512|64|16)", "-N3"), (r"-N(65|17)", "-N4"), (r"--ntasks-per-node=8", "--ntasks-per-node=2"),
    (r"(--rdma-duration=|--interval |-D )\w+", r"\g<1>200ms"),
    (r"=soak (.*?)( --rdma-duration=\S+|$)", r"=soak \1 --rdma-duration=1s --rdma-dev=mlx5_0"),
    (r" --gpus-per-node=8", ""), (r"^sbatch", "sbatch --wait"), (r"python train.py", "./train.sh"),
    (r"/var/lib/rdma-probe/reports", "reports"), (r"^sudo ", ""), (r"-x 3", "-x 0"),
    (r"rdma-probe patrol", "rdma-probe patrol --state-dir=/run/patrol"),
    (r"apptainer exec --nv image.sif", "env"), (r"-w a,b", "-w n1,n2"),
]
ON_A_NODE = r"^(rdma-probe (devices|counters|affinity|check)|slurm-nodeconf (slurm.conf|gres.conf|dynamic|--check))"
# These look in /proc and /dev, which the models lack.
WITHOUT_MODELS = r"slurm-nodeconf|doctor"
STATUSES = {
    r"explain --job": {2},  # the job has printed nothing
    r"explain slurm-": {1},
    r"watch --job": {3},  # the job is idle
    r"^srun .* doctor": {0, 1},  # the lab's slurmd inherits this machine's limit on locked memory
}


def commands_of(page):
    if page.suffix == ".md":
        lines = re.findall(r"(?m)^    (\S.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))
    else:
        examples = "".join(re.findall(r"(?ms)^\.EX\n(.*?)^\.EE", page.read_text())).replace("\\-", "-")
        lines = re.findall(r"(?m)^[a-z].*", examples)
    commands = [line.split(" # ")[0].strip() for line in lines]
    return [command for command in commands if not any(re.search(pattern, command) for pattern in NOT_RUN)]


PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), *sorted(CHECKOUT.glob("packaging/man/*.in"))]


def each_page(over_tcp):
    """Commands over TCP judge real speeds, and the man pages mostly repeat the manual, so both are slow."""
    cases = []
    for page in PAGES:
        commands = [command for command in commands_of(page) if bool(re.search(OVER_TCP, command)) == over_tcp]
        if commands:
            marks = [pytest.mark.slow] if over_tcp or page.suffix != ".md" else []
            cases.append(pytest.param(commands, id=page.name, marks=marks))
    return pytest.mark.parametrize("commands", cases)


def for_the_lab(command):
    for pattern, replacement in SMALLER:
        command = re.sub(pattern, replacement, command)
    return f"srun -w n1 {command}" if re.search(ON_A_NODE, command) else command


def run_command(lab, cluster, typed):
    models = nullcontext({}) if re.search(WITHOUT_MODELS, typed) else cluster.on_lab(lab, cores=1)
    with models as environment:
        if "--job 4711" in typed:
            job = lab.run("sbatch --parsable --wrap 'sleep 600'", USER, check=True).stdout.strip()
            eventually(lambda: "RUNNING" in lab.run(["squeue", "-j", job, "-o%T"]).stdout, "the job to run")
            typed = typed.replace("4711", job)
        done = lab.run(["bash", "-o", "pipefail", "-c", typed], "root" if "patrol" in typed else USER, environment)
        lab.end_jobs()
    return done


def make_script(lab):
    (lab.scratch / "train.sh").write_text("#!/bin/sh\necho training\n")
    (lab.scratch / "train.sh").chmod(0o755)


def make_example_files(lab, cluster, commands):
    make_script(lab)
    (lab.scratch / "trial.toml").write_text("[judge]\nslow_nic_share = 0.8\n")
    (lab.scratch / "slurm-4711.out").write_text("[rank0]: ValueError: the batch is empty\n")
    (lab.scratch / "ib.txt").write_text(fat_tree(2, 2, 8).dump())
    if any("other-node.xml" in command for command in commands):
        lab.run("lstopo-no-graphics --of xml other-node.xml", check=True)
    if any(re.search(r"\.json|history", command) for command in commands):
        done = run_command(lab, cluster, "mkdir -p reports\n"
                           "srun --rdma-probe -N3 --rdma-output=scan.json,last-week.json,ab.json,reports/%j.json")
        assert done.returncode == 0, done.stdout + done.stderr


@each_page(over_tcp=False)
def test_the_commands_of_a_page_work(models, make_namespaces, commands):
    lab, cluster = make_namespaces(4), models("dgx_h100", 4).give_gpus()
    lab.set_config(ANY_SPEED.read_text())
    make_example_files(lab, cluster, commands)
    for command in commands:
        done = run_command(lab, cluster, for_the_lab(command))
        statuses = next((statuses for pattern, statuses in STATUSES.items() if re.search(pattern, command)), {0})
        assert done.returncode in statuses, f"{for_the_lab(command)}\n{done.stdout}{done.stderr}"


@each_page(over_tcp=True)
def test_the_commands_of_a_page_work_over_tcp(make_namespaces, build_dir, commands):
    lab = make_namespaces(4)
    lab.shape_all(RAIL_MBIT)
    lab.set_config('[probe]\ndev = "^mgmt"\n')
    make_script(lab)
    for command in commands:
        environment = job_environment(lab, build_dir) if "=nccl" in command else {}
        done = lab.run(for_the_lab(command), USER, environment)
        text = done.stdout + done.stderr + "".join(file.read_text() for file in lab.scratch.glob("slurm-*.out"))
        assert done.returncode == 0 and "Verdict: healthy" in text, f"{for_the_lab(command)}\n{text}"
