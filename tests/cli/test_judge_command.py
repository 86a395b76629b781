"""`rdma-probe judge` on a report of release 1.0.0, and on bad input. Real runs are replayed by the cluster tests."""

import copy
import json
import subprocess

import pytest

from lab.build import CHECKOUT
from report_schema import check_report
from saved_reports import without_wording

RELEASED = json.loads((CHECKOUT / "tests/unit/released/1.0.0/report.json").read_text())


@pytest.fixture
def judge(build_dir, tmp_path):
    def run(document, *options, config=""):
        (tmp_path / "saved.json").write_text(json.dumps(document))
        (tmp_path / "config.toml").write_text(config)
        return subprocess.run([build_dir / "bin/rdma-probe", "judge", "saved.json", *options], cwd=tmp_path, text=True,
                              env={"RDMA_PROBE_CONFIG": "config.toml"}, capture_output=True, timeout=60)
    return run


def one_good_rail():
    document = copy.deepcopy(RELEASED)
    del document["results"][0]
    for node in document["nodes"]:
        del node["devices"][1]
    return document


def test_an_old_report_is_judged_from_its_results_and_says_what_it_lacks(judge, tmp_path):
    done = judge({**RELEASED, "verdict": "healthy", "findings": []}, "--output", "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    check_report(again)
    assert done.returncode == 1 and "lacks the nodes' inventories" in done.stdout
    assert (without_wording(again["findings"]), again["exclude"], again["results"]) == (
        without_wording(RELEASED["findings"]), RELEASED["exclude"], RELEASED["results"])
    assert [device["status"] for device in again["nodes"][0]["devices"]] == ["good", "unknown"]
    assert judge(again).stdout == done.stdout


def test_a_saved_finding_counts_for_nothing_and_a_bound_can_be_tried(judge):
    assert judge(one_good_rail()).returncode == 0
    assert judge(one_good_rail(), "--min-gbps", "0.03").returncode == 0
    done = judge(one_good_rail(), "--min-gbps", "0.05")
    assert done.returncode == 1 and "against a minimum of 50 Mb/s" in " ".join(done.stdout.split())
    assert judge(one_good_rail(), "--max-latency-us", "100").returncode == 1
    assert judge(one_good_rail(), "--rails", "2").returncode == 1
    assert judge({**one_good_rail(), "options": {"min-gbps": "0.05"}}).returncode == 1


def test_a_report_with_no_results_proves_nothing(judge):
    assert judge({**one_good_rail(), "results": []}).returncode == 3
    assert judge({**RELEASED, "results": [], "nodes": []}).returncode == 3


@pytest.mark.parametrize("options, config, changes, complaint", [
    (["--min-gbps", "fast"], "", {}, "--min-gbps: 'fast'"),
    ([], "[judge]\nslow_nic_share = 88\n", {}, "config.toml:2: judge.slow_nic_share: '88' is not a number above 0"),
    ([], "[judge]\nslow_share = 0.5\n", {}, "the keys are slow_nic_share"),
    ([], "", {"settings": {}, "policy": {"excess_factor": 1}}, "/policy/excess_factor"),
    ([], "", {"schema": "other"}, "schema 'other'"),
])
def test_bad_input_is_named(judge, options, config, changes, complaint):
    done = judge({**RELEASED, **changes}, *options, config=config)
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr


@pytest.mark.parametrize("name", ["lossy-nic", "lossy-nic-under-leaves", "simulated-slow-nic"])
def test_the_nics_that_release_1_1_0_named_after_its_own_retests_are_named_again(judge, tmp_path, name):
    stored = json.loads((CHECKOUT / f"tests/unit/released/1.1.0/{name}.json").read_text())
    assert judge(stored, "--output=again.json").returncode == 1
    again = json.loads((tmp_path / "again.json").read_text())

    def named(report):
        return sorted((each["kind"], each["code"], each["node"], each["device"]) for each in report["findings"])

    assert named(again) == named(stored) and again["exclude"] == stored["exclude"]


@pytest.mark.parametrize("name, paths", [("simulated-collisions", []), ("simulated-slow-cable", ["n[8-11]"])])
def test_a_path_in_a_report_of_release_1_1_0_is_slow_only_if_it_was_so_alone(judge, tmp_path, name, paths):
    judge(json.loads((CHECKOUT / f"tests/unit/released/1.1.0/{name}.json").read_text()), "--output=again.json")
    assert [each["nodes"] for each in json.loads((tmp_path / "again.json").read_text())["findings"]] == paths


@pytest.mark.parametrize("name, verdict, named", [
    ("lossy-nic", "faulty", [("nic", "lossy", "n3")]),  # all its links are slow, and none is to blame
    ("lossy-cable", "untested", []),  # the losses first showed in the last retest
])
def test_soft_roce_scans_that_lost_5_percent(judge, tmp_path, name, verdict, named):
    judge(json.loads((CHECKOUT / f"tests/cli/reports/{name}.json").read_text()), "--output=again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["verdict"] == verdict
    assert [(each["kind"], each["code"], each["node"]) for each in again["findings"]] == named
