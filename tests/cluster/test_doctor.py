"""rdma-probe doctor against a real Slurm and real verbs devices."""

import struct
import subprocess

from lab import USER


def test_slurm_loads_the_plugin(namespaces):
    result = namespaces.run(["rdma-probe", "doctor"], user=USER)
    assert result.returncode == 0, result.stdout
    assert f"loads it from {namespaces.plugin}" in result.stdout


def test_a_plugin_for_another_release_is_a_problem(namespaces):
    version = namespaces.run(["srun", "--version"], check=True).stdout.strip()
    year, month, patch = map(int, version.split()[-1].split("."))
    symbols = subprocess.check_output(["objdump", "-T", namespaces.plugin], text=True).splitlines()
    offset = next(int(line.split()[0], 16) for line in symbols if line.endswith(" plugin_version"))
    image = bytearray(namespaces.plugin.read_bytes())
    assert struct.unpack_from("<I", image, offset) == (year << 16 | month << 8 | patch,)
    struct.pack_into("<I", image, offset, 21 << 16 | 8 << 8)
    old = namespaces.prefix / "lib/old" / namespaces.plugin.name
    old.parent.mkdir(exist_ok=True)
    old.write_bytes(image)
    namespaces.set_plugstack(f"optional {old}\n")

    result = namespaces.run(["rdma-probe", "doctor"])
    assert result.returncode == 1
    assert f"fix: build it against the headers of {version}" in result.stdout


def test_doctor_and_slurm_agree_on_a_keyword_in_capitals(namespaces):
    namespaces.set_plugstack(f"Optional {namespaces.plugin}\n")
    assert "--rdma-probe" not in namespaces.run(["srun", "--help"]).stdout
    result = namespaces.run(["rdma-probe", "doctor"])
    assert result.returncode == 1 and "in lower case" in result.stdout


def test_doctor_and_slurm_agree_on_repeated_lines(namespaces):
    namespaces.configure("PrologFlags=Serial\nPrologFlags=Alloc\nProlog=/bin/echo\nProlog=/bin/true")
    in_force = namespaces.run("scontrol show config | grep ^Prolog", check=True).stdout
    said = namespaces.run(["rdma-probe", "doctor"]).stdout
    assert "Serial" not in in_force and "PrologFlags=Alloc,Serial" in said
    assert ("/bin/echo" not in in_force) == ("/bin/echo never runs" in said)


def test_a_compute_node_is_in_order(guests):
    output = guests.on("n1", ["rdma-probe", "doctor"]).stdout
    assert "2 of 2 RDMA ports" in output
    assert "slurmd on locked memory is unlimited" in output
    assert "fix:" not in output
