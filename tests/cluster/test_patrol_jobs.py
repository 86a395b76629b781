"""The patrol beside other jobs, under a site's rules, and when it is killed."""

import itertools
import random
import signal
import threading

import pytest

from lab import USER
from patrolling import OURS
from probing import agents_on, eventually

pytest_plugins = ["patrol_fixture"]
SEED = 24


def scanned(site, name="scan.json"):
    return [node["name"] for node in site.report(name)["nodes"]]


def submit(site, *options):
    return site.lab.run(["sbatch", "--parsable", "--output=/dev/null", *options], user=USER, check=True).stdout.strip()


def test_it_passes_a_strict_prolog_and_has_the_gpus_and_the_planned_nodes(site):
    noting = site.lab.scratch / "noting"
    noting.write_text(f'#!/bin/sh\necho "$SLURM_STEP_GPUS $SLURM_CPUS_ON_NODE" >{site.lab.scratch}/$SLURMD_NODENAME\n')
    noting.chmod(0o755)
    site.configure(site.hook_lines() + f"""TaskProlog={noting}
                   SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
                   GresTypes=gpu
                   NodeName=n[1-5] CPUs=4 Gres=gpu:a:1,gpu:b:1""",
                   {"gres.conf": "Name=gpu Type=a File=/dev/full\nName=gpu Type=b File=/dev/zero\n"})
    running = submit(site, "-w", "n1", "--exclusive", "--time=60", "--wrap=sleep 3600")
    submit(site, "-N5", "--exclusive", "--time=60", "--wrap=true")
    eventually(lambda: site.lab.node_states()["n5"] == "planned", "the plan for the waiting job")
    site.patrol("--output=scan.json", status=0)
    assert scanned(site) == ["n2", "n3", "n4", "n5"] and site.drains() == {}
    for node in scanned(site):
        assert (site.lab.scratch / node).read_text() == "0,1 4\n"
        assert [row[0] for row in site.hook_log(node)] == ["prolog_slurmd", "epilog_slurmd"]
    # Now the waiting job is due before a scan could be sure to end.
    site.slurm("scontrol", "update", f"JobId={running}", "TimeLimit=1")
    due = ["env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", "--states=PENDING", "--format=%S"]
    eventually(lambda: int(site.slurm(*due).replace("N/A", "9" * 12)) < int(site.slurm("date", "+%s")) + 100, "a plan")
    assert "a job has it, or soon will" in site.patrol("-w", "n[2-5]", status=3)


def test_a_node_that_a_job_takes_after_the_listing_is_left_out(site):
    environment = site.before("salloc", "salloc --no-shell --quiet --job-name=quick -w n3")
    site.patrol("--output=scan.json", status=0, env=environment)
    assert scanned(site) == ["n1", "n2", "n4", "n5"] and site.jobs() == ["quick"]
    newest = site.slurm("squeue", "--noheader", "--states=all", "--sort=-i", "--format=%j %T %l").splitlines()[0]
    assert newest.startswith("rdma-probe-patrol-") and newest.endswith(" COMPLETED 10:00")


def test_a_job_that_waits_starts_before_the_next_scan(site):
    site.drain("n5")
    # It arrives during the first scan, and needs every node in service.
    environment = site.before("srun", """echo scan >>order; [ -e submitted ] ||
        env -u SLURM_JOB_ID sbatch -N4 --exclusive --output=/dev/null --wrap='echo job >>order' >submitted""")
    site.patrol("--drain", status=0, env=environment)
    assert (site.lab.scratch / "order").read_text().split()[:2] == ["scan", "job"]


@pytest.mark.slow
def test_a_partitions_limits_are_kept_and_every_node_is_scanned(site):
    site.set_partition("MaxNodes=3", "MaxTime=3")
    site.patrol("--output=scan.json", status=0)
    assert set(scanned(site) + scanned(site, "scan-2.json")) == set(site.lab.nodes)


def test_a_scan_gives_way_where_the_partition_forces_sharing(site):
    site.set_partition("OverSubscribe=FORCE:2")
    patrol = site.lab.start(site.command("--drain", "--duration=100s"))
    eventually(lambda: agents_on(site.lab, "n5"), "the agents' start")
    site.lab.run("salloc --no-shell --immediate=10 --job-name=sharer -w n2", user=USER, check=True)
    assert "gave way to job" in patrol.communicate(timeout=60)[0]
    assert (patrol.returncode, site.jobs(), site.drains()) == (3, ["sharer"], {})


def test_where_root_may_run_no_job_it_says_so_and_works_as_a_named_user(site):
    site.set_partition("DisableRootJobs=YES")
    assert "give --user" in site.patrol("--drain", status=2)
    site.drain("n2")
    site.lab.cut("n4", 2)
    # A job that cannot start would keep one of ordinary priority waiting.
    site.lab.run("salloc --no-shell --exclusive --job-name=busy -w n1", user=USER, check=True)
    submit(site, "-N4", "--exclusive", "--job-name=waiting", "--wrap=true")
    said = site.patrol("--drain", "--max-drain=2", f"--user={USER}", status=1)
    assert site.drains() == {"n4": OURS} and "resumed n2" in said


def test_a_second_patrol_is_kept_out_and_a_killed_one_gives_its_nodes_back(site):
    first = site.lab.start(site.command("--drain", "--duration=100s"))
    eventually(lambda: agents_on(site.lab, "n5"), "the agents' start")
    assert "another patrol is at work" in site.patrol("--drain", status=3)
    first.kill()
    first.wait(10)
    assert site.lab.run(["srun", "--immediate=30", "--exclusive", "-N5", "true"], user=USER).returncode == 0
    eventually(lambda: site.lab.run(["pgrep", "-x", "rdma-probe|srun|salloc"]).returncode == 1, "its processes' end")
    assert site.drains() == {}


# The lab has a process table of its own, in which these are the patrol and all that it started.
KILL_ALL = "pkill -KILL -x 'rdma-probe|salloc|srun'"
KILLS = [KILL_ALL, "pkill -KILL -f '^rdma-probe patrol'", "pkill -TERM -f '^rdma-probe patrol'"]
SLURM_COMMANDS = "sinfo squeue scontrol salloc srun"


def assert_no_job_can_have(site, node):
    refused = site.lab.run(["srun", "--immediate=1", "--overcommit", "-w", node, "true"], user=USER)
    state = site.slurm("sinfo", "--noheader", "--nodes", node, "--Format=StateComplete:80")
    assert refused.returncode != 0 and ("drain" in state or site.reservations()), state


@pytest.mark.parametrize("kill, leaves_a_fence", [(KILL_ALL, True), (KILLS[2], False)], ids=["killed", "stopped"])
def test_a_patrol_that_ends_in_a_retest_leaves_the_bad_node_out(site, kill, leaves_a_fence):
    site.drain("n2", "cable")
    site.lab.cut("n2", 2)
    site.patrol("-w", "n2", status=-signal.SIGKILL if leaves_a_fence else 3, env=site.before("srun", kill))
    assert bool(site.reservations()) == leaves_a_fence
    assert_no_job_can_have(site, "n2")
    if leaves_a_fence:
        assert "n2 is drained again" in site.patrol(status=0)
    site.assert_tidy({"n2": "cable"})


@pytest.mark.slow
def test_a_patrol_killed_at_any_moment_leaves_no_bad_node_in_service_and_the_next_cleans_up(site):
    def before_command(number, then):
        (site.lab.scratch / "count").write_text("")
        return site.before(SLURM_COMMANDS, f'echo "$0" >>count; [ "$(wc -l <count)" != {number} ] || {{ {then} }}')

    chance = random.Random(SEED)
    site.drain("n2")
    site.lab.cut("n2", 2)
    site.patrol("--drain", status=0, env=before_command(0, "true;"))
    command_count = len((site.lab.scratch / "count").read_text().splitlines())
    fences_left = 0
    # Before each of Slurm's commands, or up to 0.3 s into it.
    for number, kill in zip(range(1, command_count + 1), itertools.cycle(KILLS)):
        delay_s = chance.choice([0, chance.uniform(0, 0.3)])
        then = f'sh -c "sleep {delay_s}; {kill}; touch done" >/dev/null 2>&1 {"&" if delay_s else ";"}'
        site.lab.run(site.command("--drain"), env=before_command(number, then), timeout_s=240)
        if len((site.lab.scratch / "count").read_text().splitlines()) >= number:
            eventually((site.lab.scratch / "done").exists, "the kill")
            (site.lab.scratch / "done").unlink()
        assert_no_job_can_have(site, "n2")
        fences_left += len(site.reservations())
        site.patrol("-w", "n9", status=2)  # it only cleans up
        eventually(lambda: not site.jobs(), f"the end of its job, after {then} at command {number}")
        site.assert_tidy({"n2": OURS})
    print(f"{command_count} kills, of which {fences_left} left a reservation")
    assert fences_left > 0


@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_patrols_among_jobs_change_no_nodes_state_and_share_no_node(site, count):
    def submit_jobs():
        chance = random.Random(SEED)
        while not finished.wait(chance.uniform(0, 4)):
            submitted.append(submit(site, f"-N{chance.randint(1, 3)}", "--job-name=work", "--time=5",
                                    f"--wrap=srun sleep {chance.uniform(0, 1):.2f}"))

    site.configure(site.hook_lines() + "PrologFlags=Contain\n")
    finished, submitted, statuses = threading.Event(), [], []
    submitter = threading.Thread(target=submit_jobs)
    submitter.start()
    try:
        for _ in range(count):
            done = site.lab.run(site.command("--drain"), timeout_s=240)
            statuses.append(done.returncode)
            assert done.returncode in (0, 3) and site.drains() == {}, done.stdout + done.stderr
    finally:
        finished.set()
        submitter.join()
    eventually(lambda: not site.jobs(), "the end of every job")
    print(f"{statuses.count(0)} of {count} patrols scanned, among {len(submitted)} jobs")
    assert statuses.count(0) >= count // 2 and set(site.lab.node_states().values()) <= {"idle", "planned"}
    ran = set()
    for node in site.lab.nodes:
        present = {}
        for context, job, name in site.hook_log(node):
            if context == "epilog_slurmd":
                present.pop(job, None)
                continue
            present[job] = name
            ran.add(job)
            assert len(present) == 1 or set(present.values()) == {"work"}, f"{node} had {present}"
        assert not present
    assert ran >= set(submitted)
