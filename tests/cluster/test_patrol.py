"""`rdma-probe patrol` on a real Slurm. Over TCP."""

import json
import time

import pytest

from lab import USER
from probing import agents_on, eventually

OPTIONS = ["--dev=^mgmt", "--duration=50ms", "--timeout=300ms", "--state-dir=state"]


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(40)
    yield namespaces
    # A resumed node is not plainly idle until Slurm has next heard from it, which a restart brings about at once.
    if set(namespaces.node_states().values()) != {"idle"}:
        namespaces.configure()


def patrol(lab, *options, status, user="root"):
    done = lab.run(["rdma-probe", "patrol", *OPTIONS, *options], user=user, timeout_s=180)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def drains(lab):
    """As `sinfo -R` shows them."""
    listing = lab.run(["sinfo", "-R", "--noheader", "--Node", "--format=%N|%20E"], check=True).stdout
    return {node: reason.strip() for node, reason in (line.split("|") for line in listing.splitlines())}


def test_a_cut_node_is_drained_kept_out_and_resumed_and_anothers_drain_is_left_alone(lab):
    lab.run(["scontrol", "update", "NodeName=n5", "State=DRAIN", "Reason=fan"], check=True)
    lab.cut("n2", 2)
    for user in ("root", USER):
        assert "would drain n2: rail2 unreachable" in patrol(lab, status=1, user=user)
    assert drains(lab) == {"n5": "fan"}
    patrol(lab, "--drain", "--output=night-%t.json", status=1)
    assert drains(lab) == {"n2": "rail2 unreachable (r", "n5": "fan"}
    assert json.loads(next(lab.scratch.glob("night-2*Z.json")).read_text())["exclude"] == "n2"
    assert "n2 stays drained" in patrol(lab, "--drain", status=0)
    lab.restore()
    lab.shape_all(40)
    assert "resumed n2 after 3 clean results" in patrol(lab, "--drain", status=0)
    assert drains(lab) == {"n5": "fan"}
    assert lab.run(["srun", "-w", "n2", "true"], user=USER).returncode == 0


def test_a_node_that_is_drained_for_the_third_time_in_a_week_stays_out(lab):
    (lab.scratch / "state").mkdir()
    days_ago = [int(time.time()) - 86400 * days for days in (9, 8, 6, 1)]
    (lab.scratch / "state/patrol.json").write_text(json.dumps(
        {"schema": "rdma-probe-patrol/1", "drained_at_s": {"n2": days_ago[2:], "n4": days_ago[:3]}}))
    lab.cut("n2", 1)
    lab.cut("n4", 2)
    patrol(lab, "--drain", "--max-drain=40%", "--reason-prefix=$(ib) ", status=1)
    assert drains(lab) == {"n2": "$(ib) rail1 unreacha", "n4": "$(ib) rail2 unreacha"}
    lab.restore()
    lab.shape_all(40)
    assert "n2 stays out until you resume it" in patrol(lab, "--drain", status=0)
    assert list(drains(lab)) == ["n2"]
    assert len(json.loads((lab.scratch / "state/patrol.json").read_text())["drained_at_s"]["n4"]) == 2


def test_nothing_is_drained_past_the_cap_or_for_a_dead_rail(lab):
    lab.cut("n2", 1)
    lab.cut("n4", 2)
    assert "--max-drain allows 1" in patrol(lab, "--drain", status=1)
    for node in lab.nodes:
        lab.cut(node, 2)
    assert "no node is drained for this: rail" in patrol(lab, "--drain", "--max-drain=5", "--dev=rail1,rail2", status=1)
    assert list(drains(lab)) == ["n2"]


def test_nothing_is_drained_for_a_spine_cable(lab):
    lab.set_leaf_spine(5, 2)
    lab.set_uplink(2, 1, loss_percent=100)
    assert "no node is drained for this: path" in patrol(lab, "--drain", "--dev=rail1", "--max-drain=5", status=1)
    assert drains(lab) == {}


def test_a_patrol_holds_up_no_job_keeps_a_second_out_and_leaves_nothing_when_killed(lab):
    first = lab.start(["rdma-probe", "patrol", *OPTIONS, "--drain", "--duration=100s"])
    eventually(lambda: agents_on(lab, "n5"), "the agents' start")
    assert "another patrol is at work" in patrol(lab, "--drain", status=3)
    assert lab.run(["srun", "--immediate=10", "--exclusive", "-N5", "true"], user=USER).returncode == 0
    first.kill()
    first.wait(10)
    eventually(lambda: lab.run(["pgrep", "-x", "rdma-probe|srun"]).returncode == 1, "the end of its processes")
    assert list((lab.scratch / "state").iterdir()) == [] and drains(lab) == {}
    patrol(lab, "--drain", status=0)


@pytest.mark.parametrize("options, complaint", [(["--max-drain=many"], "such as 3 or 5%"), (["-p", "none"], "'none'")])
def test_bad_options_are_refused(lab, options, complaint):
    assert complaint in patrol(lab, *options, status=2)


@pytest.mark.slow
def test_50_healthy_passes_drain_nothing(lab):
    for _ in range(50):
        done = lab.run(["rdma-probe", "patrol", "--drain", "--dev=^mgmt", "--state-dir=state"])
        assert (done.returncode, drains(lab)) == (0, {}), done.stdout + done.stderr
