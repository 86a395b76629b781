"""`rdma-probe report`: the terminal, CSV and Prometheus, and what it makes of damaged or unusual files."""

import csv
import json
import os
import re
import subprocess

import jsonschema
import pytest

from report_schema import check_report
from saved_reports import (AWKWARD_DEVICE, Desk, matrix_report, pair_report, result, scan_report, slow_nic,
                           sweep_report, with_awkward_names, with_slower_rail)


@pytest.fixture
def desk(build_dir, tmp_path):
    return Desk(build_dir, tmp_path)


def rows_with(text, word):
    return [" ".join(line.split()) for line in text.splitlines() if word in line.split()]


def test_pair_table_gives_both_ends_and_every_figure(desk):
    text = desk.run("report", pair_report()).stdout
    assert rows_with(text, "write_bw")[1] == "a mlx5_1 3 1 b mlx5_1 3 1 write_bw 64 KiB 1 390.0 98% 743.9"
    assert rows_with(text, "read_lat")[1] == "a mlx5_1 b mlx5_1 read_lat 2 B 2.250 2.500 3.125 0.250 3.750 5.000 10.00"
    assert text.splitlines()[-1].startswith("Verdict: healthy")


def slowed(document, share):
    for each in document["results"]:
        each |= {name: each[name] * share for name in ("bandwidth_gbps", "message_rate_mpps") if name in each}
    return document


def test_a_slow_link_among_fast_ones_has_the_unit_of_its_column(desk):
    text = desk.run("report", pair_report(gbps=0.019841)).stdout
    assert rows_with(text, "QPs")[0].endswith("Gb/s Of line kmsg/s")
    assert [row.split(" KiB 1 ")[1] for row in rows_with(text, "write_bw")] == [
        "392.0 98% 747.7", "0.01984 0% 0.03784"]


@pytest.mark.parametrize("document", [pair_report(), sweep_report(), matrix_report([[9, 5], [6, None]], ((0, 1),)),
                                      scan_report(5, 2)], ids=["pair", "sweep", "matrix", "scan"])
def test_people_see_slow_rates_in_small_units_and_programs_do_not(desk, document):
    document = slowed(document, 1e-4)
    page = re.sub('(?s)<style>.*</style>|<section id="terms">.*', "", desk.convert(document, "html").read_text())
    for shown in (desk.run("report", document).stdout, page):
        assert "Mb/s" in shown and "Gb/s" not in shown and "Mmsg/s" not in shown
        # A sweep's column spans several units.
        assert "1 MiB" in shown or not re.search(r"\b0\.00", shown)
    with desk.convert(document, "csv").open() as file:
        stored = float(next(csv.DictReader(file))["bandwidth_gbps"])
    assert stored == pytest.approx(document["results"][0]["bandwidth_gbps"])


def test_failures_retests_baselines_counters_and_gpus_are_explained(desk):
    document = pair_report(gbps=None)
    document["results"] += [result(("a", 0), ("b", 0), "write_bw", 111, purpose="retest", qps=4),
                            result(("a", 0), ("b", 0), "write_bw", 222, purpose="host-baseline")]
    first = document["results"][0]
    first["counters"]["client"] = {"symbol_error": 7, "port_xmit_bytes": 1 << 30}
    first["client"] |= {"limit": "cpu", "gpu": {"pci": "0000:06:00.0", "method": "dmabuf", "distance": "switch"}}
    first["notes"] = ["add --cpus-per-task=2"]
    text = desk.run("report", document).stdout
    assert rows_with(text, "392.0")[0].endswith("cpu limit [1]") and "[1] add --cpus-per-task=2" in text
    assert "UNREACHABLE [2]" in text and "[2] no answer; check the cable" in text
    assert rows_with(text, "111.0")[0].endswith("retest") and rows_with(text, "222.0")[0].endswith("host baseline")
    assert "cable" in rows_with(text, "symbol_error")[0] and "+7 on b mlx5_0" in text
    assert "port_xmit_bytes" not in text
    assert rows_with(text, "dmabuf") == ["b mlx5_0 0000:06:00.0 dmabuf switch"]


def test_tcp_is_labelled_and_has_no_share_of_the_line_rate(desk):
    document = pair_report()
    document["results"] = [result(("a", 0), ("b", 0), "send_bw", 90, transport="tcp")]
    text = desk.run("report", document).stdout
    assert "TCP send_bw" in text and "Streams" in text and "%" not in text and "RDMA" not in text


def test_sweep_has_a_row_for_each_size(desk):
    rows = rows_with(desk.run("report", sweep_report()).stdout, "write_bw")
    assert len(rows) == 2 * 23 and " 2 B " in rows[0] and " 8 MiB " in rows[22]


def test_matrix_marks_the_matching_and_the_unreachable(desk):
    text = desk.run("report", matrix_report([[9, 5], [6, None]], matched=((0, 1), (1, 0)))).stdout
    assert rows_with(text, "9.000") == ["mlx5_0/0 9.000 5.000*"]
    assert rows_with(text, "6.000*") == ["mlx5_1/1 6.000* x"]
    assert "0-1 b mlx5_0 a mlx5_1 395.0 5.000" in rows_with(text, "0-1")
    assert "check the cable" in text


def test_wide_matrix_is_split_to_fit_the_screen(desk):
    text = desk.run("report", matrix_report([[7] * 32] * 4)).stdout
    assert max(map(len, text.splitlines())) <= 120
    assert text.count("7.000") == 4 * 32


def test_scan_names_the_fault_and_no_peer(desk):
    text = desk.run("report", scan_report(12, 8, slow=((3, 2), (4, 7)))).stdout
    assert len(text.splitlines()) <= 24
    assert "NIC gpu0003 mlx5_2, slow (send)" in text and "--exclude=gpu[0003-0004]\n" in text
    assert "gpu0005" not in text
    least, median = map(float, rows_with(text, "mlx5_2")[0].split()[3:5])
    assert least < 200 and median > 370


@pytest.mark.parametrize("count, kept", [(5, ["It has half", "PCIe", "Next:"]), (7, ["It has half", "Next:"]),
                                         (11, ["Next:"]), (20, [])])
def test_findings_that_do_not_fit_lose_their_evidence_before_their_next_step(desk, count, kept):
    lines = desk.run("report", scan_report(24, 1, slow=tuple((index, 0) for index in range(count)))).stdout.splitlines()
    assert sum(line.startswith("FAULT:") and "It sends too slowly." in line for line in lines) == count
    below = "\n".join(line for line in lines if line.startswith(" " * 9))
    assert [words for words in ("It has half", "PCIe", "Next:") if below.count(words) == count] == kept


def test_scan_fits_a_screen_whatever_went_wrong(desk):
    document = scan_report(20, 32, slow=tuple((index, 20) for index in range(18)))
    document["warnings"] = [slow_nic("gpu0019", nic) | {"reason": "long " * 90} for nic in range(32)]
    document["notes"] = [f"note {index}" for index in range(50)]
    lines = desk.run("report", document).stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 124
    assert lines[4].split()[:2] == ["20", "mlx5_20"]
    assert any("rdma-probe report FILE.json --all" in line for line in lines)
    shown = sum(line.startswith("FAULT:") for line in lines) - 1
    assert shown >= 10 and f"... and {18 - shown} more" in lines[-4]
    assert "man rdma-probe-findings" in lines[-3]
    assert lines[-2].endswith("--exclude=gpu[0000-0017]")
    assert desk.run("report", document, "--all").stdout.count("FAULT:") == 18


def test_a_slower_rail_is_not_among_the_worst_for_its_speed(desk):
    document = with_slower_rail(scan_report(6, 12, slow=((3, 5),)), 2)
    assert desk.run("report", document).stdout.splitlines()[4].split()[:2] == ["5", "mlx5_5"]


def test_a_long_exclude_list_is_whole_and_leaves_the_report_on_the_screen(desk):
    bad = range(0, 200, 2)
    first, *rest = desk.run("report", scan_report(200, 1, slow=tuple((index, 0) for index in bad))).stdout.splitlines()
    assert first == "--exclude=gpu[" + ",".join(f"{index:04}" for index in bad) + "]"
    assert len(rest) <= 40 and max(map(len, rest)) <= 124 and "above this report" in rest[-2]


def test_exclude_list_covers_links_and_leaf_switches_but_not_doubts(desk):
    document = scan_report(8, 1, slow=((0, 0),))
    for index, node in enumerate(document["nodes"]):
        node["switches"] = ["spine", f"leaf{index // 2}"]
    peer = {"node": "gpu0003", "device": "mlx5_0", "port": 1}
    document["findings"] = [slow_nic("gpu0001", 0) | {"kind": "link", "peer": peer},
                            {"kind": "switch", "code": "slow", "switch_name": "leaf3", "reason": "shared"}]
    document["warnings"] = [slow_nic("gpu0004", 0)]
    assert "--exclude=gpu[0001,0003,0006-0007]\n" in desk.run("report", document).stdout


def test_names_cannot_drive_the_terminal(desk):
    document = pair_report() | {"verdict": "faulty", "findings": [slow_nic("b", 0)]}
    text = desk.run("report", with_awkward_names(document)).stdout
    assert "\x1b" not in text and r"\x1b[31m\x0aé" in text and "--exclude='=1+1" in text


def test_csv_has_a_row_for_each_result_and_no_zero_for_the_unmeasured(desk):
    with desk.convert(pair_report(gbps=None), "csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["test"], row["status"], row["bandwidth_gbps"], row["latency_median_us"]) for row in rows] == [
        ("write_bw", "ok", "392", ""), ("read_lat", "ok", "", "2.4"), ("write_bw", "failed", "", ""),
        ("read_lat", "ok", "", "2.5")]
    assert rows[2]["error"] == "no answer; check the cable" and rows[3]["client_numa_node"] == "1"


def test_csv_names_are_never_formulas(desk):
    with desk.convert(with_awkward_names(pair_report()), "csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4 and all(None not in row for row in rows)
    assert rows[0]["client_node"].startswith("'=1+1,\"<img") and rows[0]["client_device"] == "'" + AWKWARD_DEVICE


def samples_of(path):
    lines = [line.rsplit(" ", 1) for line in path.read_text().splitlines() if not line.startswith("#")]
    assert len(lines) == len(dict(lines)), "a series is repeated"
    return {name: float(value) for name, value in lines}


def test_prometheus_has_base_units_and_no_retest_or_job_id(desk):
    document = pair_report()
    document["results"] += [result(("a", 1), ("b", 1), "write_bw", 7, purpose="retest"), document["results"][0]]
    path = desk.convert(document, "prom")
    samples = samples_of(path)
    link = ('server_node="a",server_device="mlx5_1",server_port="1",'
            'client_node="b",client_device="mlx5_1",client_port="1",test="%s",transport="rc",size_bytes="%d"')
    bandwidth = "rdma_probe_link_bandwidth_bytes_per_second{" + link % ("write_bw", 65536) + "}"
    latency = "rdma_probe_link_latency_seconds{" + link % ("read_lat", 2) + ',statistic="median"}'
    assert samples[bandwidth] == 390e9 / 8 and samples[latency] == pytest.approx(2.5e-6)
    assert samples["rdma_probe_last_run_timestamp_seconds"] == 1769860800
    assert samples['rdma_probe_verdict{verdict="healthy"}'] == 1 and "4242" not in path.read_text()


def test_prometheus_gives_a_scan_by_nic(desk):
    samples = samples_of(desk.convert(scan_report(5, 2, slow=((3, 1),)), "prom"))
    slow = [name for name, value in samples.items() if "bandwidth" in name and value < 300e9 / 8]
    assert len(slow) == 1 and 'node="gpu0003",device="mlx5_1"' in slow[0] and 'direction="send"' in slow[0]
    assert [name for name, value in samples.items() if "nic_faulty" in name and value] == [
        'rdma_probe_nic_faulty{node="gpu0003",device="mlx5_1",port="1"}']


@pytest.mark.parametrize("document", [
    with_awkward_names(pair_report(gbps=None) | {"warnings": [slow_nic("b", 0)]}), sweep_report(),
    matrix_report([[9, 5], [6, None]]), scan_report(5, 2, slow=((3, 1),))], ids=["awkward", "sweep", "matrix", "scan"])
def test_promtool_accepts_the_metrics(desk, document, promtool):
    check_report(document)
    checked = subprocess.run([promtool, "check", "metrics"], input=desk.convert(document, "prom").read_bytes(),
                             capture_output=True, timeout=60, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_outputs_are_replaced_by_rename_and_through_links(desk):
    target = desk.folder / "target.prom"
    target.write_text("old")
    (desk.folder / "link.prom").symlink_to(target)
    with target.open() as reader:
        desk.run("report", pair_report(), "--output", "link.prom,other.CSV", "-o", "page.html")
        assert reader.read() == "old"
    assert "rdma_probe_verdict" in target.read_text()
    assert sorted(os.listdir(desk.folder)) == ["link.prom", "other.CSV", "page.html", "saved-1.json", "target.prom"]


@pytest.mark.parametrize("name, cause", [("out.txt", ".json, .csv, .html or .prom"), ("none/out.csv", "No such file"),
                                         ("folder.csv", "not a plain file")])
def test_bad_output_is_refused_before_anything_is_written(desk, name, cause):
    (desk.folder / "folder.csv").mkdir()
    error = desk.run("report", pair_report(), "--output", f"good.csv,{name}", status=2).stderr
    assert name in error and cause in error and not (desk.folder / "good.csv").exists()


@pytest.mark.parametrize("damage, place", [
    (lambda text: text[:-200], "line "),
    (lambda text: "", "line 1"),
    (lambda text: "[]", "is not a report"),
    (lambda text: text.replace("rdma-probe/1", "rdma-probe/2"), "rdma-probe/2"),
    (lambda text: text.replace(": 390,", ': "fast",'), "/results/2/bandwidth_gbps should be a number"),
    (lambda text: text.replace('"numa_node": 1', '"numa_node": []'), "/nodes/0/devices/1/numa_node"),
    (lambda text: text.replace('"results": [', '"results": [7, '), "/results/0 should be an object"),
    (lambda text: text.replace('"results"', '"other"'), "/results should be an array"),
    (lambda text: text.replace('"findings": []', '"findings": [{"node": 3}]'), "/findings/0/node"),
    (lambda text: text.replace(": 390,", ": 0390,"), "line "),
    (lambda text: text.replace(": 390,", ": 390.,"), "line "),
    (lambda text: text.replace(": 390,", ": 1e999,"), "1e999"),
    (lambda text: text.replace(": 390,", ": 1.234e-400,"), "1.234e-400 is out of range"),
    (lambda text: text.replace(": 390,", ': 390, "novel": [1 2],'), "line "),
    (lambda text: text.replace('"qps": 1,', '"qps": -1,'), "/results/0/qps should be a whole number"),
    (lambda text: text.replace('"qps": 1,', '"qps": 1.5,'), "/results/0/qps should be a whole number"),
    (lambda text: text.replace('"test": "read_lat"', '"test": 7'), "/results/1/test should be a string"),
    (lambda text: text.replace('"rc"', r'"r\c"'), "line "),
    (lambda text: text + "{}", "line "),
    (lambda text: text.replace(": 390,", ': 390, "novel": ' + "[" * 100000), "nested"),
    (lambda text: "[" * 100000, "nested")])
def test_damage_is_refused_with_its_place(desk, damage, place):
    (desk.folder / "bad.json").write_text(damage(json.dumps(pair_report(), indent=2)))
    error = desk.run("report", "bad.json", status=2).stderr
    assert "bad.json" in error and place in error and error.count("\n") == 1


def test_other_spellings_of_the_same_json_read_alike(desk):
    text = json.dumps(pair_report(), separators=(",", ":"))
    for plain, other in ((":390,", ":3.9E+2,"), ('"qps":1,', '"qps" : 1.0,"steady":null,'), ('"test"', r'"t\u0065st"'),
                         ('"a"', r'"\u0061"'), ('"port":1,', r'"port":1,"novel":{"port":["}\"",-0.5]},')):
        (desk.folder / "other.json").write_text(text.replace(plain, other))
        assert plain in text and desk.run("report", "other.json").stdout == desk.run("report", pair_report()).stdout


def test_a_large_file_reads_like_the_same_through_a_pipe(desk):
    path = desk.save(scan_report(1500, 8, slow=((3, 2),)))
    assert path.stat().st_size > 8 << 20
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        assert desk.run("report", "/dev/stdin", stdin=pipe.stdout).stdout == desk.run("report", path).stdout
    desk.run("report", path, "--output", "copy.json")
    assert (desk.folder / "copy.json").read_bytes() == path.read_bytes()
    os.truncate(path, 8 << 20)
    assert f"line 1, column {(8 << 20) + 1}" in desk.run("report", path, status=2).stderr


def test_csv_is_the_same_alone_or_with_a_page_and_in_any_order_of_members(desk):
    document = matrix_report([[9, 5], [6, None]]) | {"bidirectional": True}
    document["results"][0]["counters"]["client"] = {"port_xmit_bytes": 1 << 30, "symbol_error": 7}
    desk.run("report", document, "--output", "both.csv,both.html")
    alone = desk.convert({"results": []} | document, "csv").read_text()
    assert alone == (desk.folder / "both.csv").read_text() and "port_xmit_bytes=1073741824 symbol_error=7" in alone


def test_oversized_report_is_refused(desk):
    with (desk.folder / "huge.json").open("wb") as file:
        file.truncate(513 << 20)
    assert "limit of 512 MiB" in desk.run("report", "huge.json", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_read_like_clean_ones(desk, encoding):
    text = json.dumps(pair_report(), indent=4, sort_keys=True)
    (desk.folder / "windows.json").write_text(text, encoding=encoding, newline="\r\n")
    assert desk.run("report", "windows.json").stdout == desk.run("report", pair_report()).stdout


def test_later_releases_are_read_and_copied_whole(desk):
    document = pair_report() | {"novel": {"results": [1]}}
    document["warnings"] = [{"kind": "cable", "code": "bent", "reason": "?"}]
    document["results"][0]["novel"] = [1]
    document["results"] += [{"test": "multicast_bw", "server": ["many"]}, document["results"][1] | {"transport": "uet"}]
    text = desk.run("report", document).stdout
    assert "392.0" in text and "cable, bent" in text and "passed over: 2" in text
    assert json.loads(desk.convert(document, "json").read_text()) == document


def test_keywords_read_in_any_case_and_a_retyped_node_is_pointed_out(desk):
    document = pair_report()
    clean = desk.run("report", document).stdout
    document["verdict"] = "Healthy"
    document["results"][0] |= {"transport": " RC", "test": "WRITE_BW", "status": "OK"}
    assert desk.run("report", document).stdout == clean and "does not list" not in clean
    document["results"][0]["server"]["node"] = "A"
    assert "does not list, such as 'A'" in desk.run("report", document).stdout


@pytest.mark.parametrize("change", [{"status": "failed"}, {"undocumented": 1}, {"bandwidth_gbps": None},
                                    {"status": "failed", "error": "but it has a figure"}])
def test_schema_refuses_a_wrong_result(change):
    document = pair_report()
    check_report(document)
    document["results"][0] |= change
    with pytest.raises(jsonschema.ValidationError):
        check_report(document)
