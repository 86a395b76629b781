"""The gate, and runs in which something other than the fabric goes wrong. Over TCP."""

import signal
import subprocess

import pytest

from lab import USER
from lab.network import LOGIN_ADDRESS
from probing import BLOCKED_PORTS, BRIEF, agents_on, eventually, probe, report_path, with_report

RAIL = ["--rdma-dev=rail1", *BRIEF]
LONG = ["--rdma-dev=rail1", "--rdma-test=send_bw,send_lat", "--rdma-duration=2s"]


@pytest.fixture(autouse=True)
def _shaped(namespaces):
    namespaces.shape_all(200)


class Started:
    """A probe in the background, whose measurements have begun."""

    def __init__(self, lab, node, *options):
        self.path = report_path(lab)
        self.process = lab.start(["srun", "--rdma-probe=pair", f"--rdma-output={self.path}", *options], user=USER,
                                 stdin=subprocess.DEVNULL)
        rail = lab.address(node, 1)
        eventually(lambda: "data_segs_in" in lab.on(node, f"ss -Hti src {rail}").stdout, "traffic")

    def finish(self):
        out, err = self.process.communicate(timeout=90)
        eventually(self.path.exists, "a report")
        return with_report(subprocess.CompletedProcess([], self.process.returncode, out, err), self.path)


def assert_nothing_left(lab):
    eventually(lambda: not lab.run("pgrep -f '^[^ ]*rdma-probe (agent|coordinate)'").stdout, "every process ending")


def test_a_fault_keeps_the_command_from_starting(namespaces):
    namespaces.cut("n2", 1)
    step = ["-w", "n1,n2", "--ntasks-per-node=2", "--rdma-dev=rail1,rail2", *BRIEF]
    run = probe(namespaces, *step, "touch", "started").expect(1)
    assert not (namespaces.scratch / "started").exists()
    assert run.links() == {("n1/rail2", "n2/rail2")} and run.report["verdict"] == "faulty"
    run = probe(namespaces, *step, "--rdma-on-fail=warn", "touch", "started").expect(0)
    assert (namespaces.scratch / "started").exists() and run.report["verdict"] == "faulty"


def test_untested_goes_on_unless_strict(namespaces):
    namespaces.set_plugstack("", node="n2")
    step = ["-w", "n[1-3]", *RAIL]
    run = probe(namespaces, *step, "hostname").expect(0)
    assert sorted(run.process.stdout.split()) == ["n1", "n2", "n3"]
    assert run.report["verdict"] == "untested" and run.warned("no-plugin") == ["n2"]
    assert probe(namespaces, *step, "--rdma-on-fail=strict", "hostname").expect(3).process.stdout == ""
    # Such a command cannot be held back there, so the step is ended over it.
    (namespaces.scratch / "programs").write_text("* sh -c 'hostname; exec sleep 600'\n")
    run = probe(namespaces, *step, "--rdma-args=--start-timeout 2", "--rdma-on-fail=strict", "-n3",
                "--multi-prog", "programs")
    assert run.expect(3).process.stdout.split() == ["n2"] and run.warned("no-agent") == ["n2"]


def test_a_node_without_the_plugin_is_named_at_once(namespaces):
    namespaces.set_plugstack("", node="n2")
    run = probe(namespaces, "-w", "n[1-3]", *RAIL).expect(3)
    assert run.warned("no-plugin") == ["n2"]
    assert {end.split("/")[0] for link in run.links() for end in link} == {"n1", "n3"}


def test_a_required_plugin_without_its_program_drains_nothing(namespaces):
    alone = namespaces.scratch / "spank_rdma_probe.so"
    alone.write_bytes(namespaces.plugin.read_bytes())
    namespaces.set_plugstack(f"required {alone}\n", node="n2")
    run = probe(namespaces, "-w", "n1,n2", *RAIL).expect(3)
    assert run.warned("agent-failed") == ["n2"] and "cannot start" in run.process.stderr


def test_a_firewall_is_named_with_its_remedy(namespaces):
    namespaces.set_firewall(f"iifname != lo tcp dport {BLOCKED_PORTS} drop")
    run = probe(namespaces, "-w", "n1,n2", *RAIL, f"--rdma-args=--port-range {BLOCKED_PORTS}").expect(3)
    assert run.report["verdict"] == "untested" and "port-range" in run.process.stdout
    assert f"{LOGIN_ADDRESS} port 200" in run.process.stderr
    probe(namespaces, "-w", "n1,n2", *RAIL, "--rdma-args=--port-range 20100-20199").expect(0)


def test_listeners_keep_to_srun_port_range(namespaces):
    namespaces.configure("SrunPortRange=20100-20199")
    namespaces.set_firewall("iifname != lo tcp dport != { 6817, 20100-20199 } ct state new drop")
    namespaces.on("n1", "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }; "
                        "add rule inet t c iifname rail1 tcp dport != 20100-20199 drop'")
    try:
        assert probe(namespaces, "-w", "n1,n2", *RAIL).expect(0).links() == {("n1/rail1", "n2/rail1")}
    finally:
        namespaces.on("n1", "nft delete table inet t")


@pytest.mark.parametrize("fate", ["KILL", "STOP"])
def test_an_agent_that_dies_or_freezes_is_named_and_the_others_finish(namespaces, fate):
    started = Started(namespaces, "n3", "-w", "n[1-4]", *LONG)
    namespaces.on("n3", f"kill -{fate} {agents_on(namespaces, 'n3')[0]}")
    run = started.finish().expect(3)
    assert run.warned("agent-lost") == ["n3"] and run.report["findings"] == []
    assert ("n1/rail1", "n2/rail1") in run.links("send_bw")
    assert_nothing_left(namespaces)


def test_a_node_whose_agent_died_still_obeys_the_verdict(namespaces):
    started = Started(namespaces, "n1", "-w", "n1,n2", *LONG, "--rdma-on-fail=strict", "touch", "started")
    namespaces.on("n1", f"kill -KILL {agents_on(namespaces, 'n1')[0]}")
    started.finish().expect(3)
    assert not (namespaces.scratch / "started").exists()


@pytest.mark.parametrize("how", ["Ctrl-C", "scancel", "killed srun"])
def test_an_interrupted_run_reports_what_it_has_and_leaves_nothing(namespaces, how):
    started = Started(namespaces, "n1", "-w", "n1,n2", "--rdma-dev=rail1", "--rdma-test=send_bw",
                      "--rdma-size=1K..1G", "--rdma-duration=300ms", "touch", "started")
    seen = set()
    eventually(lambda: seen.add(namespaces.on("n2", "ss -Ht dst " + namespaces.address("n1", 1)).stdout.split(":")[-1])
               or len(seen) > 3, "a few measurements")
    if how == "Ctrl-C":
        coordinator = namespaces.run("pgrep -f '^[^ ]*rdma-probe coordinate'").stdout.strip()
        started.process.send_signal(signal.SIGINT)
        namespaces.run(["kill", "-INT", coordinator], check=True)
    elif how == "scancel":
        namespaces.run(["scancel", "--user", USER], check=True)
    else:
        started.process.kill()
    run = started.finish()
    assert run.status != 0 and run.report["verdict"] == "untested" and run.results("send_bw")
    assert_nothing_left(namespaces)
    assert not (namespaces.scratch / "started").exists()


def test_strangers_disturb_nothing(namespaces):
    started = Started(namespaces, "n1", "-w", "n1,n2", *LONG, "--rdma-args=--port-range 20000")
    knock = """
import socket, sys
for message in (b"", b"GET / HTTP/1.0\\r\\n\\r\\n", b"rdma-probe 1 wrong agent n1\\n", b"\\xff" * 100000, b"rdma-pro"):
    with socket.create_connection((sys.argv[1], 20000), timeout=10) as caller:
        try:
            caller.sendall(message)
            if len(message) > 10:
                assert caller.recv(100) == b""
        except ConnectionError:
            pass
"""
    namespaces.on("n5", ["/usr/bin/python3", "-c", knock, LOGIN_ADDRESS])
    run = started.finish().expect(0)
    assert len(run.results()) == 2 and [node["name"] for node in run.report["nodes"]] == ["n1", "n2"]


def test_an_unknown_device_is_named_with_those_that_exist(namespaces):
    done = namespaces.run(["srun", "--rdma-probe", "-w", "n1,n2", "--rdma-dev=mlx5_9"], user=USER)
    assert done.returncode in (2, 3)
    assert all(word in done.stdout + done.stderr for word in ("mlx5_9", "rail1"))


def test_no_gpu_driver_is_one_line(namespaces):
    run = probe(namespaces, "-w", "n1,n2", "--rdma-memory=cuda", env={"CUDA_VISIBLE_DEVICES": ""}).expect(3)
    assert run.text.count("NVIDIA driver") + run.text.count("no GPU") == 1


@pytest.mark.parametrize("options", ["--verify -b -q 3", "--verify -n 50 -q 2 --semantic delivery", "-e --warmup 0"])
def test_tcp_variations(namespaces, options):
    run = probe(namespaces, "-w", "n1,n2", "--rdma-dev=rail1", f"--rdma-args={options}").expect(0)
    [bandwidth], [latency] = run.results("send_bw"), run.results("send_lat")
    ways = 2 if "-b" in options else 1
    assert 0 < bandwidth["bandwidth_gbps"] < 0.3 * ways and latency["latency_us"]["median"] > 0
    assert ("verified_bytes" in bandwidth) == ("--verify" in options) and "line_rate_percent" not in bandwidth
    assert "-n" not in options or (bandwidth["messages"], latency["messages"]) == (100, 50)
