"""`srun --rdma-probe` as a Slurm step: the ways to call it, and what the user's command sees. Over TCP."""

import json
import os
import pty
import re

import pytest

from batching import give_gpus
from lab import USER
from probing import (BRIEF, agent_variables, agents_on, eventually, probe, report_path, run_without_plugin, stand_in,
                     with_report)
from standins import ANY_SPEED

RAIL = ["--rdma-dev=rail1", *BRIEF]


@pytest.fixture(autouse=True)
def _shaped(namespaces):
    namespaces.shape_all(200)
    namespaces.set_config(ANY_SPEED.read_text())


def test_the_first_node_named_serves(namespaces):
    run = probe(namespaces, "-w", "n3,n1", *BRIEF).expect(0)
    assert run.report["mode"] == "pair" and run.report["verdict"] == "healthy"
    assert {(f"n3/{rail}", f"n1/{rail}") for rail in ("rail1", "rail2")} <= run.links("send_bw")
    assert {result["transport"] for result in run.results()} == {"tcp"}
    assert "TCP" in run.process.stdout and "healthy" in run.process.stdout.lower()
    assert run.process.stderr == ""


def test_an_odd_last_node_gets_a_second_round(namespaces):
    run = probe(namespaces, "-w", "n[1-3]", *RAIL, mode="pair").expect(0)
    assert {end.split("/")[0] for link in run.links() for end in link} == {"n1", "n2", "n3"}


def test_a_single_node_tests_itself(namespaces):
    run = probe(namespaces, "-w", "n2", *RAIL).expect(0)
    assert run.links() == {("n2/rail1", "n2/rail1")}
    assert "no cable" in run.text.lower()


def test_the_command_runs_untouched(namespaces):
    script = "cat; grep -E 'Sig(Blk|Ign)|Cpus_allowed:' /proc/self/status; ulimit -Sl; ulimit -Sn; ls /proc/self/fd; " \
             "env | cut -d= -f1 | sort; echo $MINE; exit 7"
    step = ["-w", "n1,n2", "--label", "sh", "-c", script]
    plain = namespaces.run(["srun", *step], user=USER, env={"MINE": "a b"}, input="fed\n")
    run = probe(namespaces, *RAIL, *step, env={"MINE": "a b"}, input="fed\n").expect(7)
    assert sorted(run.process.stdout.splitlines()) == sorted(plain.stdout.splitlines())
    assert "healthy" in run.process.stderr.lower()


def test_several_tasks_per_node_with_no_environment(namespaces):
    run = probe(namespaces, "-N2", "--ntasks-per-node=3", "--export=NONE", *RAIL, "/bin/hostname").expect(0)
    assert sorted(run.process.stdout.split()) == ["n1"] * 3 + ["n2"] * 3
    assert len(run.results()) == 2


def test_a_step_inside_salloc_uses_only_the_nodes_named(namespaces):
    path = report_path(namespaces)
    done = namespaces.run(["salloc", "-N4", "-n8", "srun", "--rdma-probe", "-w", "n4,n2", *RAIL,
                           f"--rdma-output={path}"], user=USER)
    assert with_report(done, path).expect(0).links() == {("n4/rail1", "n2/rail1")}


def test_a_step_inside_sbatch_and_a_nested_srun_that_does_not_probe(namespaces):
    script = f"srun --rdma-probe {' '.join(RAIL)} sh -c 'srun --overlap -N1 -n1 echo nested'"
    namespaces.run(["sbatch", "--wait", "-N2", "-o", "out", "--wrap", script], user=USER, check=True)
    output = (namespaces.scratch / "out").read_text()
    assert output.count("nested") == 2 and output.count("TCP send_lat") == 1


def test_salloc_has_no_such_option(namespaces):
    assert "unrecognized option" in namespaces.run(["salloc", "--rdma-probe", "true"]).stderr


def test_the_commands_own_arguments_are_not_ours(namespaces):
    done = namespaces.run(["srun", "-N1", "echo", "--rdma-probe", "--rdma-nonsense"], check=True)
    assert (done.stdout, done.stderr) == ("--rdma-probe --rdma-nonsense\n", "")


def test_multi_prog(namespaces):
    (namespaces.scratch / "programs").write_text("0 /bin/echo first\n1 /bin/echo second\n")
    run = probe(namespaces, "-N2", *RAIL, "--multi-prog", "programs").expect(0)
    assert sorted(run.process.stdout.split()) == ["first", "second"]


def test_pmi2_still_answers(namespaces):
    talk = "echo 'cmd=init pmi_version=1 pmi_subversion=1' >&$PMI_FD; read -r a <&$PMI_FD; echo $a; " \
           "echo cmd=barrier_in >&$PMI_FD; read -r a <&$PMI_FD; echo $a; echo cmd=finalize >&$PMI_FD; read a <&$PMI_FD"
    run = probe(namespaces, "-N2", "--mpi=pmi2", *RAIL, "bash", "-c", talk).expect(0)
    assert run.process.stdout.count("response_to_init rc=0") == 2 and run.process.stdout.count("barrier_out") == 2


@pytest.mark.parametrize("options, complaint", [
    (["--rdma-probe", "-w", "n1,n2", "--rdma-tset=x"], "'--rdma-tset=x'.*--rdma-test"),
    (["--rdma-probe", "--rdma-test=wirte_bw"], "'wirte_bw'.*write_bw, write_lat"),
    (["--rdma-probe", "--rdma-size", "4Q", "hostname"], "'4Q'.*64K"),
    (["--rdma-probe=all"], "'all'.*pair, matrix, scan, full"),
    (["--rdma-probe", "--rdma-args=--run_infinitely"], "'--run_infinitely'.*--duration"),
    (["--rdma-probe", "--rdma-args=--nonsense"], "'--nonsense'.*--tx-depth"),
    (["--rdma-probe", "--rdma-args=--run_for_ever"], "'--run_for_ever'.*--tx-depth"),
    (["--rdma-probe", "--rdma-output=/nowhere/r.json"], "/nowhere"),
    (["--rdma-probe", "--rdma-size"], "'--rdma-size' is unknown or lacks its value"),
    (["--rdma-probe", "--pty"], "--pty needs a command"),
    (["--rdma-probe", "--rdma-fault-status=256", "hostname"], "--rdma-fault-status: '256'.*1 to 255"),
    (["--rdma-qps=2", "hostname"], "--rdma-qps needs --rdma-probe"),
    (["--rdma-probe", "-N1", "hostname", ":", "-N1", "hostname"], "heterogeneous"),
])
def test_bad_usage_is_one_line_before_any_allocation(namespaces, options, complaint):
    def next_job() -> int:
        return int(namespaces.run(["srun", "printenv", "SLURM_JOB_ID"], check=True).stdout)

    before = next_job()
    done = namespaces.run(["srun", *options], user=USER)
    assert done.returncode == 2 and done.stdout == ""
    assert len(done.stderr.splitlines()) == 1 and re.search(complaint, done.stderr), done.stderr
    assert next_job() == before + 1


def test_the_command_line_beats_the_environment_which_beats_the_file(namespaces):
    namespaces.set_config("\ufeff[Probe]\r\ntest = 'send_bw'\r\nSize = '8K'\r\nqps = 2\r\ndev = ['rail2']\r\n")
    env = {"RDMA_PROBE_SIZE": "16K", "RDMA_PROBE_QPS": "3"}
    [result] = probe(namespaces, "-N2", "--rdma-qps=5", *BRIEF, env=env).expect(0).results()
    assert (result["client"]["device"], result["size_bytes"], result["qps"]) == ("rail2", 16384, 5)
    namespaces.set_config("[probe]\nqps = 'many'\n")
    done = namespaces.run(["srun", "--rdma-probe"])
    assert done.returncode == 2 and "rdma-probe.toml:2" in done.stderr
    assert namespaces.run(["srun", "true"]).returncode == 0


def test_over_ipv6_only(namespaces):
    namespaces.configure(ipv6=True)
    run = probe(namespaces, "-N2", *RAIL, "printenv", "SLURM_SRUN_COMM_HOST").expect(0)
    assert ":" in run.process.stdout and len(run.results()) == 2


def test_beside_a_container_plugin(namespaces, build_dir):
    container = f"required {stand_in(namespaces, build_dir, 'container_plugin')} {namespaces.prefix}/bin\n"
    namespaces.set_plugstack(namespaces.default_plugstack + container)
    run = probe(namespaces, "-N2", *RAIL, "printenv", "IN_CONTAINER", user="root").expect(0)
    assert run.report["verdict"] == "healthy" and run.process.stdout == "1\n1\n"

    namespaces.set_plugstack(container + namespaces.default_plugstack)
    run = probe(namespaces, "-N2", *RAIL, user="root").expect(3)
    assert run.text.count("before pyxis") == 1 and run.process.stderr == ""


def test_after_a_plugin_that_only_unshares_mounts_and_has_an_option_like_ours(namespaces, build_dir):
    other = f"required {stand_in(namespaces, build_dir, 'container_plugin')}\n"
    namespaces.set_plugstack(other + namespaces.default_plugstack)
    assert probe(namespaces, "--rdma-shared=a", "-N2", *RAIL, user="root").expect(0).results()
    namespaces.set_plugstack(namespaces.default_plugstack + other)
    assert namespaces.run(["srun", "--rdma-shared=a", "echo", "ran"]).stdout == "ran\n"
    assert "No command given" in namespaces.run(["srun", "--rdma-shared=a"]).stderr
    misspelt = namespaces.run(["srun", "--rdma-probe", "--rdma-tset=x"])
    assert misspelt.returncode == 2 and "--rdma-test" in misspelt.stderr


@pytest.mark.parametrize("options", ["-lN2 -w n3,n1", "-lQw n3,n1", "-K1 -lwn3,n1", "-J -w --nodel n3,n1"])
def test_short_options_may_be_bundled(namespaces, options):
    assert probe(namespaces, *options.split(), *RAIL).expect(0).links() == {("n3/rail1", "n1/rail1")}


def agent_environment(lab, *argv):
    """Of the first agent on n1."""
    process = lab.start(argv, user=USER)
    variables = agent_variables(lab, "n1")
    lab.end_jobs()
    process.communicate(timeout=60)
    return variables


@pytest.mark.parametrize("command", [
    "srun --rdma-probe -w n1,n2 --exclusive --rdma-duration=100s",
    "salloc -w n1,n2 --exclusive srun --rdma-probe -w n1,n2 --exclusive --rdma-duration=100s",
    "rdma-probe run -w n1,n2 --launcher-args=--exclusive -D 100",
])
def test_exclusive_gives_the_agent_every_core(namespaces, command):
    assert agent_environment(namespaces, *command.split())["SLURM_CPUS_ON_NODE"] == "4"


def test_the_agent_sees_the_gpus_of_the_whole_step(namespaces):
    give_gpus(namespaces)
    step = ["-w", "n1", "-n2", "--gpus-per-task=1", "--rdma-dev=rail1"]
    variable = "CUDA_VISIBLE_DEVICES"
    assert sorted(probe(namespaces, *step, *BRIEF, "printenv", variable).expect(0).process.stdout.split()) == ["0", "1"]
    environment = agent_environment(namespaces, "srun", "--rdma-probe", *step, "--rdma-duration=100s")
    assert (environment[variable], environment["SLURM_GPUS_ON_NODE"]) == ("0,1", "2")


def test_concurrent_probes_on_the_same_nodes_do_not_mix(namespaces):
    paths = [report_path(namespaces) for _ in range(3)]
    started = [namespaces.start(["srun", "--rdma-probe", "-w", "n1,n2", f"--rdma-size={size}K", "--rdma-test=send_bw",
                                 *RAIL, "--rdma-args=--verify", f"--rdma-output={path}"], user=USER)
               for size, path in enumerate(paths, start=1)]
    for size, (process, path) in enumerate(zip(started, paths), start=1):
        process.communicate(timeout=60)
        report = json.loads(path.read_text())
        # Each is the others' foreign traffic.
        busy = any(warning["code"] == "busy" for warning in report["warnings"])
        assert process.returncode in ((0, 3) if busy else (0,)), report["findings"]
        assert {result["size_bytes"] for result in report["results"]} == {size * 1024}


def test_progress_shows_on_a_terminal_only(namespaces):
    options = ["srun", "--rdma-probe", "-N2", "--rdma-dev=rail1", "--rdma-test=send_bw", "--rdma-duration=2s"]
    ours, theirs = pty.openpty()
    namespaces.start(options, stderr=theirs).communicate(timeout=60)
    os.close(theirs)
    assert b"measurements: 0 of 1" in os.read(ours, 65536)
    os.close(ours)
    assert namespaces.run(options, check=True).stderr == ""


@pytest.mark.parametrize("launcher, nodes", [("srun", ["n3", "n1"]), ("ssh", ["n3", "n1"]), ("local", ["login"])])
def test_launchers_need_no_plugin(namespaces, launcher, nodes):
    namespaces.set_plugstack("")
    where = [] if launcher == "local" else ["-w", "n3:22,n1" if launcher == "ssh" else "n3,n1"]
    run = run_without_plugin(namespaces, "matrix", "--launcher", launcher, *where, "-D", "30ms").expect(0)
    assert [node["name"] for node in run.report["nodes"]] == nodes
    assert run.results("send_bw") and {result["server"]["node"] for result in run.results()} == {nodes[0]}


def test_launcher_arguments_reach_srun_beside_the_plugin(namespaces):
    run = run_without_plugin(namespaces, "--launcher-args=-N3 -x n1", "-d", "rail1", "-D", "30ms").expect(0)
    assert run.report["mode"] == "scan" and [node["name"] for node in run.report["nodes"]] == ["n2", "n3", "n4"]


def test_ssh_names_a_host_that_refuses_and_keeps_names_as_text(namespaces):
    run = run_without_plugin(namespaces, "pair", "--launcher=ssh", "-w", "n1,n2,n3:23,$(touch${IFS}made)",
                             "-d", "rail1", "-D", "30ms").expect(3)
    assert run.links() == {("n1/rail1", "n2/rail1")} and "n3" in run.warned("no-agent")
    assert "Connection refused" in run.text and not (namespaces.scratch / "made").exists()


def test_ssh_is_retried_and_sudo_is_asked_for(namespaces):
    wrapper = namespaces.scratch / "ssh"
    wrapper.write_text('#!/bin/bash\necho "$*" >>calls\n[ "$(wc -l <calls)" -gt 2 ] || exit 255\n'
                       'exec /usr/bin/ssh "${@/#sudo -n /}"\n')
    wrapper.chmod(0o755)
    namespaces.run("PATH=$PWD:$PATH rdma-probe run --launcher ssh --sudo --launcher-args '-o Compression=no' -w n1 "
                   "-d rail1 -D 30ms", user=USER, check=True)
    calls = (namespaces.scratch / "calls").read_text().splitlines()
    assert len(calls) == 3 and "Compression=no" in calls[-1] and "n1 sudo -n /" in calls[-1]


@pytest.mark.parametrize("launcher", ["srun", "ssh"])
def test_agents_end_with_their_coordinator(namespaces, launcher):
    coordinator = namespaces.start(["rdma-probe", "run", "-w", "n1,n2", "--launcher", launcher, "-D", "100"], user=USER)
    eventually(lambda: agents_on(namespaces, "n1") and agents_on(namespaces, "n2"), "the agents starting")
    coordinator.kill()
    eventually(lambda: not agents_on(namespaces, "n1") and not agents_on(namespaces, "n2"), "the agents ending")
