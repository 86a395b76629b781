"""`slurm-nodeconf --check` against a real slurmctld and slurmd, over generated pairs of slurm.conf and gres.conf."""

import json
import shutil
from pathlib import Path

import pytest

from node_configs import HARDWARE, generate_pair

PAIRS = 300  # in a batch
CLUSTER = """\
ClusterName=pair
SlurmctldHost=n1(127.0.0.1)
SlurmUser=root
SlurmctldPort={port}
SlurmdPort={next_port}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
PartitionName=all Nodes=ALL
"""
# In a mount namespace of its own, both Slurm and the check see the made-up machine as the live one.
AS_THE_MACHINE = """
mount -t tmpfs dev {root}/dev
for name in null zero urandom; do cp -a /dev/$name {root}/dev; done
for name in spare0 spare1 {devices}; do cp -a /dev/null {root}/dev/$name; done
for part in dev sys proc/driver; do mount --bind {root}/$part /$part; done
export HWLOC_COMPONENTS=linux,stop HWLOC_FSROOT={root} HWLOC_PLUGINS_PATH=/dev/null
exec "$@"
"""


def as_the_machine(root, devices):
    (root / "dev").mkdir()
    return ["unshare", "--mount", "sh", "-ec", AS_THE_MACHINE.format(root=root, devices=" ".join(devices)), "sh"]


def write_pair(lab, seed, marked=""):
    hardware, files = generate_pair(seed)
    folder = lab.scratch / hardware / f"seed-{seed}"
    port = 10000 + seed % 10000 * 2
    files["slurm.conf"] = CLUSTER.format(folder=folder, port=port, next_port=port + 1) + files["slurm.conf"]
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8-sig" if name == marked else "utf-8")
    (folder / "spool").mkdir()
    shutil.copy(lab.conf / "cgroup.conf", folder)


def try_pairs(lab, seeds, marked=""):
    for seed in seeds:
        write_pair(lab, seed, marked)
    trial = shutil.copy(Path(__file__).with_name("slurm_trial.py"), lab.scratch)
    for name, hardware in HARDWARE.items():
        root = lab.scratch / name / "root"
        hardware.write(root)
        command = [*as_the_machine(root, [Path(gpu.file).name for gpu in hardware.gpus]),
                   "/usr/bin/python3", "-B", trial, *root.parent.glob("seed-*")]
        yield from json.loads(lab.on("n1", command, timeout_s=600).stdout)


def described(result):
    folder = Path(result["folder"])
    _, files = generate_pair(int(folder.name.removeprefix("seed-")))
    texts = "".join(f"--- {name}\n{text}" for name, text in files.items())
    return f"\n=== {folder}\n{texts}Slurm: {result['slurm']}\nstatus {result['status']}: {result['said']}"


@pytest.mark.parametrize("batch", [0, *(pytest.param(batch, marks=pytest.mark.slow) for batch in range(1, 10))])
def test_check_agrees_with_slurm_on_whether_the_node_comes_up(namespaces, batch):
    results = list(try_pairs(namespaces, range(batch * PAIRS, (batch + 1) * PAIRS)))
    up = [result for result in results if result["slurm"] == "State=IDLE"]
    print(f"{len(up)} of {len(results)} nodes came up")
    wrong = [result for result in results if result["status"] not in ((0,) if result in up else (1, 2))]
    if wrong:
        pytest.fail("".join(map(described, wrong)), pytrace=False)
    assert len(results) == PAIRS and PAIRS / 5 < len(up) < PAIRS * 4 / 5


@pytest.mark.parametrize("marked", ["slurm.conf", pytest.param("gres.conf", marks=pytest.mark.slow)])
def test_check_agrees_with_slurm_on_a_byte_order_mark(namespaces, marked):
    results = list(try_pairs(namespaces, range(12), marked))
    assert any("byte-order mark" in result["said"] for result in results)
    for result in results:
        assert (result["status"] == 0) == (result["slurm"] == "State=IDLE"), described(result)


def test_a_device_file_that_the_driver_has_not_made_yet_is_named(namespaces):
    root = namespaces.scratch / "root"
    HARDWARE["alike"].write(root)
    script = as_the_machine(root, ["nvidia0", "nvidia1", "nvidia3"])
    made = namespaces.on("n1", [*script, "slurm-nodeconf", "gres.conf"])
    assert "these are: /dev/nvidia2;" in made.stderr
    (root / "gres.conf").write_text(made.stdout)
    checked = namespaces.on("n1", [*script, "slurm-nodeconf", "--check", root / "gres.conf"], check=False)
    assert checked.returncode == 1 and "/dev/nvidia2 does not exist" in checked.stdout
