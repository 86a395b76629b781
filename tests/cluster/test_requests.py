"""A job's finding reaches the site: the system log, and the patrol, which believes only its own scan. Over TCP."""

import json
import re
import socket
import time

import pytest

from batching import CHECK, submit
from lab import USER
from lab.build import CHECKOUT
from lab.errors import wait_until
from lab.systemd import JOURNAL, systemd_with
from patrolling import OURS
from probing import eventually

pytest_plugins = ["patrol_fixture"]
FOLDER = "/var/spool/rdma-probe"
DEAD = OURS.replace("rail2", "rail1")


@pytest.fixture
def listening(site):
    """The folder is on a file system that only the lab has."""
    epilog = site.lab.prefix / "sbin/rdma-probe-epilog"
    site.lab.run(f"mount -t tmpfs -o mode=755 spool /var/spool && mkdir -m 755 {FOLDER}", check=True)
    site.configure(f"EpilogSlurmctld={epilog}\nEpilog={epilog}\n")
    yield site
    site.lab.end_jobs()
    site.lab.run("umount --lazy /var/spool", check=True)


def spool(site):
    return site.slurm("ls", FOLDER).split()


def forge(site, names, user=USER):
    site.lab.run(["salloc", "--quiet", "-w", "n5", f"--comment=[rdma-probe suspects={names}]", "true"], user=user,
                 check=True)
    eventually(lambda: "wake" in spool(site), "the request")
    site.slurm("rm", f"{FOLDER}/wake")


def await_drain(site):
    wait_until(lambda: bool(site.drains()), 180, (site.lab.scratch / "log").read_text)


def test_a_jobs_finding_is_logged_once_and_the_patrol_drains_the_node(listening):
    site, lab = listening, listening.lab
    lab.cut("n2", 1)
    with (systemd_with(lab, site.shipped_units("--drain")) as systemd,
          socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog):
        assert systemd.run("systemctl", "start", "rdma-probe-requests.path").returncode == 0
        syslog.bind(str(lab.scratch / "syslog"))
        (lab.scratch / "syslog").chmod(0o666)
        own_dev = f"""mkdir dev; mount -t tmpfs dev dev; cp -a /dev/null /dev/urandom dev; ln -s $PWD/syslog dev/log
                      mount --move dev /dev; exec setpriv --reuid={USER} --regid={USER} --init-groups "$@" """
        done = lab.run(["unshare", "--mount", "sh", "-ec", own_dev, "sh", "srun", "-w", "n1,n2", *CHECK])
        assert done.returncode == 1, done.stdout + done.stderr
        # Of two nodes, the job cannot tell which is bad.
        line = syslog.recv(4096, socket.MSG_DONTWAIT).decode()
        assert line.startswith("<28>rdma-probe[") and "of user 4242: faulty" in line and "n2" in line
        pytest.raises(BlockingIOError, syslog.recv, 4096, socket.MSG_DONTWAIT)
        await_drain(site)
        eventually(lambda: systemd.show("rdma-probe-requests", "ActiveState") == "inactive", "the patrol's end")
        assert 'node_drained{node="n2"} 1' in systemd.run("cat", "/var/lib/rdma-probe/fabric.prom").stdout
    site.assert_tidy({"n2": DEAD})
    assert spool(site) == []


@pytest.mark.slow
def test_the_manuals_commands_set_up_the_services(listening):
    site, lab = listening, listening.lab
    page = (CHECKOUT / "docs/check-every-job.md").read_text()
    typed = re.findall(r"(?m)^    (echo .*|sudo (?:cp|systemctl|install|scontrol|ln) .*)", page)
    units = site.shipped_units()
    (lab.scratch / "share").mkdir()
    for name in [name for name in units if "/" not in name]:
        (lab.scratch / "share" / name).write_text(units.pop(name))
    script = "\n".join([f"rmdir {FOLDER}; mkdir -p /var/lib/prometheus/node-exporter", *typed])
    script = script.replace("sudo ", "").replace("-o slurm", "-o root")
    script = script.replace("/usr/local/share/rdma-probe", f"{lab.scratch}/share")
    with systemd_with(lab, units) as systemd:
        done = systemd.run("bash", "-ec", script)
        assert done.returncode == 0, done.stderr
        assert systemd.show("rdma-probe-patrol.timer", "ActiveState") == "active"
        lab.cut("n2", 1)
        assert lab.run(["srun", "-w", "n1,n2", *CHECK], USER).returncode == 1
        await_drain(site)
        eventually(lambda: 'node_drained{node="n2"} 1' in
                   systemd.run("cat", "/var/lib/prometheus/node-exporter/fabric.prom").stdout, "the metric")
    assert site.drains() == {"n2": DEAD}


@pytest.mark.slow
def test_the_manuals_commands_find_our_lines_in_a_real_journal(listening):
    site, lab = listening, listening.lab
    pages = "".join(page.read_text() for page in sorted(CHECKOUT.glob("docs/*.md")))
    of_the_requests, of_the_hooks = re.findall(r"journalctl -[^`\n]*", pages)
    units = site.shipped_units("--drain") | JOURNAL
    units["rdma-probe-requests.service.d/lab.conf"] += "StandardOutput=journal\n"
    lab.cut("n2", 1)
    with systemd_with(lab, units) as systemd:
        assert systemd.run("systemctl", "start", "systemd-journald", "rdma-probe-requests.path").returncode == 0
        assert lab.run(["srun", "-w", "n1,n2", *CHECK], USER).returncode == 1
        wait_until(lambda: bool(site.drains()), 180, lambda: systemd.run("journalctl").stdout)
        eventually(lambda: re.search(r"(?s)job \d+.*drain", systemd.run("sh", "-c", of_the_requests).stdout),
                   "the request and the drain")
        for hook in ("prolog", "epilog"):
            systemd.run(f"{lab.prefix}/sbin/rdma-probe-{hook}")
            eventually(lambda: re.search(rf"rdma-probe-{hook}\[\d+\]: .*SLURM_JOB_ID",
                                         systemd.run("sh", "-c", of_the_hooks).stdout), f"the {hook}'s complaint")


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--rdma-on-fail=requeue"], ["--rdma-on-fail=warn"], []])
def test_in_a_full_cluster_the_node_is_drained_within_a_minute_and_before_the_next_job(listening, options):
    site, lab = listening, listening.lab
    lab.cut("n2", 1)
    with systemd_with(lab, site.shipped_units("--drain")) as systemd:
        systemd.run("systemctl", "start", "rdma-probe-requests.path")
        lab.run("salloc --no-shell --exclusive -w n5", user=USER, check=True)
        start = time.monotonic()
        submit(lab, "-N3-4", "--exclusive", *CHECK, *options, script="true")
        for _ in range(4):
            submit(lab, "--exclusive", script="touch ran-on-$SLURMD_NODENAME; sleep 600")
        await_drain(site)
        print(f"drained {time.monotonic() - start:.1f} s after the submission")
        assert time.monotonic() - start < 60
        eventually(lambda: len(list(lab.scratch.glob("ran-on-*"))) == 3, "the other jobs' start")
    assert site.drains() == {"n2": DEAD} and not (lab.scratch / "ran-on-n2").exists()


@pytest.mark.slow
def test_a_bad_spare_is_drained_while_its_job_goes_on(listening):
    site, lab = listening, listening.lab
    if "stepmgr" in (lab.conf / "slurm.conf").read_text():
        pytest.skip("such a job cannot give nodes back")
    lab.cut("n2", 1)
    with systemd_with(lab, site.shipped_units("--drain")) as systemd:
        systemd.run("systemctl", "start", "rdma-probe-requests.path")
        submit(lab, "-N3", "--job-name=train", *CHECK, "--rdma-spares=1", script="sleep 600")
        await_drain(site)
    assert site.drains() == {"n2": DEAD} and "train" in site.jobs()


def test_forged_findings_drain_nothing_and_a_user_gets_only_a_few_scans(listening):
    site = listening
    site.state.mkdir()
    hour_ago = int(time.time()) - 3600
    (site.state / "patrol.json").write_text(json.dumps(
        {"schema": "rdma-probe-patrol/1", "requested_at_s": {"4242": [hour_ago - 9] * 9 + [hour_ago + 3000] * 4}}))
    forge(site, "n1,../../escaped,$(id),n3,n1," + ",".join(f"none{number}" for number in range(30)))
    assert len(spool(site)) == 16 and site.slurm("ls", "/var/spool").split() == ["rdma-probe"]
    said = site.patrol("--requested", "--drain", "--max-drain=5", status=0)
    assert "of user 4242 asks for a test of n3\n" in said and "none0, but the patrol has no such node" in said
    forge(site, "n2")
    assert "have had this hour's scans" in site.patrol("--requested", "--drain", status=3)
    assert spool(site) == [] and site.drains() == {}
    site.slurm("chmod", "777", FOLDER)
    assert "only SlurmUser can change" in site.patrol("--requested", status=2)


@pytest.mark.slow
def test_a_request_for_a_busy_node_waits_for_the_end_of_the_job_there(listening):
    site = listening
    job = submit(site.lab, "-w", "n2", script="sleep 600")
    site.lab.cut("n2", 1)
    forge(site, "n2")
    assert "a request waits" in site.patrol("--requested", "--drain", status=3)
    site.lab.run("srun -w n1 true", user=USER, check=True)
    eventually(lambda: len(site.jobs()) == 1, "the end of the other job")
    assert spool(site) == ["n2@4242"]
    site.slurm("scancel", job)
    eventually(lambda: "wake" in spool(site), "the call for the patrol")
    site.patrol("--requested", "--drain", status=1)
    assert site.drains() == {"n2": DEAD}
    assert json.loads((site.state / "patrol.json").read_text())["requested_at_s"] == {"4242": []}


@pytest.mark.slow
def test_a_user_who_also_floods_the_healthy_node_gets_no_drain(listening):
    site = listening
    forge(site, "n2")
    flood = f"""import socket
out = socket.socket(type=socket.SOCK_DGRAM)
while True: out.sendto(bytes(1400), ("{site.lab.address("n2", 1)}", 9))"""
    submit(site.lab, "-w", "n5", "--exclusive", script=f"/usr/bin/python3 -c '{flood}'")
    eventually(lambda: site.lab.node_states()["n5"] == "allocated", "the start of the traffic")
    done = site.lab.run(site.command("--requested", "--drain"), timeout_s=240)
    print(done.stdout)
    assert "asks for a test of n2" in done.stdout and site.drains() == {} and site.nodes_with("node_faulty") == []
