"""Every command that reads reports, on those that each release wrote."""

import html
import json
import re

import pytest

from lab.build import CHECKOUT
from report_schema import check_report
from saved_reports import Desk, without_wording

RELEASED = CHECKOUT / "tests/unit/released"
REPORTS = sorted(file for name in ("report", "soak", "nccl") for file in RELEASED.glob(f"*/{name}.json"))
pytestmark = pytest.mark.parametrize("file", REPORTS, ids=lambda file: f"{file.parent.name}-{file.stem}")


@pytest.fixture
def desk(build_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("RDMA_PROBE_CONFIG", "/dev/null")
    return Desk(build_dir, tmp_path)


def test_it_is_shown_converted_compared_and_exported(desk, file):
    stored = json.loads(file.read_text())
    shown = desk.run("report", file, "--all").stdout
    assert f"Verdict: {stored['verdict']}" in shown and f"--exclude={stored['exclude']}" in shown
    assert "passed over" not in shown and "does not list" not in shown
    desk.run("report", file, "--output=out.csv,out.html,out.prom,out.json")
    assert (desk.folder / "out.json").read_bytes() == file.read_bytes()
    rows = (desk.folder / "out.csv").read_text().splitlines()[1:]
    measured = stored["results"] + stored.get("collectives", [])
    assert sum(",event," not in row and ",sample," not in row for row in rows) == len(measured)
    page = (desk.folder / "out.html").read_text()
    words = " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
    assert all(sentence in words for each in stored["findings"] for sentence in each["reason"].split(". "))
    assert "<th>Started<" in page and page.count(" UTC (") >= len(stored.get("events", []))
    assert 'rdma_probe_verdict{verdict="faulty"} 1' in (desk.folder / "out.prom").read_text()
    assert json.loads(desk.run("compare", file, file, "--json").stdout)["changes"] == []
    history = json.loads(desk.run("history", file, "--json").stdout)
    assert len(history["nics"]) == sum(len(node["devices"]) for node in stored["nodes"]) and not history["skipped"]
    for kind in ("mooncake", "mooncake-nics", "tent-rails", "nccl"):
        assert stored["nodes"][0]["devices"][0]["name"] in desk.run("export", kind, file).stdout


def test_it_gets_the_same_verdict_and_nothing_is_made_up_for_it(desk, file):
    stored = json.loads(file.read_text())
    desk.run("judge", file, "--output=again.json", status=1)
    again = json.loads((desk.folder / "again.json").read_text())
    check_report(again)
    for member in ("verdict", "exclude", "results", "reach_checks", "inventories"):
        assert again.get(member) == stored.get(member), member
    assert without_wording(again["findings"]) == without_wording(stored["findings"])
    bad = {finding["node"] for finding in stored["findings"]} | {
        finding["peer"]["node"] for finding in stored["findings"] if "peer" in finding}
    assert {node["name"] for node in again["nodes"] if node["standing"] == "bad"} == bad
