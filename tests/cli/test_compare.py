"""`rdma-probe compare`."""

import json

import pytest

from saved_reports import Desk, matrix_report, pair_report, result, scan_report, slow_nic


@pytest.fixture
def desk(build_dir, tmp_path):
    return Desk(build_dir, tmp_path)


def changes(desk, old, new, *options, status):
    document = json.loads(desk.run("compare", old, new, "--json", *options, status=status).stdout)
    assert document["schema"] == "rdma-probe-compare/1" and document["regression"] == (status == 1)
    return [(change["change"], change.get("test", change["what"]), change["subject"]) for change in document["changes"]]


SECOND_RAIL = "b mlx5_1 -> a mlx5_1"


@pytest.mark.parametrize("new, expected, status", [
    (pair_report(gbps=360, latency_us=3), [], 0),
    (pair_report(gbps=195), [("worse", "write_bw 64 KiB", SECOND_RAIL)], 1),
    (pair_report(gbps=None), [("worse", "write_bw 64 KiB", SECOND_RAIL)], 1),
    (pair_report(latency_us=5), [("worse", "read_lat 2 B", SECOND_RAIL)], 1),
    (pair_report(gbps=780), [("better", "write_bw 64 KiB", SECOND_RAIL)], 0),
    (pair_report(latency_us=1), [("better", "read_lat 2 B", SECOND_RAIL)], 0),
    (pair_report() | {"verdict": "untested"}, [("worse", "verdict", "the run")], 1)])
def test_figures_and_verdicts(desk, new, expected, status):
    assert changes(desk, pair_report(), new, status=status) == expected


def test_text_gives_both_figures(desk):
    lines = desk.run("compare", pair_report(), pair_report(gbps=195), status=1).stdout.splitlines()
    assert " ".join(lines[1].split()) == f"! worse write_bw 64 KiB {SECOND_RAIL} 390.0 Gb/s 195.0 Gb/s -50.0%"
    assert lines[-1] == "1 regression (!); 0 other changes; 3 figures unchanged"


def test_text_suits_the_unit_to_each_figure_and_json_keeps_gbps(desk):
    old, new = pair_report(gbps=0.03826), pair_report(gbps=0.00007561)
    assert "38.26 Mb/s  75.61 kb/s" in desk.run("compare", old, new, status=1).stdout
    [change] = json.loads(desk.run("compare", old, new, "--json", status=1).stdout)["changes"]
    assert (change["unit"], change["old_figure"], change["new_figure"]) == ("Gb/s", 0.03826, 0.00007561)


def test_tolerances(desk):
    assert changes(desk, pair_report(), pair_report(gbps=370), "--tolerance", "2%", status=1)
    assert not changes(desk, pair_report(), pair_report(latency_us=4), "--latency-tolerance=100", status=0)
    assert "'lots'" in desk.run("compare", pair_report(), pair_report(), "--tolerance=lots", status=2).stderr


def test_a_lost_nic_is_a_regression_unless_it_was_not_asked_for(desk):
    one_rail = pair_report()
    del one_rail["results"][2:]
    assert {change[0] for change in changes(desk, pair_report(), one_rail, status=1)} == {"vanished"}
    assert {change[0] for change in changes(desk, one_rail, pair_report(), status=0)} == {"appeared"}
    one_rail["options"] = {"dev": "mlx5_0"}
    assert "different settings: dev" in desk.run("compare", pair_report(), one_rail).stdout


def test_retests_are_not_the_figure(desk):
    new = pair_report()
    new["results"].append(result(("a", 1), ("b", 1), "write_bw", 10, purpose="retest"))
    assert changes(desk, pair_report(), new, status=0) == []


def test_a_matrix_cell_that_became_unreachable_is_worse(desk):
    found = changes(desk, matrix_report([[5, None], [6, 7]]), matrix_report([[5, None], [6, None]]), status=1)
    assert sorted(found) == [("worse", "read_lat 2 B", SECOND_RAIL), ("worse", "write_bw 64 KiB", SECOND_RAIL)]


def test_scans_with_other_pairs_are_compared_by_nic(desk):
    found = changes(desk, scan_report(6, 2), scan_report(5, 2, slow=((3, 1),)), status=1)
    assert [change for change in found if change[0] != "vanished"] == [
        ("worse", "verdict", "the run"), ("worse", "write_bw 64 KiB", "gpu0003 mlx5_1 send"),
        ("appeared", "finding", "NIC gpu0003 mlx5_1, slow (send)")]
    assert ("vanished", "node", "gpu0005") in found
    changes(desk, scan_report(6, 2), scan_report(5, 2), status=0)


def test_a_mended_fault_is_no_regression(desk):
    old = pair_report() | {"verdict": "faulty", "findings": [slow_nic("b", 1)]}
    assert [change[:2] for change in changes(desk, old, pair_report(), status=0)] == [
        ("better", "verdict"), ("vanished", "finding")]
