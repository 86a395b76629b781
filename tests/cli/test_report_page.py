"""The HTML report, as headless Chromium shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from saved_reports import (AWKWARD_DEVICE, Desk, matrix_report, pair_report, report, scan_report, slow_nic,
                           sweep_report, with_awkward_names)

# The page allows no script of its own, so a second page holds each report in a frame and looks at it.
INSPECTOR = """<!DOCTYPE html><meta charset="utf-8">%s<pre id="seen"></pre><script>
function inspect(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const shown = element => element.getBoundingClientRect().height > 0 && !element.closest("details:not([open])");
  const cell = element => {
    const style = frame.contentWindow.getComputedStyle(element);
    return {text: element.textContent, row: element.parentNode.firstChild.textContent, ink: style.color,
            paper: style.backgroundColor};
  };
  return {title: page.title, text: page.body.innerText, tags: [...new Set(all("*").map(element => element.localName))],
          parts: all("header, section").map(element => element.id), links: all("[src], [href]").length,
          cells: all(".heat td").filter(shown).map(cell), cell_count: all(".heat td").length,
          curves: all("polyline").map(line => ({dashes: line.getAttribute("stroke-dasharray"),
                                                points: [...line.points].map(point => [point.x, point.y])})),
          ranges: all("#latency g").filter(shown).length, rings: all(".ring").length,
          overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth};
}
onload = () => {
  seen.textContent = JSON.stringify(Object.fromEntries([...document.querySelectorAll("iframe")].map(
      frame => [frame.name, inspect(frame)])));
};
</script>"""


CARD = {"model": "ConnectX-7", "serial": "MT2301X00001", "part_number": "MCX75310AAS-NEAT"}


def vendors_report():
    """A soak with a fault, and one NIC that is a hundred times slower than the others."""
    document = scan_report(6, 2, slow=((3, 1),))
    for each in document["results"]:
        if each["client"]["node"] == "gpu0003" and each["rail"] == 1 and "bandwidth_gbps" in each:
            each["bandwidth_gbps"] = 0.02
    nic = {"name": "mlx5_1", "port": 1, "kind": "roce", "firmware": "28.39.1002", "card": CARD}
    event = {"kind": "stall", "at_s": 5.5, "for_s": 1.9, "node": "gpu0003", "device": "mlx5_1", "port": 1}
    return document | {
        "cluster": "aurora", "elapsed_s": 20, "started_at_unix_ms": 1769860781000, "events": [event],
        "inventories": [{"name": "gpu0003", "nics": [{"nic": nic}],
                         "settings": [{"name": "kernel", "value": "6.8.1"}]}]}


def shaded_matrix():
    """Its latencies have each shade in turn."""
    document = matrix_report([[10, 12, 100, 100, 100], [None, 10, 10, 10, 10]], matched=((0, 0),))
    for device in document["nodes"][0]["devices"][:3] + document["nodes"][1]["devices"]:
        device["status"] = "good"
    return document | {"findings": [slow_nic("a", 4) | {"code": "high-latency"}]}


def documents():
    faulty_pair = pair_report() | {"verdict": "faulty", "findings": [slow_nic("b", 0)]}
    return {"scan": scan_report(6, 4, slow=((3, 2),)), "large": scan_report(4096, 1, slow=((4000, 0),)),
            "sweep": sweep_report(), "awkward": with_awkward_names(faulty_pair),
            "matrix": shaded_matrix(), "vendor": vendors_report(),
            "empty": report("pair", [], []) | {"verdict": "untested", "notes": ["No agent arrived."]}}


@pytest.fixture(scope="module")
def seen(build_dir, tmp_path_factory):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    desk = Desk(build_dir, tmp_path_factory.mktemp("pages"))
    frames = ""
    for name, document in documents().items():
        desk.run("report", document, "--output", f"{name}.html")
        frames += f'<iframe name="{name}" src="{name}.html" width="380" height="900"></iframe>'
    inspector = desk.folder / "inspector.html"
    inspector.write_text(INSPECTOR % frames)
    # Chromium's sandbox does not start as root or in most containers, and it only opens the files written above.
    command = [chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
               "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
               "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
               f"--user-data-dir={desk.folder}/profile", "--dump-dom", inspector.as_uri()]
    environment = {"PATH": os.environ["PATH"], "HOME": str(desk.folder), "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                   "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}
    dom = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180, check=True).stdout
    return json.loads(html.unescape(re.search('<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1]))


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_pages_need_nothing_else_and_fit_a_narrow_window(seen):
    for name, page in seen.items():
        assert page["links"] == 0 and "script" not in page["tags"] and not page["overflows"], name


def test_verdict_and_findings_come_first(seen):
    assert seen["scan"]["parts"][:4] == ["verdict", "findings", "heat-map", "inventory"]
    assert seen["scan"]["text"].startswith("✕ Faulty") and "--exclude=gpu0003" in seen["scan"]["text"]
    assert seen["empty"]["text"].startswith("? Untested") and "No agent arrived." in seen["empty"]["text"]


def test_a_page_stands_alone_for_a_vendor(seen):
    page = seen["vendor"]
    text = " ".join(page["text"].split())
    for words in ("Cluster aurora", "Started 2026-01-31 11:59:40 UTC", "Finished 2026-01-31 12:00:00 UTC",
                  "2026-01-31 11:59:46.5 UTC (5.5 s), for 1.9 s: gpu0003 mlx5_1 stalled", "Next: Run lspci.",
                  *CARD.values(), "Firmware 28.39.1002", "Kernel 6.8.1", "A rail is one NIC on each node."):
        assert words in text
    assert not re.search(r"\bman\b", text) and "aurora" in page["title"]
    assert "✕ 0.02000" in [cell["text"] for cell in page["cells"]]
    assert not any("b/s" in cell["text"] for cell in page["cells"])


def test_heat_map_darkens_and_signs_only_the_bad_nic(seen):
    cells = seen["scan"]["cells"][:6 * 4]
    [dark] = [cell for cell in cells if luminance(cell["paper"]) < 0.5]
    assert cells.index(dark) == 3 * 4 + 2 and re.fullmatch(r"✕ 19\d\.\d", dark["text"])


def test_shades_are_ordered_and_legible_without_colour(seen):
    cells = seen["matrix"]["cells"][10:]
    assert [cell["text"] for cell in cells[:6]] == ["★ 10.00", "12.00", "100.0", "100.0", "100.0", "no path"]
    papers = [luminance(cell["paper"]) for cell in cells[:5]]
    assert all((lighter + 0.05) / (darker + 0.05) > 1.2 for lighter, darker in zip(papers, papers[1:]))
    for cell, paper in zip(cells, papers):
        dark, light = sorted([paper, luminance(cell["ink"])])
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_sweeps_are_curves_that_differ_in_more_than_colour(seen):
    fast, slow = seen["sweep"]["curves"][:2]
    assert len(seen["sweep"]["curves"]) == 4 and len(fast["points"]) == 23 and fast["dashes"] != slow["dashes"]
    assert fast["points"][-1][1] < slow["points"][-1][1] < slow["points"][0][1]
    assert seen["sweep"]["ranges"] == 2 and not seen["scan"]["curves"]


def test_large_run_shows_the_worst_and_folds_the_rest(seen):
    page = seen["large"]
    assert len(page["cells"]) == 2 * 16 and page["cell_count"] == 2 * (16 + 4096)
    assert "gpu4000" in [cell["row"] for cell in page["cells"][:2]] and page["rings"] == 1


def test_names_stay_text(seen):
    page = seen["awkward"]
    assert AWKWARD_DEVICE in page["text"] and "<img src=x onerror=alert(1)>" in page["text"]
    assert "img" not in page["tags"] and page["title"].startswith("rdma-probe: faulty")
