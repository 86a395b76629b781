"""Captures of real machines, against slurmd's own counts and the PCI trees that come with them."""

import csv
import os
import shutil
import subprocess

import pytest

from node_programs import NodePrograms, settings
from standins.machine import Machine


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


SHAPE = ("CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
GPU_COUNTS = {"aws-g4dn-t4": 8, "azure-epyc-ib": 0, "dgx2-v100": 16, "grace-hopper": 0, "lenovo-sd665-h200-nvml": 4,
              "lenovo-sd665-h200-pci": 4, "power8-p100": 4, "summit-v100": 6, "tioga-mi250x": 8}


def slurmd_counts(**env):
    slurmd = shutil.which("slurmd", path=os.environ["PATH"] + ":/usr/sbin")
    if not slurmd:
        pytest.skip("slurmd is not installed")
    found = settings(subprocess.run([slurmd, "-C"], env=os.environ | env, capture_output=True, text=True).stdout)
    return [found[key] for key in SHAPE], int(found["RealMemory"])


@pytest.mark.parametrize("name", GPU_COUNTS)
def test_counts_agree_with_slurmd(programs, sample_data, name):
    xml = sample_data / f"hwloc/{name}.xml"
    [line] = programs.lines("slurm.conf", "--xml", xml)
    assert [line[key] for key in SHAPE] == slurmd_counts(HWLOC_XMLFILE=str(xml))[0]
    assert line.get("Gres", "gpu:0") == f"gpu:{GPU_COUNTS[name]}"
    assert len(programs.lines("gres.conf", "--xml", xml)) == GPU_COUNTS[name]


def test_the_live_machine_is_whole_even_from_one_core_and_under_a_jobs_hwloc_settings(programs):
    programs.env["HWLOC_SYNTHETIC"] = "pack:7 core:1 pu:1"
    result = subprocess.run([programs.bin / "slurm-nodeconf", "dynamic", "--no-gpus", "--memory-reserve=0"], check=True,
                            env=programs.env, capture_output=True, text=True,
                            preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    line = settings(result.stdout)
    shape, memory_mib = slurmd_counts()
    assert [line[key] for key in SHAPE[1:]] == shape[1:]
    assert memory_mib * 0.98 <= int(line["RealMemory"]) <= memory_mib + 1


@pytest.mark.parametrize("name, options, shape", [
    ("hybrid-cores", ["--slurm-version=22.05"], "14 1 1 14 1"),
    ("hybrid-cores", ["--slurm-version=23.02"], "12 1 1 6 2"),
    ("hybrid-cores", ["--slurm-version=24.11.5", "--parameters=allow_ecores"], "14 1 1 14 1"),
    ("offline-cpus", [], "16 1 2 8 1"),
    ("offline-cpus", ["--parameters=numa_node_as_socket"], "16 1 2 8 1"),
    ("tioga-mi250x", ["--parameters=numa_node_as_socket"], "128 1 4 16 2"),
    ("tioga-mi250x", ["--parameters=l3cache_as_socket,numa_node_as_socket"], "128 1 8 8 2"),
    ("summit-v100", ["--no-hyperthreads"], "42 1 2 21 4"),
])
def test_odd_shapes_are_consistent(programs, sample_data, name, options, shape):
    [line] = programs.lines("slurm.conf", "--xml", sample_data / f"hwloc/{name}.xml", *options)
    assert " ".join(line[key] for key in SHAPE) == shape


def test_cores_are_whole_sockets_by_the_rules_of_the_version(programs, sample_data):
    def cores(*options):
        xml = sample_data / "hwloc/lenovo-sd665-h200-nvml.xml"
        return [line.get("Cores") for line in programs.lines("gres.conf", "--xml", xml, *options)]

    assert cores() == ["0-63", "0-63", "64-127", "64-127"]
    assert cores("--parameters=numa_node_as_socket") == ["16-31", "32-47", "96-111", "112-127"]
    assert cores("--parameters=l3cache_as_socket", "--slurm-version=24.11") == ["16-31", "32-47", "96-111", "112-127"]
    assert cores("--parameters=l3cache_as_socket", "--slurm-version=25.11") == [None] * 4


@pytest.mark.parametrize("name, gpu_type, links, features", [
    ("lenovo-sd665-h200-nvml", "nvidia_h200", "-1,6,6,6", "EPYC-9555,H200,infiniband"),
    ("dgx2-v100", "tesla_v100-sxm3-32gb-h", "-1" + ",0" * 15, "Xeon-Platinum-8174,V100-SXM3-32GB-H"),
    ("tioga-mi250x", "amd_instinct_mi200", "-1" + ",1" * 7, "EPYC-7A53,MI200,slingshot"),
    ("aws-g4dn-t4", "tesla_t4", None, "Xeon-Platinum-8259CL,T4,efa"),
    ("power8-p100", None, None, "POWER8NVL,infiniband"),
])
def test_types_links_and_features(programs, sample_data, name, gpu_type, links, features):
    options = ["--xml", sample_data / f"hwloc/{name}.xml", "--include-gpu-types"]
    first = programs.lines("gres.conf", *options)[0]
    assert (first.get("Type"), first.get("Links")) == (gpu_type, links)
    assert programs.lines("slurm.conf", *options)[0]["Feature"] == features
    assert "File is assumed" in programs.nodeconf("gres.conf", *options).stderr


def test_a_sysroot_gives_a_capture_its_real_minors(programs, sample_data, tmp_path):
    machine = Machine(tmp_path / "root")
    for bus, minor in {"06": 2, "16": 0, "96": 3, "e6": 1}.items():
        machine.nvidia_information(f"0000:{bus}:00.0", minor, "NVIDIA H200")
    shutil.copy(sample_data / "nvidia/l4.txt", machine.root / "proc/driver/nvidia/gpus/0000:16:00.0/information")
    xml = sample_data / "hwloc/lenovo-sd665-h200-pci.xml"
    options = ["--xml", xml, "--sysroot", machine.root, "--include-gpu-types"]
    assert [line["File"] for line in programs.lines("gres.conf", *options)] == [f"/dev/nvidia{n}" for n in (2, 0, 3, 1)]
    assert programs.lines("slurm.conf", *options)[0]["Gres"] == "gpu:nvidia_h200:3,gpu:nvidia_l4:1"


@pytest.mark.parametrize("name", ["aws-p4d-a100", "aws-p5-h100", "aws-p6-b200"])
def test_a_topology_without_cores_is_refused(programs, sample_data, name):
    result = programs.nodeconf("slurm.conf", "--xml", sample_data / f"hwloc/{name}.xml", status=2)
    assert result.stdout == "" and f"{name}.xml shows no cores" in result.stderr


def efas(*buses):
    return [f"rdmap{bus}s0" for bus in buses]


@pytest.mark.parametrize("name, distances, nics", [
    ("lenovo-sd665-h200-nvml", ["switch"] * 4, ["mlx5_0", "mlx5_3", "mlx5_4", "mlx5_5"]),
    ("lenovo-sd665-h200-pci", ["switch"] * 4, ["mlx5_0", "mlx5_3", "mlx5_4", "mlx5_5"]),
    ("summit-v100", ["numa"] * 6, [f"mlx5_{n}" for n in (0, 0, 1, 2, 2, 3)]),
    ("power8-p100", ["numa"] * 4, ["mlx5_0", "mlx5_0", "mlx5_1", "mlx5_1"]),
    ("dgx2-v100", [None] * 16, [""] * 16),
    ("tioga-mi250x", ["numa", "host-bridge"] * 4, [f"hsi{n // 2}" for n in range(8)]),
    ("aws-g4dn-t4", ["remote"] * 4 + ["numa"] * 4, efas(197) * 8),
    ("aws-p4d-a100", ["host-bridge"] * 8, [f"rdmap{bus}s27" for bus in (16, 16, 32, 32, 144, 144, 160, 160)]),
    ("aws-p5-h100", ["switch"] * 8, [" ".join(efas(*range(first, first + 4))) for first in range(79, 199, 17)]),
    ("aws-p6-b200", ["switch"] * 8, efas(79, 80, 96, 97, 113, 114, 132, 133)),
])
def test_affinity(programs, sample_data, name, distances, nics):
    gpus = programs.json("affinity", "--xml", sample_data / f"hwloc/{name}.xml")["gpus"]
    assert [gpu.get("distance") for gpu in gpus] == distances
    assert [" ".join(gpu["nics"]) for gpu in gpus] == nics


@pytest.mark.parametrize("name, features", {
    "xeon-8480plus": "Xeon-Platinum-8480plus", "xeon-8260m": "Xeon-Platinum-8260M", "xeon-e5-2690v4": "Xeon-E5-2690v4",
    "epyc-9654": "EPYC-9654", "epyc-7301": "EPYC-7301", "graviton2": "Neoverse-N1", "graviton3": "Neoverse-V1",
    "neoverse-v2": "Neoverse-V2", "a64fx": "A64FX", "power9": "POWER9", "power10": "POWER10",
    "power9-ac922-full": "POWER9", "dgx-spark-gb10-full": "Cortex-A725,Cortex-X925"}.items())
def test_cpu_models(programs, sample_data, tmp_path, name, features):
    machine = Machine(tmp_path / "root").processors(1, 1, 1)
    shutil.copyfile(sample_data / f"cpuinfo/{name}.txt", machine.root / "proc/cpuinfo")
    assert programs.lines("slurm.conf", "--sysroot", machine.root)[0]["Feature"] == features


@pytest.mark.parametrize("name, options, indexes", [
    ("link-local-devinfo", [], [3]), ("macvlan-gaps", [], [7, 7]), ("pod-a", [], [5]), ("pod-b", [], [7]),
    ("mlx4-mlx5-vlan", [], [1, 1, 3]), ("mlx4-mlx5-vlan", ["--netdev", "fab0.200"], [2, None, None])])
def test_gid_tables(programs, sample_data, tmp_path, name, options, indexes):
    machine = Machine(tmp_path / "root")
    tables = {}
    for row in csv.DictReader((sample_data / f"gids/{name}.tsv").read_text().splitlines(), delimiter="\t"):
        slots = tables.setdefault(f"{row['DEV']}p{row['PORT']}", {})
        slots[int(row["INDEX"])] = (row["GID"], row["VER"], row["NETDEV"])
    for device, slots in tables.items():
        machine.gids(machine.rdma_device(device, None, "Ethernet"), slots, size=32)
    devices = programs.json("devices", "--sysroot", machine.root, *options)["devices"]
    assert [device.get("gid_index") for device in devices] == indexes


def test_copies_of_sysfs(programs, sample_data):
    [port] = programs.json("devices", "--sysroot", sample_data / "sysfs/hwloc-mlx4")["devices"]
    assert (port["pci"], port["numa_node"], port["lid"], port["rate_gbps"]) == ("0000:82:00.0", 1, 0x3A4, 56)
    assert [address["text"] for address in port["addresses"]] == ["fe80::2:c903:f9:bfa1"]
    root = sample_data / "sysfs/procfs"
    total = sum(int(file.read_text()) for file in root.glob("sys/class/infiniband/*/ports/*/counters/port_rcv_data"))
    assert int(programs.probe("counters", "port_rcv_data", "--sysroot", root).stdout) == total
    no_pma = ["--sysroot", sample_data / "sysfs/node-exporter", "--dev", "i40iw0"]
    assert programs.probe("counters", "port_rcv_data", *no_pma, status=3).stdout == "absent\n"
    assert "stuck at its maximum" in programs.probe("counters", "--sysroot", sample_data / "sysfs/hwloc-qib").stderr
