"""A real slurmctld and slurmd take the generated lines. hwloc shows each slurmd a captured or made-up machine."""

import time

import pytest

from lab import USER
from lab.slurm import STOP_DAEMON
from node_programs import settings
from standins.machine import Machine, gpu_node

# slurmd measures this machine's memory whatever hwloc shows it.
SMALL_MEMORY = "--memory-reserve=99.95%"
STAND_IN_DEVICES = """
mkdir /run/stand-in-dev
cp -a /dev/null /dev/zero /dev/urandom /run/stand-in-dev
cd /run/stand-in-dev
mkdir dri
for n in $(seq 0 15); do cp -a null nvidia$n; cp -a null dri/renderD$((128 + n)); done
mount --bind /run/stand-in-dev /dev
"""


@pytest.fixture
def lab(namespaces):
    namespaces.configure("GresTypes=gpu\nSlurmdParameters=shutdown_on_reboot")
    namespaces.on_each(dict.fromkeys(namespaces.nodes, STAND_IN_DEVICES))
    yield namespaces
    namespaces.on_each(dict.fromkeys(namespaces.nodes, "umount -l /dev; rm -r /run/stand-in-dev"))


def source_options(source):
    return ["--sysroot" if source.is_dir() else "--xml", source] if source else []


def generate(lab, output, machines, *options):
    """The lines of all nodes, folded."""
    lines = "".join(
        lab.run(["slurm-nodeconf", output, *source_options(source), "--hostname", node, SMALL_MEMORY, *options, *own],
                check=True).stdout
        for node, (source, *own) in machines.items())
    return lab.run(["slurm-nodeconf", "fold"], input=lines, check=True).stdout if lines else ""


def restart(lab, machines, node_lines, gres_lines, slurmd_options=""):
    conf = lab.conf / "slurm.conf"
    kept = [line for line in conf.read_text().splitlines(True) if not line.startswith(("NodeName", "Partition"))]
    conf.write_text("".join(kept) + node_lines + "PartitionName=lab Nodes=ALL Default=YES State=UP\n")
    (lab.conf / "gres.conf").write_text(gres_lines)
    lab.on_each(dict.fromkeys(lab.nodes, STOP_DAEMON.format("slurmd")))
    lab.restart_controller()
    for node, (source, *_) in machines.items():
        view = f"HWLOC_XMLFILE={source}" if source else ""
        if source and source.is_dir():
            view = f"HWLOC_COMPONENTS=linux,stop HWLOC_FSROOT={source}"
        lab.on(node, f"rm -rf /run/slurmd/*; {view} slurmd -c {slurmd_options}")


def settled_states(lab, nodes):
    deadline = time.monotonic() + 60
    while True:
        listing = lab.run(["sinfo", "--noheader", "--Node", "--format=%N=%T"]).stdout
        states = {node: settings(listing).get(node, "unknown") for node in nodes}
        if not any(state.startswith("unknown") or state.endswith("*") for state in states.values()):
            return states
        assert time.monotonic() < deadline, listing
        time.sleep(0.1)


def bring_up(lab, machines, *options):
    restart(lab, machines, *(generate(lab, output, machines, *options) for output in ("slurm.conf", "gres.conf")))
    assert settled_states(lab, machines) == dict.fromkeys(machines, "idle"), lab.run(["sinfo", "-R", "-o%N %E"]).stdout


def visible_gpus(lab, node, gres, variable="CUDA_VISIBLE_DEVICES"):
    srun = ["srun", "--immediate=20", "-w", node, f"--gres={gres}"]
    return lab.run([*srun, "printenv", variable], user=USER, check=True).stdout.strip()


def test_made_up_and_live_nodes_come_up_and_run_gpu_jobs(lab):
    plain = gpu_node(lab.scratch / "plain").root
    mixed = Machine(lab.scratch / "mixed").processors()
    mixed.amd_gpu("00/00:01.0/05:00.0", [136, 137])
    mixed.nvidia_gpu("80/80:01.0/85:00.0", 0, numa=1, model="Tesla T4")
    bring_up(lab, {"n1": [plain], "n2": [plain], "n3": [mixed.root], "n4": [plain, "--no-hyperthreads"],
                   "n5": [None, "--no-gpus"]})
    assert f"NodeAddr={lab.address('n5', 'mgmt')}" in (lab.conf / "slurm.conf").read_text()
    assert visible_gpus(lab, "n1", "gpu:1") in "0 1 2 3".split()
    assert visible_gpus(lab, "n4", "gpu:4") == "0,1,2,3"
    assert visible_gpus(lab, "n3", "gpu:3") == "0,1,2"

    bring_up(lab, {"n1": [plain], "n3": [mixed.root]}, "--include-gpu-types")
    assert len(visible_gpus(lab, "n3", "gpu:amd_instinct_mi300x:2", "ROCR_VISIBLE_DEVICES").split(",")) == 2
    assert lab.run(["srun", "-C", "T4&EPYC-9654", "hostname"], user=USER).stdout == "n3\n"


@pytest.mark.parametrize("names, parameter", [
    (["lenovo-sd665-h200-nvml", "summit-v100", "tioga-mi250x", "hybrid-cores", "offline-cpus"], None),
    (["aws-g4dn-t4", "dgx2-v100", "power8-p100", "azure-epyc-ib", "grace-hopper"], None),
    (["lenovo-sd665-h200-nvml", "tioga-mi250x", "azure-epyc-ib", "summit-v100"], "l3cache_as_socket"),
    (["lenovo-sd665-h200-nvml", "tioga-mi250x", "azure-epyc-ib", "offline-cpus"], "numa_node_as_socket")])
def test_captured_machines_come_up(sample_data, lab, names, parameter):
    machines = {}
    for node, name in zip(lab.nodes, names):
        copy = lab.scratch / f"{name}.xml"
        copy.write_bytes((sample_data / "hwloc" / copy.name).read_bytes())
        machines[node] = [copy]
    conf = lab.conf / "slurm.conf"
    conf.write_text(conf.read_text().replace("shutdown_on_reboot", parameter or "shutdown_on_reboot"))
    bring_up(lab, machines, "--include-gpu-types", f"--parameters={parameter or ','}")
    assert visible_gpus(lab, "n1", "gpu:1").isdigit()
    for node, (xml,) in machines.items():
        assert lab.run(["slurm-nodeconf", "--check", conf, "--xml", xml, "--hostname", node]).returncode == 0


def test_check_foretells_which_nodes_are_drained(lab):
    root = gpu_node(lab.scratch / "root").root
    machines = {node: [root] for node in lab.nodes}
    restart(lab, machines, """\
nodename=DEFAULT sockets=2 CoresPerSocket=4 \\
    ThreadsPerCore=2 RealMemory=100 # the rest is in each line
NodeName=n1 CoresPerSocket=5
NodeName=n2 RealMemory=99999999
NodeName=n3 Gres=gpu:5
NodeName=n[4] CoresPerSocket=5 CPUs=10 Gres=gpu:2
NodeName=n5 CPUs=8 Gres=gpu:4
""", "NodeName=n[3,5] Name=gpu File=/dev/nvidia[0-3]\nNodeName=n4 Name=gpu File=/dev/nvidia[0-1] Cores=1\n")
    drained = {node: state != "idle" for node, state in settled_states(lab, machines).items()}
    check = ["slurm-nodeconf", "--check", lab.conf / "slurm.conf", "--sysroot", root, "--hostname"]
    foretold = {node: lab.run([*check, node]).returncode == 1 for node in machines}
    lab.configure("GresTypes=gpu")  # clears the drains, which the lab would take for a failure
    needs_whole_sockets = lab.run(["slurmd", "-V"]).stdout.split()[-1] >= "24.11"
    assert foretold == drained == {"n1": True, "n2": True, "n3": True, "n4": needs_whole_sockets, "n5": False}


def test_a_dynamic_node_registers(lab):
    root = gpu_node(lab.scratch / "root").root
    machines = {"n1": [root]}
    text = lab.run(["slurm-nodeconf", "dynamic", "--sysroot", root, SMALL_MEMORY], check=True).stdout.strip()
    gres_lines = generate(lab, "gres.conf", machines)
    restart(lab, machines, "MaxNodeCount=8\nTreeWidth=65533\n", gres_lines, f"-Z --conf '{text}'")
    assert settled_states(lab, machines) == {"n1": "idle"}
    assert visible_gpus(lab, "n1", "gpu:2").count(",") == 1


def test_srun_gathers_a_clusters_lines_with_chosen_addresses(namespaces):
    result = namespaces.run("srun -N5 -l slurm-nodeconf slurm.conf --no-gpus --interface=rail1 | slurm-nodeconf fold",
                            user=USER, check=True)
    [line] = map(settings, result.stdout.splitlines())
    addresses = namespaces.run(["scontrol", "show", "hostnames", line["NodeAddr"]]).stdout.split()
    assert line["NodeName"] == "n[1-5]" and addresses == [namespaces.address(node, 1) for node in namespaces.nodes]
    # Inside the lab no resolver can be reached but its own hosts file.
    loopback = namespaces.run(["slurm-nodeconf", "slurm.conf", "--no-gpus", "--hostname=localhost"], check=True)
    assert "NodeAddr" not in loopback.stdout and "NodeAddr is left out" in loopback.stderr
