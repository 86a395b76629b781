"""Runs the manual's commands, page by page, on a real Slurm whose four nodes are models of a DGX H100."""

import re
from contextlib import nullcontext

import pytest

from lab import USER
from lab.build import CHECKOUT
from probing import eventually
from standins.fabric_maps import fat_tree

NOT_RUN = {
    r"^(sudo )?(apt-get|cmake|ln|tar|/opt/)|cpack|rpmbuild|git archive|portable|build-plugin|^~/":
        "tests/install-check and tests/portable install in these ways",
    r"tests/": "it is a test itself",
    r"systemctl|journalctl|/etc/systemd": "the lab has no systemd",
    r"ibnetdiscover|ibv_devinfo": "it needs a real subnet or card",
    r"=nccl": "it needs NCCL; tests/cluster/test_nccl.py has a stand-in for that",
    r"--launcher ssh": "ssh does not pass on the models; the other tests of models use this launcher",
}
# The examples' sizes and times, scaled down to the lab.
SMALLER = [
    (r"gpu\[01-(16|04)\]", "n[1-4]"), (r"gpu\[01-03\]", "n[1-3]"), (r"gpu0(\d)", r"n\1"),
    (r"-N(64|16)", "-N3"), (r"-N65", "-N4"), (r"--ntasks-per-node=8", "--ntasks-per-node=2"),
    (r"(--rdma-duration=|--interval |-D )\w+", r"\g<1>200ms"),
    (r"=soak (.*?)( --rdma-duration=\S+|$)", r"=soak \1 --rdma-duration=1s --rdma-dev=mlx5_0"),
    (r" --gpus-per-node=8", ""), (r"^sbatch", "sbatch --wait"), (r"python train.py", "./train.sh"),
    (r"/var/lib/rdma-probe/reports", "reports"), (r"^sudo ", ""), (r"-x 3", "-x 0"),
    (r"rdma-probe patrol", "rdma-probe patrol --state-dir=/run/patrol"),
]
ON_A_NODE = r"^(rdma-probe (devices|counters|affinity|check)|slurm-nodeconf (slurm.conf|gres.conf|dynamic|--check))"
# These look in /proc and /dev, which the models lack.
WITHOUT_MODELS = r"slurm-nodeconf|doctor"
STATUSES = {
    r"watch --job": {3},  # the job is idle
    r"^srun .* doctor": {0, 1},  # the lab's slurmd inherits this machine's limit on locked memory
}


def commands_of(page):
    outside_fences = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    commands = [line.split(" # ")[0].strip() for line in re.findall(r"(?m)^    (\S.*)", outside_fences)]
    return [command for command in commands if not any(re.search(pattern, command) for pattern in NOT_RUN)]


PAGES = [page for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))] if commands_of(page)]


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


def make_example_files(lab, cluster, commands):
    (lab.scratch / "train.sh").write_text("#!/bin/sh\necho training\n")
    (lab.scratch / "train.sh").chmod(0o755)
    (lab.scratch / "trial.toml").write_text("[judge]\nslow_nic_share = 0.8\n")
    (lab.scratch / "ib.txt").write_text(fat_tree(2, 2, 8).dump())
    if any(re.search(r"\.json|history", command) for command in commands):
        done = run_command(lab, cluster, "mkdir -p reports\n"
                           "srun --rdma-probe -N3 --rdma-output=scan.json,last-week.json,reports/%j.json")
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_work(models, make_namespaces, page):
    lab, cluster = make_namespaces(4), models("dgx_h100", 4).give_gpus()
    make_example_files(lab, cluster, commands_of(page))
    for command in commands_of(page):
        done = run_command(lab, cluster, for_the_lab(command))
        statuses = next((statuses for pattern, statuses in STATUSES.items() if re.search(pattern, command)), {0})
        assert done.returncode in statuses, f"{for_the_lab(command)}\n{done.stdout}{done.stderr}"
