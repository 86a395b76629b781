"""The rank program and the bootstrap choice, against the real NCCL and an old glibc from conda-forge."""

import json
import os
import random
import re
import subprocess

import pytest

from conda_forge import conda_environment
from lab.build import CHECKOUT

NAMES = ["eth0", "eth1", "eth10", "enp3s0f0", "ens5", "ib0", "ib1", "ibp12s0", "bond0", "docker0", "virbr0", "lom1",
         "hsn0", "br-1f", "e"]


@pytest.fixture(scope="module")
def conda():
    return conda_environment("nccl", "--no-deps", "nccl", "libstdcxx", "libgcc", "sysroot_PLATFORM=2.17")


def test_the_rank_program_needs_only_an_old_c_library(build_dir):
    program = build_dir / "bin/rdma-probe-rank"
    header = subprocess.check_output(["objdump", "-p", program], text=True)
    assert set(re.findall(r"NEEDED +(lib[a-z+_]+)", header)) <= {"libc", "libdl", "libpthread"}
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", header)) <= 17 and "GLIBC_ABI" not in header
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 2 and "only the probe starts it" in done.stderr


@pytest.mark.slow
def test_the_rank_program_runs_on_glibc_2_17(build_dir, conda):
    [folder] = conda.glob("*/sysroot/lib64")
    argv = [*folder.glob("ld-2.17.so"), "--library-path", folder, build_dir / "bin/rdma-probe-rank", "--rank",
            "libnone.so", ""]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rank:
        assert rank.stdin and rank.stdout
        # A request of zeros is `load`.
        rank.stdin.write(bytes(1024))
        rank.stdin.flush()
        assert b"cannot load the library: libnone.so" in rank.stdout.read()


@pytest.mark.slow
def test_our_declarations_agree_with_the_header(conda, tmp_path):
    """The header needs only the names of CUDA's types."""
    (tmp_path / "cuda_runtime.h").write_text("#include <cstddef>\ntypedef struct CUstream_st* cudaStream_t;\n"
                                             "typedef struct CUevent_st* cudaEvent_t;\n#define __host__\n")
    for name in ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h"):
        (tmp_path / name).touch()
    subprocess.run(["c++", "-std=c++20", "-fsyntax-only", f"-I{tmp_path}", f"-I{conda}/include",
                    f"-I{CHECKOUT}/lib/measure", CHECKOUT / "tests/standins/nccl/agrees_with_header.hpp"], check=True)


def draw_node(rng):
    """The commands that make a node's interfaces, and its settings."""
    names = rng.sample(NAMES, rng.randint(0, 5))
    lines = ["link set lo up"] if rng.random() < 0.9 else []
    for number, name in enumerate(names):
        lines.append(f"link add name {name} type veth peer name far{number}")
        lines += [f"link set dev {end} addrgenmode none" for end in (name, f"far{number}")]
        for chance, address in [(0.7, f"10.{number}.0.{rng.randint(1, 9)}/{rng.choice([16, 24])}"),
                                (0.2, f"172.16.{number}.1/24 label {name}:1"), (0.3, f"fd00:{number}::1/64 nodad"),
                                (0.3, f"fe80::{number + 1}/64 nodad")]:
            lines += [f"address add {address} dev {name}"] if rng.random() < chance else []
        # Up with a link, up without one, or down.
        lines += [f"link set dev {end} up" for end in (name, f"far{number}")[:rng.choice([2, 2, 2, 2, 1, 0])]]
    settings = {}
    if rng.random() < 0.6:
        items = [rng.choice([name, name[:2], name[:-1], f"{name}:1", f" {name}", ""])
                 for name in rng.sample(names + ["lo", "docker", "eth"], rng.randint(1, 3))]
        settings["NCCL_SOCKET_IFNAME"] = rng.choice(["", "", "=", "^", "^="]) + ",".join(items)
    if rng.random() < 0.25:
        settings["NCCL_SOCKET_FAMILY"] = rng.choice(["AF_INET", "AF_INET6", "AF_INET6", "inet6"])
    if rng.random() < 0.15:
        number = rng.randrange(3)
        settings["NCCL_COMM_ID"] = rng.choice([f"10.{number}.0.77:500", f"10.{number}.9.77:500", "localhost:500",
                                               f"[fd00:{number}::7]:500", f"[fe80::7%{(names + ['lo'])[0]}]:500"])
    return lines, settings


@pytest.mark.slow
def test_the_real_library_takes_the_bootstrap_interface_that_we_expect(build_dir, conda, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    # The kernel takes up to a second to say that a new link runs, unless it is asked about that link.
    script = 'ip -batch - && for name in $NAMES; do ip link show dev "$name" >/dev/null 2>&1; done; exec "$@"'
    chosen = set()
    for seed in range(200):
        rng = random.Random(seed)
        lines, settings = draw_node(rng)
        in_file = {name: settings.pop(name) for name in list(settings) if rng.random() < 0.3}
        (tmp_path / "nccl.conf").write_text("".join(f"{name}={value}\n" for name, value in in_file.items()))
        done = subprocess.run(
            ["unshare", "--net", "sh", "-c", script, "-", build_dir / "standins/bootstrap_choice",
             conda / "lib/libnccl.so.2"], input="\n".join(lines) + "\n", capture_output=True, text=True, timeout=60,
            env=settings | {"PATH": "/usr/sbin:/usr/bin", "NCCL_CONF_FILE": str(tmp_path / "nccl.conf"),
                            "NAMES": " ".join(NAMES), "NCCL_DEBUG": "INFO", "LD_LIBRARY_PATH": str(conda / "lib")})
        said = f"seed {seed}: {settings} {in_file}\n{done.stdout}{done.stderr}"
        assert done.returncode == 0 and not done.stderr, said
        [(interface, address)] = re.findall(r"^expected (\S+) (.*)", done.stdout, re.MULTILINE)
        theirs = re.findall(r"Bootstrap ?: Using (\S+?)(?:%\S+)?<", done.stdout)
        assert theirs == ([f"{interface}:{address}"] if interface != "none" else []), said
        assert theirs or "NCCL WARN" in done.stdout, said
        chosen.add(interface)
    assert {"none", "lo", "ib0", "eth0", "docker0"} <= chosen


@pytest.mark.slow
def test_a_rank_gets_as_far_with_the_real_library_as_it_can_without_a_gpu(build_dir, conda, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    script = """mount -t sysfs sysfs /sys; ip link add eth0 up type veth peer name far; ip link set far up
                ip address add 10.1.0.1/24 dev eth0; ip link set lo up; exec "$@" """
    done = subprocess.run(
        ["unshare", "--net", "--mount", "sh", "-ec", script, "-", build_dir / "bin/rdma-probe", "run", "nccl",
         "--launcher=local", f"--output={tmp_path}/report.json"], capture_output=True, text=True, timeout=120,
        env={"PATH": "/usr/sbin:/usr/bin", "RDMA_PROBE_CONFIG": os.devnull, "CONDA_PREFIX": str(conda),
             "LD_LIBRARY_PATH": f"{build_dir}/standins:{conda}/lib", "CUDA_STANDIN_GPUS": "0000:01:00.0"})
    report = json.loads((tmp_path / "report.json").read_text())
    [node] = report["inventories"]
    [real_file] = conda.glob("lib/libnccl.so.2.*")
    assert (node["nccl"]["library"], f"libnccl.so.{node['nccl']['version']}") == (f"{conda}/lib/libnccl.so.2",
                                                                                  real_file.name)
    assert (node["bootstrap"]["interface"], node["bootstrap"]["address"]) == ("eth0", "10.1.0.1")
    [warning] = report["warnings"]
    assert done.returncode == 3 and "ncclCommInitRank gave unhandled cuda error" in warning["reason"], done.stdout
