"""The labs themselves: what the other tests take for granted."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab import USER
from lab.errors import wait_until


def reaches(lab, source, target, rail, source_rail=None):
    address = lab.address(target, rail)
    return lab.on(source, f"busybox ping -c1 -W1 -I rail{source_rail or rail} {address}", check=False).returncode == 0


def tcp_mbit(lab, sender, receiver):
    server = lab.start_on(receiver, ["iperf3", "--server", "--one-off", "--forceflush"])
    server.stdout.readline()
    report = lab.on(sender, ["iperf3", "--json", "--time=1", "--window=128K", "--client", lab.address(receiver, 1)])
    return json.loads(report.stdout)["end"]["sum_received"]["bits_per_second"] / 1e6


def test_an_ordinary_user_runs_jobs_and_ssh(namespaces):
    result = namespaces.run(["srun", "-N5", "sh", "-c", "echo $(hostname) $(id -un)"], user=USER, check=True)
    assert sorted(result.stdout.splitlines()) == [f"{node} {USER}" for node in namespaces.nodes]
    assert namespaces.run(["ssh", "n2", "hostname"], user=USER, check=True).stdout == "n2\n"
    assert "default" not in namespaces.run("ip route; ip -6 route").stdout


def test_a_link_is_slow_in_the_chosen_direction_only(namespaces):
    namespaces.shape_all(80)
    namespaces.shape("n2", 1, mbit=20, direction="receive")
    assert tcp_mbit(namespaces, "n1", "n2") < 22 < tcp_mbit(namespaces, "n2", "n1") < 88


def test_a_cut_lasts_until_restored(namespaces):
    namespaces.cut("n2", 1)
    assert not reaches(namespaces, "n1", "n2", 1)
    assert reaches(namespaces, "n1", "n2", 2)
    namespaces.restore()
    assert reaches(namespaces, "n1", "n2", 1)


def test_fabrics_decide_whether_rails_meet(namespaces):
    for fabric in ("routed", "flat", "rails"):
        namespaces.set_fabric(fabric)
        assert reaches(namespaces, "n1", "n2", 2)
        assert reaches(namespaces, "n1", "n2", 2, source_rail=1) == (fabric != "rails")


def test_slurm_can_run_on_ipv6_only(namespaces):
    namespaces.configure(ipv6=True)
    namespaces.set_firewall("meta nfproto ipv4 drop")
    assert namespaces.run(["srun", "-N2", "true"]).returncode == 0


def test_a_drained_node_fails_the_reset_and_comes_back(namespaces):
    namespaces.run(["scontrol", "update", "NodeName=n3", "State=DRAIN", "Reason=test"], check=True)
    with pytest.raises(AssertionError, match="n3"):
        namespaces.reset()
    assert namespaces.node_states()["n3"] == "idle"


@pytest.mark.usefixtures("namespaces")
def test_a_lab_ends_with_its_owner():
    script = "from lab import Lab; lab = Lab.up('namespaces', 1); print(lab.folder, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        folder = Path(owner.stdout.readline().strip())
        holder = Path("/proc", (folder / "holder").read_text().split()[0])
        owner.send_signal(signal.SIGKILL)
    wait_until(lambda: not folder.exists() and not holder.exists(), 20, lambda: "the lab is still there")


def test_guests_have_a_nic_on_each_numa_node_and_confine_steps(guests):
    script = "cd /sys/class; cat infiniband/rxe?/parent net/rail?/device/../numa_node"
    assert guests.on("n2", script).stdout.split() == ["rail1", "rail2", "0", "1"]
    widen = "taskset -p 3 $$ >/dev/null; nproc"
    assert guests.run(["srun", "-n1", "-c1", "sh", "-c", widen], user=USER, check=True).stdout == "1\n"


def test_one_pair_of_guest_nics_can_be_delayed(guests):
    def round_trip_ms(rail):
        output = guests.on("n1", f"busybox ping -c3 -i0.1 {guests.address('n2', rail)}").stdout
        return float(re.search(r"= ([\d.]+)/", output)[1])

    guests.delay_pair(("n1", 1), ("n2", 1), 200)
    assert round_trip_ms(2) < 200 <= round_trip_ms(1)
