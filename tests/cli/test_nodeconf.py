"""slurm-nodeconf on made-up machines."""

import shutil

import pytest

from node_programs import NodePrograms, settings
from standins.machine import MELLANOX, NVIDIA, Machine, gpu_node


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def machine(tmp_path):
    return gpu_node(tmp_path / "root")


SMALL_XML = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" {sets} allowed_cpuset="0x1" allowed_nodeset="0x1" gp_index="1">
    <object type="NUMANode" os_index="0" {sets} gp_index="2" local_memory="1048576000"/>
    <object type="Core" os_index="0" {sets} gp_index="3">
      <object type="PU" os_index="0" {sets} gp_index="4"/>
    </object>
  </object>
</topology>
""".format(sets='cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"')


def test_the_lines_of_a_gpu_node(programs, machine):
    options = ["--sysroot", machine.root, "--hostname", "gpu01.example.org", "--include-gpu-types"]
    result = programs.run("slurm-nodeconf", "slurm.conf", *options, "--address", "192.0.2.1")
    assert result.stdout == (
        "NodeName=gpu01 NodeAddr=192.0.2.1 CPUs=16 Boards=1 SocketsPerBoard=2 CoresPerSocket=4 ThreadsPerCore=2 "
        "RealMemory=124518 Gres=gpu:nvidia_a100-sxm4-40gb:4 Feature=EPYC-9654,A100-SXM4-40GB,infiniband "
        "State=UNKNOWN\n")
    assert "GresTypes=gpu" in result.stderr
    common = "NodeName=gpu01 AutoDetect=off Name=gpu Type=nvidia_a100-sxm4-40gb"
    assert programs.nodeconf("gres.conf", *options).stdout.splitlines() == [
        f"{common} File=/dev/nvidia3 Cores=0-3 Flags=nvidia_gpu_env",
        f"{common} File=/dev/nvidia2 Cores=0-3 Flags=nvidia_gpu_env",
        f"{common} File=/dev/nvidia1 Cores=4-7 Flags=nvidia_gpu_env",
        f"{common} File=/dev/nvidia0 Cores=4-7 Flags=nvidia_gpu_env"]
    assert "numbers them by file and not in PCI order" in programs.nodeconf("gres.conf", *options).stderr
    [dynamic] = programs.lines("dynamic", *options)
    assert list(dynamic) == [key for key in settings(result.stdout) if key not in ("NodeName", "NodeAddr", "State")]


@pytest.mark.parametrize("reserve, mib", [("0", 131072), ("2.5%", 127795), ("8G", 122880), ("2", 131070)])
def test_the_memory_reserve(programs, machine, reserve, mib):
    [line] = programs.lines("dynamic", "--sysroot", machine.root, "--memory-reserve", reserve)
    assert line["RealMemory"] == str(mib)


def test_gpu_memory_that_appears_as_a_numa_node_is_not_the_hosts(programs, machine):
    machine.numa_node(255, [], 16)
    machine.write("proc", {"meminfo": f"MemTotal: {144 << 20} kB",
                           "driver/nvidia/gpus/0000:13:00.0/numa_status": "Node:      255\nStatus:    online"})
    [line] = programs.lines("dynamic", "--sysroot", machine.root, "--memory-reserve=0",
                            "--parameters=numa_node_as_socket")
    assert (line["RealMemory"], line["SocketsPerBoard"]) == ("131072", "2")


def hwloc_1_capture(cpu_model):
    """One core with 1000 MiB, a GPU, and 500 MiB in a NUMA node without CPUs."""
    def sets(cpus, nodes):
        return " ".join([*(f'{kind}cpuset="{cpus}"' for kind in ("", "complete_", "online_", "allowed_")),
                         *(f'{kind}nodeset="{nodes}"' for kind in ("", "complete_", "allowed_"))])

    return f"""<topology>
  <object type="Machine" os_index="0" {sets("0x1", "0x3")}>
    <object type="NUMANode" os_index="0" {sets("0x1", "0x1")} local_memory="1048576000">
      <object type="Package" os_index="0" {sets("0x1", "0x1")}>
        <info name="CPUModel" value="{cpu_model}"/>
        <object type="Core" os_index="0" {sets("0x1", "0x1")}>
          <object type="PU" os_index="0" {sets("0x1", "0x1")}/>
        </object>
      </object>
      <object type="PCIDev" pci_busid="0004:04:00.0" pci_type="0302 [10de:1db1] [10de:1212] a1"/>
    </object>
    <object type="NUMANode" os_index="1" {sets("0x0", "0x2")} local_memory="524288000"/>
  </object>
</topology>
"""


@pytest.mark.parametrize("cpu_model, mib, note", [
    ("POWER9, altivec supported", "1000", "leaves out 500 MiB"), ("AMD EPYC 9654", "1500", "counts 500 MiB")])
def test_memory_without_cpus_in_an_old_capture_is_left_out_or_doubted(programs, tmp_path, cpu_model, mib, note):
    (tmp_path / "n.xml").write_text(hwloc_1_capture(cpu_model))
    result = programs.nodeconf("slurm.conf", "--xml", tmp_path / "n.xml", "--memory-reserve=0")
    assert settings(result.stdout)["RealMemory"] == mib and note in result.stderr
    # slurmd counts it either way.
    for wanted, status in {1500: 0, 1501: 1}.items():
        (tmp_path / "slurm.conf").write_text(f"NodeName=n1 RealMemory={wanted}\n")
        programs.nodeconf("--check", tmp_path / "slurm.conf", "--xml", tmp_path / "n.xml", status=status)


def test_e_cores_are_dropped_from_23_02(programs, tmp_path):
    machine = Machine(tmp_path / "root").processors(1, 12, 1)
    machine.write("sys/devices/cpu_atom", {"cpus": "4-11"})
    for version, cpus in {"22.05": "12", "24.05": "4"}.items():
        assert programs.lines("dynamic", "--sysroot", machine.root, "--slurm-version", version)[0]["CPUs"] == cpus


def test_amd_partitions_beside_an_nvidia_gpu(programs, tmp_path):
    machine = Machine(tmp_path / "root").processors()
    machine.amd_gpu("00/00:01.0/05:00.0", [136, 137], peers=[128])
    machine.amd_gpu("80/80:01.0/85:00.0", [128], numa=1, peers=[136, 137])
    assert [line["Links"] for line in programs.lines("gres.conf", "--sysroot", machine.root)] == [
        "-1,0,1", "0,-1,1", "1,1,-1"]
    machine.nvidia_gpu("00/00:02.0/06:00.0", 0, model="Tesla T4")
    typed = programs.lines("gres.conf", "--sysroot", machine.root, "--include-gpu-types")
    assert [(line["File"], line.get("Links")) for line in typed] == [
        (f"/dev/{file}", None) for file in ("dri/renderD136", "dri/renderD137", "nvidia0", "dri/renderD128")]
    [line] = programs.lines("slurm.conf", "--sysroot", machine.root, "--include-gpu-types")
    assert line["Gres"] == "gpu:amd_instinct_mi300x:3,gpu:tesla_t4:1"
    assert {line["Flags"] for line in typed} == {"amd_gpu_env,nvidia_gpu_env"}
    shutil.rmtree(machine.root / "sys/class/kfd")
    assert "is partitioned (DPX)" in programs.nodeconf("gres.conf", "--sysroot", machine.root, status=3).stderr


def test_mig_needs_autodetection(programs, machine):
    machine.write("proc/driver/nvidia/capabilities/gpu3/mig", {"gi1/ci0/access": "", "gi2/ci0/access": ""})
    result = programs.nodeconf("gres.conf", "--sysroot", machine.root)
    assert result.stdout == "NodeName=n1 AutoDetect=nvml\n" and "AutoDetect=nvml is required" in result.stderr
    assert programs.lines("slurm.conf", "--sysroot", machine.root, "--include-gpu-types")[0]["Gres"] == "gpu:5"


def test_gpus_that_jobs_cannot_have_are_left_out(programs, machine):
    machine.nvidia_information("0000:13:00.0", 3, "Unknown", excluded="Yes")
    machine.pci("00/00:04.0", NVIDIA, 0x0302, driver="vfio-pci")
    result = programs.nodeconf("gres.conf", "--sysroot", machine.root)
    assert [settings(line)["File"] for line in result.stdout.splitlines()] == [f"/dev/nvidia{n}" for n in (2, 1, 0)]
    assert "excludes it" in result.stderr and "vfio-pci" in result.stderr


def test_a_gpu_without_its_driver_is_an_error(programs, machine):
    shutil.rmtree(machine.root / "proc/driver/nvidia/gpus/0000:94:00.0")
    result = programs.nodeconf("slurm.conf", "--sysroot", machine.root, status=3)
    assert result.stdout == "" and "0000:94:00.0" in result.stderr
    assert "Gres" not in programs.lines("slurm.conf", "--sysroot", machine.root, "--no-gpus")[0]


@pytest.mark.parametrize("file", [
    "proc/meminfo", "proc/driver/nvidia/gpus/0000:13:00.0/information", "sys/bus/pci/devices/0000:13:00.0/class",
    "sys/bus/pci/devices/0000:13:00.0/vendor", "sys/class/infiniband/mlx5_1/ports/1/state"])
@pytest.mark.parametrize("damage", ["nonsense", "unreadable"])
def test_a_bad_sysfs_file_is_named(programs, machine, file, damage):
    path = machine.root / file
    path.unlink()
    path.mkdir() if damage == "unreadable" else path.write_text("nonsense\n")
    result = programs.nodeconf("slurm.conf", "--sysroot", machine.root, status=3)
    assert result.stdout == "" and file in result.stderr


def test_a_sysroot_without_cpus_never_gives_this_machines(programs, tmp_path):
    machine = Machine(tmp_path / "root")
    assert "shows no cores" in programs.nodeconf("slurm.conf", "--sysroot", machine.root, status=2).stderr
    machine.write("sys/devices/system/cpu", {"online": "0-3"})
    result = programs.nodeconf("slurm.conf", "--sysroot", machine.root, status=None)
    assert result.returncode != 0 and result.stdout == "" and "sys/devices/system/cpu" in result.stderr


@pytest.mark.parametrize("content", [
    SMALL_XML.encode(), SMALL_XML.replace("\n", "\r\n").encode("utf-8-sig"), SMALL_XML.encode("utf-16"),
    SMALL_XML.replace("<topology", "<!-- <topology> of n1 -->\n<topology").encode()],
    ids=["plain", "windows", "utf-16", "comment"])
def test_ordinary_xml_files_read_alike(programs, tmp_path, content):
    (tmp_path / "n.xml").write_bytes(content)
    [line] = programs.lines("slurm.conf", "--xml", tmp_path / "n.xml")
    assert (line["CPUs"], line["RealMemory"]) == ("1", "950")


@pytest.mark.parametrize("content, cause", [
    ("", "empty"), ("<system><cpu/></system>", "not an hwloc topology"), (SMALL_XML[:400], "cut short"),
    (SMALL_XML * 2, "more than one"), (SMALL_XML.replace('"Core"', '"Kern"'), "damaged"),
    (SMALL_XML.replace('version="2.0"', 'version="9.0"'), "damaged"),
    (SMALL_XML.replace(' complete_cpuset="0x1"', ""), "damaged"),
    (SMALL_XML.replace(' local_memory="1048576000"', ""), "memory")], ids=lambda value: value[:12])
def test_a_bad_xml_file_is_named(programs, tmp_path, content, cause):
    (tmp_path / "n.xml").write_text(content)
    result = programs.nodeconf("slurm.conf", "--xml", tmp_path / "n.xml", status=2)
    assert result.stdout == "" and "n.xml" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("words, message", [
    ([], "say what to print"), (["cgroup.conf"], "choose from slurm.conf"),
    (["dynamic", "--memory-reserve=100%"], "100%"),
    (["dynamic", "--memory-reserve=1T"], "leaves nothing"), (["dynamic", "--slurm-version=new"], "YY.MM"),
    (["dynamic", "--parameters=l3"], "l3cache_as_socket"), (["gres.conf", "--hostname", "a b"], "--hostname"),
    (["slurm.conf", "--address=127.0.1.1"], "could reach"), (["slurm.conf", "--address=0.0.0.0"], "could reach"),
    (["slurm.conf", "--address=::1"], "could reach"), (["slurm.conf", "--address=192.0.2"], "not an IP address"),
    (["slurm.conf", "--interface=lo"], "'lo' has no address"), (["dynamic", "--sysroot=/no/such"], "/no/such")])
def test_bad_usage(programs, machine, words, message):
    result = programs.run("slurm-nodeconf", "--sysroot", machine.root, "--hostname=n1", *words, status=2)
    assert result.stdout == "" and message in result.stderr


def test_the_tcpx_topology_pairs_gpus_with_the_interface_on_their_switch(programs, machine):
    for name, bus in {"eth1": "1", "eth2": "9"}.items():
        card = machine.pci(f"{bus}0/{bus}0:01.0/{bus}1:00.0/{bus}2:03.0/{bus}6:00.0", MELLANOX, 0x0200)
        machine.interface(name, card)
    first, second = programs.nodeconf("gpu-nic-topology", "--sysroot", machine.root).stdout.split("gpu_rxq_configs")[1:]
    assert all(word in first for word in ('"eth1"', "0000:13:00.0", "0000:14:00.0", "0000:16:00.0"))
    assert all(word in second for word in ('"eth2"', "0000:93:00.0", "0000:94:00.0", "max_rx_rules"))


def test_folding_shows_the_odd_node(programs):
    lines = [f"{n}: NodeName=n{n} NodeAddr=192.0.2.{n} CPUs=8 RealMemory={900 if n == 3 else 1000 + n % 2}"
             for n in range(1, 12)]
    result = programs.run("slurm-nodeconf", "fold", text="\ufeff" + "\r\n".join(reversed(lines)))
    assert result.stdout == ("NodeName=n[1-2,4-11] NodeAddr=192.0.2.[1-2,4-11] CPUs=8 RealMemory=1000\n"
                             "NodeName=n3 NodeAddr=192.0.2.3 CPUs=8 RealMemory=900\n")
    assert "n3 differs from n[1-2,4-11]: RealMemory=900, not 1000" in result.stderr
    assert "no node lines" in programs.run("slurm-nodeconf", "fold", status=2).stderr


def test_check_accepts_its_own_lines_and_sees_a_lost_gpu(programs, machine, tmp_path):
    options = ["--sysroot", machine.root, "--include-gpu-types"]
    (tmp_path / "slurm.conf").write_text("ClusterName=Lab\r\nGresTypes=gpu\r\ninclude nodes-%c.conf\r\n")
    (tmp_path / "nodes-lab.conf").write_text(programs.nodeconf("slurm.conf", *options).stdout)
    (tmp_path / "gres.conf").write_text(programs.nodeconf("gres.conf", *options).stdout)
    for file in ("slurm.conf", "gres.conf"):
        result = programs.nodeconf("--check", tmp_path / file, *options)
        assert (result.stdout, result.stderr) == (f"n1 fits {tmp_path / file}\n", "")
    shutil.rmtree(machine.root / "proc/driver/nvidia/gpus/0000:94:00.0")
    result = programs.nodeconf("--check", tmp_path / "slurm.conf", *options, status=1)
    assert "nodes-lab.conf:1" in result.stdout and "asks for 4 GPUs, and this machine has 3" in result.stdout
    assert "gres.conf:4: no GPU of this machine has the file /dev/nvidia0" in result.stdout


@pytest.mark.parametrize("marked, checked", [("slurm", "slurm"), ("gres", "slurm"), ("gres", "gres")])
def test_a_byte_order_mark_is_a_fault(programs, machine, tmp_path, marked, checked):
    for name, text in {"slurm": "NodeName=n1 CPUs=16\n", "gres": "AutoDetect=off\n"}.items():
        (tmp_path / f"{name}.conf").write_text(text, encoding="utf-8-sig" if name == marked else "utf-8")
    result = programs.nodeconf("--check", tmp_path / f"{checked}.conf", "--sysroot", machine.root, status=1)
    assert f"{marked}.conf:1: Slurm refuses a byte-order mark" in result.stdout
