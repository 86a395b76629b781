"""`rdma-probe history`, on made-up reports and on one that release 1.0.0 wrote."""

import csv
import datetime
import json
import random
import subprocess

import pytest

from lab.build import CHECKOUT
from saved_reports import AWKWARD_NODE, node, report, result, slow_nic

NAMES = [f"n{index}" for index in range(8)]


@pytest.fixture
def history(build_dir, tmp_path):
    def run(*arguments):
        return subprocess.run([build_dir / "bin/rdma-probe", "history", *arguments], cwd=tmp_path, text=True,
                              capture_output=True, timeout=60)
    return run


def night(day, percents, guids=None, findings=None, names=NAMES):
    """A ring of nodes with two NICs each. `percents` has the first NIC of some, against 390 Gb/s."""
    noise = random.Random(day)
    results = [result((names[(index + step) % len(names)], nic), (name, nic), "write_bw",
                      3.9 * percents[name] if name in percents and nic == 0 else 390 * noise.gauss(1, 0.01))
               for index, name in enumerate(names) for nic in range(2) for step in (1, -1)]
    nodes = [node(name) for name in names]
    for each in nodes:
        if each["name"] in (guids or {}):
            each["devices"][0]["guid"] = guids[each["name"]]
    return report("scan", nodes, results, findings) | {"finished_at": f"2026-01-{day:02}T03:00:00Z"}


def save(folder, *reports):
    # The names are in another order than the nights.
    for index, document in enumerate(reports):
        (folder / f"{99 - index}.json").write_text(json.dumps(document))


def marked(done):
    return {(nic["node"], nic["device"]): nic["status"] for nic in json.loads(done.stdout)["nics"]
            if nic["status"] != "ok"}


@pytest.mark.parametrize("percents, status", [
    ([90, 85, 80], "declining"), ([100, 101, 99, 91, 92, 91], "declining"), ([91, 92, 91], "marginal"),
    ([100, 70, 100, 60], None), ([80, 85, 90, 100], None), ([80, 80], None)])
def test_a_nic_is_marked_for_a_trend_and_not_for_a_dip(history, tmp_path, percents, status):
    save(tmp_path, *(night(day, {"n3": percent}) for day, percent in enumerate(percents, start=1)))
    done = history(".", "--json")
    assert (marked(done), done.returncode) == (({("n3", "mlx5_0"): status}, 1) if status else ({}, 0))


def test_a_nic_between_two_slow_peers_is_not_marked(history, tmp_path):
    save(tmp_path, *(night(day, {"n3": 85, "n5": 91}) for day in (1, 2, 3)))
    assert marked(history(".", "--json")) == {("n3", "mlx5_0"): "marginal", ("n5", "mlx5_0"): "marginal"}


def test_30_healthy_reports_mark_nothing(history, tmp_path):
    save(tmp_path, *(night(day, {}) for day in range(1, 31)))
    done = history(".")
    assert (done.returncode, done.stdout) == (
        0, "rdma-probe: 0 of 16 NICs marked, in 30 reports from 2026-01-01 to 2026-01-30\n")


def test_a_card_is_followed_to_another_node_and_its_replacement_starts_clean(history, tmp_path):
    save(tmp_path, night(1, {}, {"n1": "aa"}, [slow_nic("n1", 0)]),
         night(2, {}, {"n1": "bb", "n5": "AA"}, [slow_nic("n5", 0)]), night(3, {}, {"n1": "bb"}, [slow_nic("n1", 0)]))
    assert marked(history(".", "--json", "99.json")) == {("n5", "mlx5_0"): "repeat"}


def night_of(day, seen):
    """n3's first NIC is good, unknown, or has a finding with this code. It is not there if that is `missing`."""
    document = night(day, {}, findings=[] if seen in ("good", "unknown") else [slow_nic("n3", 0) | {"code": seen}])
    devices = document["nodes"][3]["devices"]
    devices[0]["status"] = seen if seen in ("good", "unknown") else "bad"
    if seen == "missing":
        del devices[0]
        document["results"] = [each for each in document["results"] if each["rail"] == 1]
    return document


@pytest.mark.parametrize("sightings, outages", [
    ("slow slow slow", 1), ("slow unknown slow", 1), ("slow unreachable port-down slow good", 1), ("slow good slow", 2),
    ("port-down slow port-down", 2), ("missing missing good", 1), ("missing good missing", 2)])
def test_outages_are_counted_and_not_sightings(history, tmp_path, sightings, outages):
    save(tmp_path, *(night_of(day, seen) for day, seen in enumerate(sightings.split(), start=1)))
    done = history(".", "--json")
    assert marked(done) == ({("n3", "mlx5_0"): "repeat"} if outages > 1 else {})
    assert [nic["outages"] for nic in json.loads(done.stdout)["nics"] if nic["failures"]] == [outages]


def test_copies_of_a_report_mark_nothing(history, tmp_path):
    save(tmp_path, *[night(1, {"n3": 40}, findings=[slow_nic("n3", 0)])] * 3)
    assert marked(history(".", "--json")) == {}


@pytest.mark.parametrize("with_retests", [True, False])
def test_in_a_year_of_real_outages_the_nodes_that_were_seen_in_two_repeat(history, tmp_path, sample_data, with_retests):
    def scan(day, names):
        findings = [slow_nic(name, 0) | {"code": codes.get(fault, "unreachable")}
                    for name, start, end, fault in outages if start <= day < end and name in names]
        time = datetime.datetime(2026, 1, 1) + datetime.timedelta(days=day)
        document = report("scan", [node(name, 1) for name in names], [], findings)
        (tmp_path / f"{day}-{names[0]}.json").write_text(json.dumps(document | {"finished_at": f"{time:%FT%TZ}"}))

    codes = {"Link Down": "port-down", "NIC Link Speed low": "odd-rate", "NIC PCI link Width low": "slow"}
    with open(sample_data / "measured/network-outages.csv") as rows:
        outages = [(f"n{row['node']}", float(row["start_day"]), float(row["end_day"]), row["fault"])
                   for row in csv.DictReader(rows)]
    days = range(350)
    seen = [(name, end) for name, start, end, _ in outages if any(start <= day < end for day in days)]
    for day in days:
        scan(day, sorted({outage[0] for outage in outages}))
    for name, end in seen if with_retests else []:
        scan(end, [name])
    twice = {name for name, _ in seen if sum(other == name for other, _ in seen) > 1}
    assert len(twice) == 8
    # Node 41 has the same fault in six scans running. It was mended, and failed again, between two of them.
    unseen = set() if with_retests else {"n41"}
    assert marked(history(".", "--json")) == {(name, "mlx5_0"): "repeat" for name in twice - unseen}


def test_our_own_layout_is_read_by_its_summary_and_a_damaged_file_is_named(history, tmp_path, build_dir):
    released = CHECKOUT / "tests/unit/released/1.0.0/report.json"
    (tmp_path / "source").write_text(json.dumps(night(1, {"n3": 80})))
    subprocess.run([build_dir / "bin/rdma-probe", "judge", "source", "--output=own.json"], cwd=tmp_path,
                   capture_output=True, timeout=60)
    whole = (tmp_path / "own.json").read_text()
    summary = json.loads(whole)["nodes"][3]["devices"][0]
    assert summary["send_gbps"] == 312 and 78 < summary["peer_percent"] < 82
    (tmp_path / "cut.json").write_text(whole[:-200])
    (tmp_path / "windows.JSON").write_text("\ufeff" + whole.replace("\n", "\r\n"))
    (tmp_path / "other.json").write_text('{"schema": "another/1"}')
    done = history(".", released, "--json")
    document = json.loads(done.stdout)
    assert len(document["reports"]) == 3 and len(document["skipped"]) == 2
    assert "cut.json" in done.stderr and "other.json" in done.stderr
    nic = next(nic for nic in document["nics"] if (nic["node"], nic["device"]) == ("n3", "mlx5_0"))
    assert [round(reading["peer_percent"]) for reading in nic["readings"]] == [round(summary["peer_percent"])] * 2


def test_the_page_has_a_trend_for_each_nic_and_names_stay_text(history, tmp_path):
    save(tmp_path, *(night(day, {AWKWARD_NODE: 80}, names=("a", "b", "c", AWKWARD_NODE)) for day in (1, 2, 3)))
    done = history(".", "--output=page.html")
    page = (tmp_path / "page.html").read_text()
    assert "marginal" in done.stdout and "\x1b" not in done.stdout
    assert page.count("<polyline") == 8 and "<img" not in page


@pytest.mark.parametrize("arguments, complaint", [
    (["."], "no report could be read"), (["none.json"], "none.json"), ([".", "--output=a.csv"], ".html or .json")])
def test_bad_input_is_refused(history, arguments, complaint):
    done = history(*arguments)
    assert done.returncode == 2 and complaint in done.stderr
