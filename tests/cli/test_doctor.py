"""rdma-probe doctor on files alone. What needs a real Slurm or real devices is in tests/cluster/test_doctor.py."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from standins.tcpx.hardware import Sysroot


class Site:
    def __init__(self, build_dir, folder):
        self.program = build_dir / "bin/rdma-probe"
        self.folder = folder
        self.plugin = self.write("lib/slurm/spank_rdma_probe.so", "")
        self.write("bin/rdma-probe", "", mode=0o755)
        self.write("slurm.conf", "ClusterName=test\n")
        self.write("plugstack.conf", f"optional {self.plugin}\n")
        (folder / "root/sys").mkdir(parents=True)
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": str(folder / "slurm-bin")}

    def write(self, name, text, mode=0o644):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)
        return file

    def add_port(self, state="4: ACTIVE", mode=0o666):
        for name, text in {"ports/1/state": state, "ports/1/link_layer": "InfiniBand", "node_type": "1: CA"}.items():
            self.write(f"root/sys/class/infiniband/mlx5_0/{name}", text)
        self.write("root/sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n")
        self.write("root/dev/infiniband/uverbs0", "", mode)

    def add_slurmd(self, memlock):
        self.write("root/proc/77/comm", "slurmd\n")
        self.write("root/proc/77/limits", f"Limit  Soft  Hard  Units\nMax locked memory  65536  {memlock}  bytes\n")

    def add_hooks(self, slurm_conf):
        for name in ("prolog", "epilog"):
            self.write(f"sbin/rdma-probe-{name}", "", mode=0o755)
        self.write("slurm.conf", slurm_conf.format(sbin=self.folder / "sbin"))

    def add_srun(self, release):
        self.write("slurm-bin/srun", f"#!/bin/sh\necho slurm {release} --rdma-probe\n", mode=0o755)

    def be_an_a3(self):
        Sysroot(self.folder / "root").add_a3_devices()
        self.write("root/sys/class/dmi/id/product_name", "Google Compute Engine\n")
        self.write("rdma-probe.toml", f"state_dir = '{self.folder}/state'\n[tcpx]\nmetadata_host = '127.0.0.1:1'\n")

    def run(self, *options):
        return subprocess.run([self.program, "doctor", "--sysroot", self.folder / "root", *options],
                              env=self.env, capture_output=True, text=True, timeout=30)

    def says(self, check, status):
        """The messages and fixes of that check with that status."""
        result = self.run("--json")
        checks = json.loads(result.stdout)["checks"]
        assert result.returncode == any(seen["status"] == "problem" for seen in checks)
        assert all(("fix" in seen) == (seen["status"] in ("problem", "warning")) for seen in checks)
        return "\n".join(f"{seen['message']} / {seen.get('fix')}" for seen in checks
                         if (seen["check"], seen["status"]) == (check, status))


@pytest.fixture
def site(build_dir):
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # Other users cannot enter pytest's own folders.
    folder.chmod(0o755)
    umask = os.umask(0o022)
    yield Site(build_dir, folder)
    os.umask(umask)
    shutil.rmtree(folder)


def test_a_sound_installation_has_no_problem(site):
    result = site.run()
    assert result.returncode == 0, result.stdout
    assert "fix: put the cluster's srun on PATH" in result.stdout


def test_a_missing_slurm_conf_does_not_stop_the_other_checks(site):
    (site.folder / "slurm.conf").unlink()
    assert "SLURM_CONF" in site.says("slurm", "problem")
    assert "defaults" in site.says("config", "ok")


@pytest.mark.parametrize("plugstack, expected", [
    ("# optional {plugin}\n", "not listed"),
    ("required /usr/lib/spank_pyxis.so\noptional {plugin}\n", "pyxis"),
    ("optional {plugin}\n\noptional {plugin}\n", "plugstack.conf:3"),
    ("optional /nowhere/spank_rdma_probe.so\n", "No such file"),
    ("include plugstack.conf\n", "loop"),
    ("optional {plugin} min_nodes=8 on_fail=strict dev=ib0\n", "'dev=ib0' is unknown"),
    ("optional {plugin} min_nodes=many\n", "'min_nodes=many' is unknown"),
    ("Optional {plugin}\n", "plugstack.conf:1 / start it with optional, required or include, in lower case"),
    ("# plugins\nINCLUDE other.conf\n", "plugstack.conf:2 / start it with"),
    ("optional {plugin}\r\n", "Unix line ends"),
    ("\ufeffoptional {plugin}\n", "byte-order mark"),
])
def test_plugstack_mistakes_are_named(site, plugstack, expected):
    site.write("plugstack.conf", plugstack.format(plugin=site.plugin))
    assert expected in site.says("plugin", "problem")


def test_includes_are_read_in_order_of_name(site):
    site.write("slurm.conf", "plugstackconfig=other.conf\n")
    site.write("other.conf", "include stack.d/*.conf\n")
    site.write("stack.d/10-rdma-probe.conf", f"required {site.plugin}\n")
    site.write("stack.d/pyxis.conf", "required spank_pyxis.so\n")
    assert not site.says("plugin", "problem")
    assert "write optional" in site.says("plugin", "warning")
    site.write("stack.d/00-pyxis.conf", "required spank_pyxis.so\n")
    assert "00-pyxis.conf:1" in site.says("plugin", "problem")


def test_users_must_reach_the_plugin(site):
    site.plugin.parent.chmod(0o700)
    assert "cannot read" in site.says("plugin", "problem")


@pytest.mark.skipif(bool(shutil.which("rdma-probe")), reason="the plugin would find the installed program")
def test_the_plugin_needs_its_program(site):
    (site.folder / "bin/rdma-probe").unlink()
    assert "no bin/rdma-probe" in site.says("plugin", "problem")


@pytest.mark.parametrize("toml, expected", [
    ("state_dir = \n", "rdma-probe.toml:1"),
    ("[tcpx]\nmoed = 'off'\n", "rdma-probe.toml:2"),
    ("[probe]\nqps = 2\non_fail = 'panic'\n", "rdma-probe.toml:3"),
])
def test_configuration_mistakes_have_their_line(site, toml, expected):
    site.write("rdma-probe.toml", toml)
    assert expected in site.says("config", "problem")


BOTH = "Prolog={sbin}/rdma-probe-prolog\nEpilog={sbin}/*-epilog\n"


@pytest.mark.parametrize("slurm_conf, status, expected", [
    ("Prolog=/bin/true\n", "skipped", "works without"),
    (BOTH + "PrologFlags=contain\n", "ok", "are set"),
    (BOTH, "warning", "Alloc"),
    (BOTH + "PrologFlags=Alloc\nPrologEpilogTimeout=5\n", "warning", "cache_timeout_s"),
    (BOTH + "PrologFlags=Alloc\nEpilogTimeout=5\n", "warning", "EpilogTimeout=5 drains a node whose epilog"),
    (BOTH + "PrologFlags=Contain,X11\nprologflags=Alloc\n", "problem",
     "without Contain,X11 / write one line: PrologFlags=Alloc,Contain,X11"),
    (BOTH + "PrologFlags=Alloc\nPrologFlags=Contain,alloc\n", "warning", "slurm.conf:3, "),
    (BOTH + "BatchStartTimeout=600\nBatchStartTimeout=20\n", "warning", "BatchStartTimeout is set more than once"),
    ("Prolog={sbin}/rdma-probe-prolog\n", "warning", "set Epilog="),
    ("Prolog={sbin}/rdma-probe-prolog\nEpilog=/bin/true\n", "warning", "rdma-probe-epilog from /bin/true"),
    ("Prolog={sbin}/rdma-probe-epilog\n", "problem", "name rdma-probe-prolog"),
    ("Prolog=/nowhere/rdma-probe-prolog\n", "problem", "not there"),
])
def test_prolog_settings(site, slurm_conf, status, expected):
    site.add_hooks(slurm_conf)
    assert expected in site.says("prolog", status)


@pytest.mark.parametrize("slurm_conf, lost", [("Prolog=/bin/true\n" + BOTH, "/bin/true"),
                                              (BOTH + "Epilog=/bin/true\n", "*-epilog")])
def test_a_second_prolog_or_epilog_replaces_the_first_before_24_05(site, slurm_conf, lost):
    site.add_hooks(slurm_conf + "PrologFlags=Alloc\n")
    site.add_srun("23.11.10")
    assert f"{lost} never runs" in site.says("prolog", "problem")
    site.add_srun("24.05.0")
    assert "are set" in site.says("prolog", "ok")


A3 = BOTH + "PrologFlags=Alloc\nBatchStartTimeout=600\nPartitionName=a3 Nodes=a[1-4] OverSubscribe=EXCLUSIVE\n"


@pytest.mark.parametrize("slurm_conf, status, expected", [
    (A3 + "PartitionName=cpu Nodes=c[1-9]\n", "ok", "are set"),
    (A3 + "PartitionName=DEFAULT Exclusive=NODE\nPartitionName=all Nodes=ALL\n", "ok", "are set"),
    (A3.replace("BatchStartTimeout=600\n", ""), "warning", "raise BatchStartTimeout to 420"),
    (A3 + "PrologEpilogTimeout=300\n", "warning", "start_timeout_s"),
    (A3 + "PrologTimeout=600\nPrologEpilogTimeout=60\n", "warning", "stop_timeout_s"),
    (A3 + "NodeSet=gpus Nodes=a[1-2]\nPartitionName=debug Nodes=c1,gpus\n", "warning", "partition debug can share"),
    ("Prolog=/bin/true\n", "warning", "BatchStartTimeout"),
])
def test_an_a3_is_known_by_its_hardware(site, slurm_conf, status, expected):
    site.be_an_a3()
    site.env["SLURMD_NODENAME"] = "a2"
    site.add_hooks(slurm_conf)
    assert expected in site.says("prolog", status)


def test_paths_that_the_prolog_would_refuse_are_named(site):
    site.add_hooks(A3)
    site.write("rdma-probe.toml", f"[tcpx]\nmachine_type = 'a3-highgpu-8g'\nsocket_root = '{site.folder}/bin'\n", 0o666)
    (site.folder / "bin").chmod(0o777)
    problems = site.says("prolog", "problem")
    assert "rdma-probe.toml can be changed" in problems and f"socket_root: {site.folder}/bin can be" in problems


without_slurm_conf = pytest.mark.skipif(Path("/etc/slurm/slurm.conf").exists() or Path("/run/slurm/conf").exists(),
                                        reason="this machine's own slurm.conf would be found")


@without_slurm_conf
def test_a_configless_host_is_checked_against_the_controllers_settings(site):
    site.be_an_a3()
    site.add_hooks("")
    site.add_srun("24.11.5")
    site.env = {"PATH": site.env["PATH"], "RDMA_PROBE_CONFIG": str(site.folder / "rdma-probe.toml")}
    site.write("slurm-bin/scontrol", f"""#!/bin/sh
        echo 'Configuration data as of 2026-01-31T12:00:00
        BatchStartTimeout       = 30 sec
        Epilog[0]               = {site.folder}/sbin/rdma-probe-epilog
        PlugStackConfig         = (null)
        Prolog[0]               = {site.folder}/sbin/rdma-probe-prolog
        Prolog[1]               = /bin/true
        PrologFlags             = Alloc,Contain
        SLURM_CONF              = /nowhere/slurm.conf'""", mode=0o755)
    assert "loads it" in site.says("plugin", "ok")
    [warning] = site.says("prolog", "warning").splitlines()
    assert warning.startswith("BatchStartTimeout=30 ")


@without_slurm_conf
def test_a_slurm_outside_etc_is_found_through_scontrol(site):
    site.write("slurm-bin/scontrol", f"#!/bin/sh\necho 'SLURM_CONF   = {site.env.pop('SLURM_CONF')}'\n", mode=0o755)
    site.write("rdma-probe.toml", "colour = 1\n")
    assert str(site.folder) in site.says("slurm", "ok") and "rdma-probe.toml:1" in site.says("config", "problem")
    assert "make /etc/slurm/rdma-probe.toml a link" in site.says("config", "warning")


@pytest.mark.parametrize("port, status, expected", [
    ({}, "ok", "1 of 1"),
    ({"state": "1: DOWN"}, "problem", "no RDMA port is active"),
    ({"mode": 0o600}, "problem", "uverbs0"),
])
def test_devices(site, port, status, expected):
    site.add_port(**port)
    assert expected in site.says("devices", status)


@pytest.mark.parametrize("limit, status, expected", [
    ("unlimited", "ok", "slurmd"),
    ("unlimited", "warning", "PropagateResourceLimitsExcept"),
    (8 << 20, "problem", "8 MiB / set LimitMEMLOCK"),
])
def test_memlock_is_that_of_slurmd(site, limit, status, expected):
    site.add_port()
    site.add_slurmd(limit)
    assert expected in site.says("memlock", status)
