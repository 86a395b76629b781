"""The mode nccl on real Slurm, with a stand-in library that moves its data over the lab's links."""

import csv
import signal
import sys

import pytest

from batching import give_gpus, run_job
from lab import USER
from patrolling import Site
from probing import agents_on, eventually, probe, report_path, stand_in
from standins.nccl.cluster import RAIL_MBIT, job_environment, library_folder, slow_infiniband
from standins.verbs.cluster import ModelCluster

pytestmark = pytest.mark.verdicts
slow = pytest.mark.slow
# A hang is given up after 30 times this.
SHORT_PATIENCE = "--rdma-args=--timeout=200ms"


def ranks(lab):
    return lab.run(["pgrep", "-x", "rdma-probe-rank"]).stdout.split()


@pytest.fixture
def lab(namespaces):
    namespaces.shape_all(RAIL_MBIT)
    yield namespaces
    eventually(lambda: not ranks(namespaces), "the end of every rank")


@pytest.fixture
def env(lab, build_dir):
    return job_environment(lab, build_dir)


@pytest.fixture
def nccl(lab, env):
    def run(*options, traits="", nodes="n[1-4]", user=USER, gpus=2, **variables):
        own = {"STANDIN_NCCL": traits, "CUDA_STANDIN_GPUS": ",".join(env["CUDA_STANDIN_GPUS"].split(",")[:gpus])}
        return probe(lab, "-w", nodes, *options, mode="nccl", user=user, env=env | own | variables)
    return run


@pytest.fixture
def over_rdma(lab, build_dir, nccl):
    with ModelCluster(build_dir, slow_infiniband, 3).give_gpus().on_lab(lab, cores=2) as model:
        yield lambda *options, **more: nccl(*options, nodes="n[1-3]", **model, **more)


def named(findings):
    return [(each["code"], each.get("node") or each.get("nodes"), *([each["device"]] if "device" in each else []))
            for each in findings]


def standings(run):
    return " ".join(node["standing"] for node in run.report["nodes"])


def libraries(run):
    return {(node["nccl"]["library"], node["nccl"]["version"]) for node in run.report["nodes"]}


def test_a_healthy_job_has_true_figures_in_every_format_and_its_command_starts_untouched(lab, env, nccl):
    show = ["sh", "-c", "env | grep -i 'nccl\\|rdma_probe' | sort; ls /proc/$$/fd; pgrep -P $$ -c; "
            "exec grep ^Sig[BI] /proc/self/status"]
    usual = lab.run(["srun", "-w", "n[1-4]", "-n8", *show], user=USER, env=env | {"STANDIN_NCCL": ""})
    run = nccl("-n8", *show).expect(0)
    assert sorted(run.process.stdout.splitlines()) == sorted(usual.stdout.splitlines())
    assert (run.report["verdict"], run.report["warnings"]) == ("healthy", []), run.text
    assert libraries(run) == {(f"{env['LD_LIBRARY_PATH']}/libnccl.so.2", "2.28.9")}
    collectives = run.report["collectives"]
    assert [(each["round"], each["scope"], each["operation"], each["ranks"]) for each in collectives] == [
        *[(0, "node", "all-reduce", 2)] * 4, *[(1, "rail", "all-reduce", 4)] * 2,
        (2, "job", "all-reduce", 8), (2, "job", "all-to-all", 8)]
    # A ring's bus bandwidth is the rate of its slowest link. Inside a node the stand-in sleeps, and a busy host wakes
    # it late.
    for each in collectives[:-1]:
        true_mbit, least = (200, 0.3) if each["scope"] == "node" else (lab.goodput_mbit(RAIL_MBIT, "tcp"), 0.7)
        assert least * true_mbit < each["bus_gbytes_per_s"] * 8000 < 1.1 * true_mbit, each

    [saved] = lab.scratch.glob("*.json")
    lab.run(["rdma-probe", "report", saved, "--output=r.csv,r.html,r.prom"], check=True)
    rows = [row for row in csv.DictReader((lab.scratch / "r.csv").open()) if row["transport"] == "nccl"]
    assert [float(row["bandwidth_gbps"]) / 8 for row in rows] == pytest.approx(
        [each["bus_gbytes_per_s"] for each in collectives], rel=1e-3)
    assert 'operation="all-reduce",scope="rail",gpu="1"} ' in (lab.scratch / "r.prom").read_text()
    for text in (run.text, (lab.scratch / "r.html").read_text()):
        assert "rail of GPU 1" in text and "2.28.9" in text


def test_rccl_on_one_node(lab, build_dir):
    run = probe(lab, "-w", "n1", mode="nccl", env=job_environment(lab, build_dir, amd=True)).expect(0)
    assert libraries(run) == {(f"{lab.scratch}/lib/librccl.so.1", "2.22.3")}
    assert [each["operation"] for each in run.report["collectives"]] == ["all-reduce", "all-to-all"]


@pytest.mark.parametrize("traits, code, scope", [
    pytest.param("n2/*/nvlink-mbit=40", "slow-collective", "node", marks=slow),
    pytest.param("n2/1/net-mbit=20", "slow-collective", "rail", marks=slow),
    pytest.param("n2/*/net-mbit=20", "slow-collective", "rail", marks=slow),
    pytest.param("n2/*/job-mbit=20", "slow-collective", "job", marks=slow),
    pytest.param("n2/1/wrong-sum", "corrupt", "node", marks=slow),
    ("n2/0/wrong-sum=across", "corrupt", "rail"),
    pytest.param("n2/1/wrong-exchange", "corrupt", "job", marks=slow),
    pytest.param("n2/*/hang-init=across", "broken", "rail", marks=slow)])
def test_a_bad_node_is_named_and_the_others_are_proved(nccl, traits, code, scope):
    run = nccl(SHORT_PATIENCE, "echo", "ran", traits=traits).expect(1)
    assert (named(run.report["findings"]), run.process.stdout) == ([(code, "n2")], ""), run.text
    assert run.report["collectives"][run.report["findings"][0]["collective"]]["scope"] == scope
    assert (run.report["exclude"], standings(run)) == ("n2", "good bad good good")


@slow
@pytest.mark.parametrize("traits, kind", [("*/1/net-mbit=50", "rail"), ("*/*/net-mbit=20", "fabric")])
def test_a_rail_that_lags_its_peer_and_a_job_that_lags_the_scan(nccl, traits, kind):
    run = nccl(traits=traits).expect(1)
    assert [(each["kind"], each["code"]) for each in run.report["findings"]] == [(kind, "slow-collective")], run.text
    assert "exclude" not in run.report and ("scanned NICs" in run.text) == (kind == "fabric")


@slow
def test_a_bad_nic_is_named_by_the_scan_and_not_again(lab, nccl):
    lab.shape("n2", 2, 20)
    run = nccl().expect(1)
    assert (named(run.report["findings"]), standings(run)) == ([("slow", "n2", "rail2")], "good bad good good")


@slow
def test_rdma_and_gpudirect_are_reported(over_rdma):
    run = over_rdma().expect(0)
    assert run.report["warnings"] == []
    use = run.report["nodes"][2]["nccl"]
    assert (use["network"], use["gpudirect"], use["nics"]) == ("IB", True, ["mlx5_0:1", "mlx5_1:1"])
    assert [gpu["nics"] for gpu in use["gpus"]] == [["mlx5_0"], ["mlx5_1"]]


@pytest.mark.parametrize("traits, finding", [
    ("n2/*/no-verbs n3/1/no-gdr n1/*/without=mlx5_7", None),
    pytest.param("n2/*/no-verbs", ("rdma-unused", "n2"), marks=slow),
    pytest.param("*/*/no-verbs", ("rdma-unused", "n[1-3]"), marks=slow),
    pytest.param("n2/*/without=mlx5_1", ("rdma-unused", "n2", "mlx5_1"), marks=slow),
    pytest.param("n2/1/no-gdr", ("no-gpudirect", "n2"), marks=slow)])
def test_what_the_library_chose_is_judged(over_rdma, traits, finding):
    run = over_rdma(traits=traits).expect(1)
    both = [("no-gpudirect", "n3"), ("rdma-unused", "n2")]
    assert sorted(named(run.report["findings"])) == ([finding] if finding else both), run.text


@slow
def test_no_gpudirect_anywhere_may_be_by_design(over_rdma):
    assert named(over_rdma(traits="*/*/no-gdr").expect(0).report["warnings"]) == [("no-gpudirect", "n[1-3]")]


@pytest.mark.parametrize("options, more, cause", [
    (["--rdma-nccl-library=/nowhere/libnccl.so.2"], {}, "/nowhere/libnccl.so.2: cannot open"),
    ([], {"gpus": 0}, "the step has no GPU here"),
    ([], {"CUDA_STANDIN_TRAITS": "full"}, "has 100 MiB of memory free"),
    pytest.param([], {"LD_LIBRARY_PATH": ""}, "no GPU can be used (libcuda.so.1", marks=slow),
    pytest.param(["--rdma-nccl-wrapper=no-such-program -x"], {}, "cannot start no-such-program", marks=slow),
    pytest.param([], {"NCCL_NET": "IB"}, "Failed to initialize any NET plugin", marks=slow),
    pytest.param([SHORT_PATIENCE], {"CUDA_STANDIN_TRAITS": "hangs"}, "driver or of the library hung", marks=slow),
    pytest.param([SHORT_PATIENCE], {"traits": "*/*/hang-init"}, "initialisation hung for 6 s", marks=slow),
    pytest.param([SHORT_PATIENCE], {"traits": "n2/1/hang-abort"}, "NCCL's abort hung for 6 s", marks=slow),
    pytest.param([], {"traits": "n2/1/crash=across"}, "the rank of GPU 1 was killed by signal 9", marks=slow)])
def test_a_bad_case_is_untested_and_gives_its_cause(nccl, options, more, cause):
    count_ranks = ["sh", "-c", "pgrep -fc 'rdma-probe-ran[k] --rank' || true"]
    run = nccl(*options, *count_ranks, nodes="n[1-2]", **more).expect(0)
    assert (run.report["verdict"], run.process.stdout) == ("untested", "0\n0\n"), run.text
    assert any(cause in each["reason"] for each in run.report["warnings"]), run.text
    assert "good good" not in standings(run)


def test_a_wrapper_runs_each_rank_and_mixed_versions_are_named(lab, build_dir, nccl):
    old = library_folder(lab, build_dir, "old", "old/libnccl.so.2")
    # It prints a banner, stays as the rank's parent, and passes on no descriptor.
    (lab.scratch / "wrap").write_text(f"""#!/bin/bash
        echo welcome; echo "$1" >>wrapped; shift
        [ "$(hostname)" != n3 ] || LD_LIBRARY_PATH={old}:$LD_LIBRARY_PATH
        "$@" 3<&-""")
    run = nccl("--rdma-nccl-wrapper=bash wrap 'two words'", gpus=1).expect(3)
    assert (named(run.report["warnings"]), standings(run)) == ([("differs", "n3")], "good good unknown good")
    assert "It has 2.21.5" in run.text and set((lab.scratch / "wrapped").read_text().splitlines()) == {"two words"}


@pytest.mark.parametrize("how", ["script", *(pytest.param(how, marks=slow) for how in
                                             ("interpreter", "activated", "conda", "option", "none"))])
def test_the_library_is_the_commands(lab, build_dir, env, nccl, how):
    lab.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    [packages] = lab.scratch.glob("venv/lib/python*/site-packages")
    wheel = library_folder(lab, build_dir, f"{packages}/nvidia/nccl/lib", "old/libnccl.so.2")
    conda = library_folder(lab, build_dir, "conda/lib", "old/libnccl.so.2")
    launcher = lab.scratch / "torchrun"
    launcher.write_text(f"#!{lab.scratch}/venv/bin/python\n")
    launcher.chmod(0o755)
    active = {"VIRTUAL_ENV": f"{lab.scratch}/venv", "PATH": f"{lab.scratch}/venv/bin:/usr/bin"}
    words, variables, folder = {
        "script": (["env", "A=1", "./torchrun"], {}, wheel),
        "interpreter": (["venv/bin/python", "-c", ""], {"CONDA_PREFIX": str(conda.parent)}, wheel),
        "activated": (["sh", "-c", "true"], active, wheel),
        "conda": (["true"], {"CONDA_PREFIX": str(conda.parent)}, conda),
        "option": ([f"--rdma-nccl-library={conda}/libnccl.so.2", "./torchrun"], {}, conda),
        "none": (["true"], {}, env["LD_LIBRARY_PATH"])}[how]
    run = nccl(*words, nodes="n1", gpus=1, **variables).expect(0)
    assert [path for path, _ in libraries(run)] == [f"{folder}/libnccl.so.2"]


@pytest.mark.parametrize("words", [
    ["-n4", "printenv", "IN_CONTAINER"], pytest.param([], marks=slow),
    pytest.param(["-n4", "--gpus-per-task=1", "printenv", "IN_CONTAINER"], marks=slow)])
def test_the_ranks_run_in_the_tasks_container(lab, build_dir, env, nccl, words):
    """The image hides the probe's own programs, and has another NCCL where the host has its own."""
    if "--gpus-per-task=1" in words:
        give_gpus(lab)
    image = library_folder(lab, build_dir, "image", "libcuda.so.1", "old/libnccl.so.2")
    lab.set_plugstack(f"{lab.default_plugstack}required {stand_in(lab, build_dir, 'container_plugin')} "
                      f"{lab.prefix}/bin\n")
    run = nccl(f"--container-image={image}:{env['LD_LIBRARY_PATH']}", *words, nodes="n[1-2]", gpus=1,
               user="root").expect(0)
    assert run.report["verdict"] == "healthy"
    assert libraries(run) == {(f"{env['LD_LIBRARY_PATH']}/libnccl.so.2", "2.21.5")}
    assert not words or run.process.stdout == "1\n" * 4


@slow
@pytest.mark.parametrize("command, status", [(["sh", "-c", "exit 7"], 7), (["no-such-command"], 2)])
def test_the_commands_status_is_the_steps(nccl, command, status):
    nccl(*command, nodes="n1", gpus=1).expect(status)


@slow
@pytest.mark.parametrize("end", ["interrupt", "scancel", "agent"])
def test_no_rank_outlives_a_run_that_is_ended(lab, env, end):
    process = lab.start(["srun", "-w", "n[1-2]", "--rdma-probe=nccl", f"--rdma-output={report_path(lab)}",
                         "--rdma-on-fail=strict", "echo", "ran"], user=USER,
                        env=env | {"STANDIN_NCCL": "*/*/hang-init=across"})
    eventually(lambda: len(ranks(lab)) == 6, "two starters and four ranks")
    if end == "interrupt":
        process.send_signal(signal.SIGTERM)
    elif end == "scancel":
        lab.end_jobs()
    else:
        lab.run(["kill", "-9", *map(str, agents_on(lab, "n2"))], check=True)
    assert process.communicate(timeout=60)[0] == "" and process.returncode != 0


@slow
def test_a_batch_job_starts_on_the_nodes_whose_nccl_is_good(lab, env):
    ending = run_job(lab, "-w", "n[1-4]", "-N4", "--rdma-probe=nccl", "--rdma-spares=1",
                     env=env | {"STANDIN_NCCL": "n3/1/wrong-sum"})
    assert ending.ran_on("n1 n2 n4"), ending.text


@slow
def test_the_patrol_drains_for_slow_nvlink_and_only_nccl_brings_the_node_back(lab, env):
    give_gpus(lab)
    site = Site(lab, "")
    bad = env | {"STANDIN_NCCL": "n2/*/nvlink-mbit=40"}
    try:
        site.patrol("--drain", "--mode=nccl", "--timeout=1s", status=1, env=bad)
        assert site.drains() == {"n2": "NCCL slow-collective (rdma-probe patrol)"}
        assert "n2 stays drained" in site.patrol("--drain", "--timeout=1s", status=0, env=bad)
        assert "resumed n2" in site.patrol("--drain", "--timeout=1s", status=0, env=env)
    finally:
        site.put_back()
