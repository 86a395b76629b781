"""Which cells of the HTML report's heat maps are dark."""

import re

import pytest

from saved_reports import Desk, matrix_report, pair_report, scan_report, slow_nic, with_slower_rail


@pytest.fixture
def dark_cells(build_dir, tmp_path):
    def of(document, table=1):
        """The NICs or links that are dark in the first heat map, which is that of bandwidth, or in another."""
        page = Desk(build_dir, tmp_path).convert(document, "html").read_text()
        shown = page.split('<table class="heat">')[table].split("</table>")[0]
        cells = re.findall(r'<td class="s(\d)[^"]*" title="([^",]*)', shown)
        assert cells
        return [name.replace("&gt;", ">") for shade, name in cells if int(shade) > 2]
    return of


def test_a_slower_rail_is_light_and_its_slow_nic_is_dark(dark_cells):
    assert dark_cells(with_slower_rail(scan_report(6, 3), 2)) == []
    assert dark_cells(with_slower_rail(scan_report(6, 3, slow=((3, 2),)), 2)) == ["gpu0003 mlx5_2"]


def test_a_faster_rail_does_not_hide_its_slow_nic(dark_cells):
    document = with_slower_rail(with_slower_rail(scan_report(6, 3, slow=((3, 0),)), 1), 2)
    assert dark_cells(document) == ["gpu0003 mlx5_0"]


def test_nics_on_no_rail_go_by_their_name(dark_cells):
    document = with_slower_rail(scan_report(6, 3), 2)
    for node in document["nodes"]:
        for device in node["devices"]:
            del device["rail"]
    assert dark_cells(document) == []


def test_a_lower_link_rate_is_dark_only_where_it_is_doubted(dark_cells):
    document = scan_report(6, 1, slow=((3, 0),)) | {"verdict": "healthy", "findings": []}
    for index, node in enumerate(document["nodes"]):
        node["devices"][0]["rate_gbps"] = 200 if index == 3 else 400
    assert dark_cells(document) == []
    assert dark_cells(document | {"warnings": [slow_nic("gpu0003", 0)]}) == ["gpu0003 mlx5_0"]


def test_faulty_nics_are_no_yardstick(dark_cells):
    rail = {"kind": "rail", "code": "slow", "device": "mlx5_2", "port": 1, "reason": "a tenth of the line rate"}
    assert len(dark_cells(with_slower_rail(scan_report(6, 3), 2) | {"findings": [rail]})) == 6
    link = slow_nic("a", 1) | {"kind": "link", "peer": {"node": "b", "device": "mlx5_1", "port": 1}}
    assert dark_cells(pair_report(gbps=100) | {"findings": [link]}) == ["a mlx5_1", "b mlx5_1"]


def test_a_matrix_holds_each_pair_against_its_slower_end(dark_cells):
    assert dark_cells(with_slower_rail(matrix_report([[5, 5, 5], [200, 5, 5], [5, 5, 5]]), 2)) == [
        "b mlx5_1 -> a mlx5_0"]


def with_figures(document, node, **figures):
    for each in document["results"]:
        if node in (each["server"]["node"], each["client"]["node"]):
            each |= {name: figure for name, figure in figures.items() if name in each}
    return document


@pytest.mark.parametrize("least_us, median_us, changes, dark", [
    (20, 21, {}, False), (3, 500, {}, False), (40, 41, {}, True),
    (20, 21, {"policy": {"latency_allowance_us": 1}}, True), (3, 21, {"settings": {"max_latency_us": 20}}, True)])
def test_latency_is_dark_only_past_the_judges_limit(dark_cells, least_us, median_us, changes, dark):
    document = with_figures(scan_report(6, 1), "gpu0003", latency_us={"min": least_us, "median": median_us})
    assert dark_cells(document | changes, table=2) == ["gpu0003 mlx5_0"] * dark


@pytest.mark.parametrize("gbps, status, changes, dark", [
    (350, "unknown", {}, False), (320, "unknown", {}, True), (320, "good", {}, False),
    (320, "unknown", {"policy": {"slow_nic_share": 0.8}}, False),
    (350, "bad", {"findings": [slow_nic("gpu0003", 0)]}, True)])
def test_bandwidth_is_dark_only_where_the_judge_did_not_clear_it(dark_cells, gbps, status, changes, dark):
    document = with_figures(scan_report(6, 1), "gpu0003", bandwidth_gbps=gbps)
    document["nodes"][3]["devices"][0]["status"] = status
    assert dark_cells(document | changes) == ["gpu0003 mlx5_0"] * dark


def test_a_fabric_that_is_slow_everywhere_is_dark(dark_cells):
    fabric = {"kind": "fabric", "code": "slow", "reason": "No link of any rail does well."}
    assert len(dark_cells(scan_report(6, 2) | {"findings": [fabric]})) == 12
