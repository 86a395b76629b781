"""What `rdma-probe patrol` drains and resumes, on a real Slurm. Over TCP."""

import json
import os
import time

import pytest

from lab import USER
from patrolling import OURS
from probing import eventually

pytest_plugins = ["patrol_fixture"]


def test_a_cut_node_is_drained_kept_out_and_resumed_and_anothers_drain_is_left_alone(site):
    site.drain("n5", "fan")
    site.lab.cut("n2", 2)
    assert "would drain n2: rail2 unreachable" in site.patrol(status=1, user=USER)
    site.assert_tidy({"n5": "fan"})
    site.patrol("--drain", "--output=night-%t.json", status=1)
    site.assert_tidy({"n2": OURS, "n5": "fan"})
    assert json.loads(next(site.lab.scratch.glob("night-2*Z.json")).read_text())["exclude"] == "n2"
    assert "n2 stays drained" in site.patrol("--drain", "--output=night-%t.json", status=0)
    site.assert_tidy({"n2": OURS, "n5": "fan"})
    assert site.metric("node_faulty") == site.metric("node_drained") == {"n1": 0, "n2": 1, "n3": 0, "n4": 0}
    site.lab.mend("n2", 2)
    assert "resumed n2 after 3 clean results" in site.patrol("--drain", "--output=night-%t.json", status=0)
    site.assert_tidy({"n5": "fan"})
    assert site.metric("node_faulty") == site.metric("node_drained") == {"n1": 0, "n2": 0, "n3": 0, "n4": 0}
    [nic] = [nic for nic in json.loads(site.lab.run("rdma-probe history . --json").stdout)["nics"] if nic["failures"]]
    assert (nic["node"], nic["outages"]) == ("n2", 1)
    assert [reading.get("failed", False) for reading in nic["readings"]] == [True, True, False, False, False]
    assert site.lab.run(["srun", "-w", "n2", "true"], user=USER).returncode == 0
    site.lab.end_jobs()
    # Slurm may still show the old reason.
    site.lab.cut("n2", 1)
    assert "drained n2: rail1" in site.patrol("--drain", status=1)


@pytest.mark.slow
def test_a_node_that_is_drained_for_the_third_time_in_a_week_stays_out(site):
    site.state.mkdir()
    days_ago = [int(time.time()) - 86400 * days for days in (9, 8, 6, 1)]
    (site.state / "patrol.json").write_text(json.dumps(
        {"schema": "rdma-probe-patrol/1", "drained_at_s": {"n2": days_ago[2:], "n4": days_ago[:3]}}))
    site.lab.cut("n2", 1)
    site.lab.cut("n4", 2)
    site.patrol("--drain", "--max-drain=40%", "--reason-prefix=$(ib) ", status=1)
    stays_out = "$(ib) rail1 unreachable (rdma-probe patrol: third time in a week, stays out)"
    assert site.drains() == {"n2": stays_out, "n4": "$(ib) " + OURS}
    site.lab.mend("n2", 1)
    assert "n2 stays out until you resume it" in site.patrol("--drain", status=0)
    assert site.drains()["n2"] == stays_out
    assert len(json.loads((site.state / "patrol.json").read_text())["drained_at_s"]["n4"]) == 2


def test_named_nodes_are_retested_and_only_the_patrols_own_drains_are_ended(site):
    anothers, stays_out = '"Ticket" 12: fan | noisy "again"', OURS[:-1] + ": third time in a week, stays out)"
    site.drain("n2", anothers)
    site.lab.cut("n2", 1)
    assert "n2 stays drained" in site.patrol("-w", "n2", "--drain", "--output=retest.json", status=1)
    assert site.report("retest.json")["exclude"] == "n2"
    site.assert_tidy({"n2": anothers})
    site.lab.mend("n2", 1)
    assert "that drain is not the patrol's" in site.patrol("-w", "n2", "--drain", status=0)
    site.assert_tidy({"n2": anothers})
    site.drain("n2", stays_out)
    site.drain("n4")
    assert "resumed n2 after 3 clean results" in site.patrol("-w", "n2", "--drain", status=0)
    site.assert_tidy({"n4": OURS})


@pytest.mark.slow
def test_without_drain_nothing_is_drained_or_resumed(site):
    site.drain("n2")
    site.lab.cut("n4", 1)
    said = site.patrol("--max-drain=2", status=1)
    assert "would drain n4" in said and "would resume n2" in said
    site.assert_tidy({"n2": OURS})
    assert "would resume n2" in site.patrol("-w", "n2", "--dev=rail2", status=0)
    site.assert_tidy({"n2": OURS})


def test_only_named_nodes_are_drained_and_a_busy_one_is_not_called_healthy(site):
    site.lab.cut("n2", 2)
    site.lab.cut("n3", 1)
    assert "no node is drained for this" in site.patrol("-w", "n2", "--drain", "--max-drain=5", status=1)
    assert site.drains() == {"n2": OURS}
    site.lab.run("salloc --no-shell -w n1", user=USER, check=True)
    assert "n1 is not tested: its state is mixed" in site.patrol("-w", "n1", status=3)


def test_nothing_is_drained_past_the_cap_or_for_a_dead_rail(site):
    site.lab.cut("n2", 1)
    site.lab.cut("n4", 2)
    assert "--max-drain allows 1" in site.patrol("--drain", status=1)
    assert site.nodes_with("node_drain_refused") == site.nodes_with("node_faulty") == ["n2", "n4"]
    for node in site.lab.nodes:
        site.lab.cut(node, 2)
    assert "no node is drained for this: rail" in site.patrol("--drain", "--max-drain=5", "--dev=rail1,rail2", status=1)
    assert list(site.drains()) == site.nodes_with("node_drained") == ["n2"]
    assert site.nodes_with("node_affected") == ["n1", "n3", "n4", "n5"]


def test_the_metrics_keep_the_state_of_nodes_that_a_pass_cannot_test(site):
    site.drain("n5")
    site.lab.cut("n2", 1)
    site.patrol("-w", "n[1-4]", status=1)
    tested = site.metric("node_last_tested_timestamp_seconds")
    assert list(tested) == ["n1", "n2", "n3", "n4"] and all(abs(at - time.time()) < 600 for at in tested.values())
    site.lab.run("salloc --no-shell -w n[1-4]", user=USER, check=True)
    site.patrol("--output=copy.prom", status=3)
    assert site.metric("node_last_tested_timestamp_seconds") == tested
    assert (site.nodes_with("node_faulty"), site.nodes_with("node_drained")) == (["n2", "n5"], ["n5"])
    assert (site.lab.scratch / "copy.prom").read_text() == (site.state / "fabric.prom").read_text()


@pytest.mark.slow
def test_nothing_is_drained_for_a_spine_cable(site):
    site.lab.set_leaf_spine(5, 2)
    site.lab.set_uplink(2, 1, loss_percent=100)
    assert "no node is drained for this: path" in site.patrol("--drain", "--dev=rail1", "--max-drain=5", status=1)
    assert site.drains() == {}


def test_a_nic_that_flaps_is_drained(site):
    def received_bytes():
        return int(site.lab.on("n3", "cat /sys/class/net/rail1/statistics/rx_bytes").stdout)

    before = received_bytes()
    patrol = site.lab.start(site.command("--drain", "--duration=1s", "--timeout=2s", "--dev=rail1"))
    eventually(lambda: received_bytes() > before + 1e6, "the scan's traffic")
    site.lab.on("n3", """echo 1 >/proc/sys/net/ipv6/conf/rail1/keep_addr_on_down
                         ip link set rail1 down; sleep 0.3; ip link set rail1 up""")
    said = "".join(patrol.communicate(timeout=120))
    assert site.drains() == {"n3": "rail1 flapping (rdma-probe patrol)"}, said


@pytest.fixture
def two_fabrics(site):
    """n5 is alone on the second, which has subnets of its own."""
    for rail in (1, 2):
        site.lab.on("n5", f"""ip address flush dev rail{rail} scope global
                              ip address add 10.9{rail}.5.1/16 dev rail{rail}
                              ip route add 10.8{rail}.0.0/16 dev rail{rail}""")
        site.lab.cut("n5", rail)
    yield site
    site.lab.set_fabric("flat")


def test_a_lone_node_on_another_fabric_is_not_drained_but_a_dead_one_is(two_fabrics):
    site = two_fabrics
    site.lab.cut("n2", 1)
    site.lab.cut("n2", 2)
    assert "may be on another fabric" in site.patrol("--drain", "--max-drain=5", "--dev=rail1,rail2", status=1)
    assert list(site.drains()) == ["n2"]


def test_a_node_whose_nics_reach_nobody_is_not_resumed_although_that_is_no_finding(two_fabrics):
    two_fabrics.drain("n5")
    assert "isolated" in two_fabrics.patrol("-w", "n5", "--drain", status=3)
    two_fabrics.assert_tidy({"n5": OURS})


@pytest.mark.slow
def test_a_dead_nic_of_a_routed_fabric_is_drained(site):
    site.lab.set_fabric("routed")
    site.lab.cut("n2", 2)
    site.patrol("--drain", status=1)
    assert site.drains() == {"n2": OURS}


def test_a_full_disk_keeps_no_bad_node_in_service_and_undrains_none(site):
    site.state.mkdir()
    site.lab.run(f"mount -t tmpfs -o size=4k,mode=755 full {site.state}; head -c 4096 /dev/zero >{site.state}/other",
                 check=True)
    try:
        site.lab.cut("n2", 2)
        site.lab.cut("n4", 1)
        assert "No space left on device; make room" in site.patrol("--drain", "--max-drain=2", status=2)
        drains = site.drains()
        assert list(drains) == ["n2", "n4"]
        assert "No space left" in site.patrol("-w", "n2", "--drain", status=2)
        site.assert_tidy(drains)
    finally:
        site.lab.run(["umount", site.state], check=True)


def test_only_root_can_stop_or_steer_the_patrol(site):
    site.patrol("-w", "n9", status=2)
    for path in (site.state, *site.state.iterdir()):
        holder = site.lab.start(["flock", path, "sh", "-c", "echo held; exec sleep 600"], user=USER)
        assert holder.stdout.readline() == ("held\n" if path == site.state else "")
    site.patrol("-w", "n[1-3]", status=0)
    site.state.chmod(0o777)
    assert "chmod go-w" in site.patrol(status=2)
    site.state.chmod(0o755)
    site.lab.set_config("[probe]\nmin_gbps = 1000\n")
    os.chown(site.lab.conf / "rdma-probe.toml", 4242, 4242)
    assert "give it to root" in site.patrol("--drain", status=2)


def test_bad_options_are_refused(site):
    for options, complaint in [(["--max-drain=many"], "such as 3 or 5%"), (["-p", "none"], "'none'"),
                               (["-w", "n1,n9"], "no node 'n9'"), (["--user=nobody-here"], "'nobody-here'"),
                               (["--requested", "-w", "n1"], "either it or -w")]:
        assert complaint in site.patrol(*options, status=2)
    assert "--user needs root" in site.patrol("--user=root", status=2, user=USER)
    assert "--spares" not in site.patrol("--help", status=0)
