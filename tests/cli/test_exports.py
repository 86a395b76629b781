"""`rdma-probe match` and `rdma-probe export`."""

import fcntl
import json
import os
import pty
import subprocess

import pytest

from saved_reports import (AWKWARD_DEVICE, Desk, matrix_report, pair_report, result, scan_report, slow_nic,
                           with_awkward_names)

TOPOLOGY = "cluster-topology.json"


@pytest.fixture
def desk(build_dir, tmp_path):
    return Desk(build_dir, tmp_path)


def endpoint(source, destination, latency):
    return {"src_dev": source, "dst_dev": destination, "src_numa": 0, "dst_numa": -1, "bandwidth": 1.5,
            "latency": latency}


def topology():
    """The fastest pair is a trap, and the third source is left over."""
    endpoints = [endpoint("s0", "d0", 1), endpoint("s0", "d1", 2) | {"cable": "C7"}, endpoint("s1", "d0", 2),
                 endpoint("s1", "d1", 9), endpoint("s2", "d0", None), endpoint("s2", "d1", 30)]
    return [{"src_host": "x", "dst_host": "y", "rack": 4, "endpoints": endpoints,
             "partition_matchings": {"0--1_extra": endpoints[:1]}}]


def small_matrix():
    return matrix_report([[4, 8, 5, 9], [8, 20, None, 9], [5, 6, 7, 8], [5, 7, 7, 9]])


def test_match_is_exact_keeps_unknown_keys_and_leaves_the_file(desk):
    path = desk.folder / TOPOLOGY
    path.write_text(json.dumps(topology(), indent=2), encoding="utf-8-sig", newline="\r\n")
    before = path.read_bytes()
    record = topology()[0]
    assert json.loads(desk.run("match", path).stdout) == [
        record | {"partition_matchings": {"0--1": record["endpoints"][1:3]}}]
    assert path.read_bytes() == before


def test_match_equals_mooncake_on_its_own_sample(desk, sample_data):
    path = sample_data / "mooncake/cluster-topology.json"
    theirs, ours = json.loads(path.read_text())[0], json.loads(desk.run("match", path).stdout)[0]

    def totals(record):
        return {key: (len(pairs), round(sum(pair["latency"] for pair in pairs), 6))
                for key, pairs in record["partition_matchings"].items()}

    assert totals(ours) == totals(theirs) and ours["endpoints"] == theirs["endpoints"]


@pytest.mark.parametrize("damage, place", [
    (lambda text: text[:-40], "line "),
    (lambda text: "{}", "should be an array of host pairs"),
    (lambda text: text.replace('"latency": 9', '"latency": "9"'), "/0/endpoints/3/latency"),
    (lambda text: text.replace('"latency": 9', '"latency": -9'), "/0/endpoints/3/latency"),
    (lambda text: text.replace('"src_dev": "s2"', '"dev": "s2"'), "/0/endpoints/4/src_dev"),
    (lambda text: text.replace('"dst_host"', '"host"'), "/0/dst_host")])
def test_damaged_topology_is_refused_and_left_alone(desk, damage, place):
    path = desk.folder / TOPOLOGY
    text = damage(json.dumps(topology(), indent=2))
    path.write_text(text)
    for command in (["match", path], ["export", "mooncake", small_matrix(), "--file", path, "--overwrite"]):
        done = desk.run(*command, status=2)
        assert TOPOLOGY in done.stderr and place in done.stderr and done.stdout == ""
        assert path.read_text() == text


def test_mooncake_has_its_schema_and_units(desk):
    document = small_matrix()
    document["results"].append(result(("a", 2), ("b", 0), "write_bw", 1, purpose="retest"))
    done = desk.run("export", "mooncake", document)
    [record] = json.loads(done.stdout)
    assert done.stderr == "" and list(record) == ["src_host", "dst_host", "endpoints", "partition_matchings"]
    assert (record["src_host"], record["dst_host"]) == ("0" * 30 + "62", "0" * 30 + "61")
    assert len(record["endpoints"]) == 15
    assert record["endpoints"][2] == {"src_dev": "mlx5_0", "dst_dev": "mlx5_2", "src_numa": 0, "dst_numa": 1,
                                      "bandwidth": round(395e9 / 8 / 2 ** 20, 2), "latency": 6.25}
    assert {key: [(pair["src_dev"][-1], pair["dst_dev"][-1]) for pair in pairs]
            for key, pairs in record["partition_matchings"].items() if key.startswith("0")} == {
        "0-0": [("0", "1"), ("1", "0")], "0-1": [("0", "2"), ("1", "3")]}
    assert desk.run("match", [record]).stdout == done.stdout


def test_mooncake_says_when_a_figure_is_not_its_own(desk):
    document = pair_report()
    document["results"] = [result(("a", 0), ("b", 0), test, 8, transport="tcp") for test in ("send_bw", "send_lat")]
    done = desk.run("export", "mooncake", document)
    assert json.loads(done.stdout)[0]["endpoints"][0]["latency"] == 2 * 10 and "TCP send_lat" in done.stderr
    del document["results"][1]
    # Mooncake's script stops at a null.
    assert "latency" not in json.loads(desk.run("export", "mooncake", document).stdout)[0]["endpoints"][0]
    assert "one way" in desk.run("export", "mooncake", document | {"bidirectional": True}, status=2).stderr


def test_mooncake_needs_distinct_machine_ids(desk):
    document = small_matrix()
    document["nodes"][1]["machine_id"] = document["nodes"][0]["machine_id"]
    assert "a,b share the machine id" in desk.run("export", "mooncake", document).stderr
    del document["nodes"][1]["machine_id"]
    assert "none for b" in desk.run("export", "mooncake", document, status=2).stderr


def test_merge_keeps_the_rest_and_replaces_only_when_told(desk):
    path = desk.folder / TOPOLOGY
    path.write_text(json.dumps(topology()))
    desk.run("export", "mooncake", small_matrix(), "--file", path)
    other, ours = json.loads(path.read_text())
    assert [other] == topology()
    path.write_text(json.dumps([ours | {"owner": "ops"}, other]))
    before = path.read_text()
    again = ["export", "mooncake", matrix_report([[4]]), "--file", path]
    assert "--overwrite" in desk.run(*again, status=2).stderr and path.read_text() == before
    desk.run(*again, "--overwrite")
    replaced, other = json.loads(path.read_text())
    assert [other] == topology() and replaced["owner"] == "ops" and len(replaced["endpoints"]) == 1


@pytest.mark.parametrize("answer, status, endpoints", [(b"Y\n", 0, 1), (b"\n", 2, 15)])
def test_a_terminal_is_asked(desk, answer, status, endpoints):
    desk.run("export", "mooncake", small_matrix(), "--file", TOPOLOGY)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = desk.run("export", "mooncake", matrix_report([[4]]), "--file", TOPOLOGY, status=status, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert "Replace it?" in done.stderr
    assert len(json.loads((desk.folder / TOPOLOGY).read_text())[0]["endpoints"]) == endpoints


def test_exports_wait_for_the_lock_and_lose_no_record(desk):
    with (desk.folder / f"{TOPOLOGY}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        exports = []
        for index in range(8):
            document = small_matrix()
            document["nodes"][0]["machine_id"] = f"{index:032}"
            command = desk.command("export", "mooncake", document, "--file", TOPOLOGY)
            exports.append(subprocess.Popen(command, cwd=desk.folder))
        with pytest.raises(subprocess.TimeoutExpired):
            exports[0].wait(0.5)
    assert [export.wait(60) for export in exports] == [0] * 8
    assert len(json.loads((desk.folder / TOPOLOGY).read_text())) == 8
    assert [name for name in os.listdir(desk.folder) if not name.startswith("saved")] == [TOPOLOGY]


def test_priority_matrix_prefers_near_and_healthy_nics(desk):
    document = scan_report(3, 4, slow=((1, 2),))
    for node in document["nodes"]:
        node["gpus"] = [{"pci": "0000:06:00.0", "nics": ["mlx5_1"]}, {"pci": "0000:86:00.0", "nics": ["mlx5_2"]}]
    assert json.loads(desk.run("export", "mooncake-nics", document, "--node", "gpu0001").stdout) == {
        "cpu:0": [["mlx5_0", "mlx5_1"], ["mlx5_3"]], "cpu:1": [["mlx5_3"], ["mlx5_0", "mlx5_1"]],
        "cuda:0": [["mlx5_1"], ["mlx5_0", "mlx5_3"]], "cuda:1": [[], ["mlx5_0", "mlx5_1", "mlx5_3"]]}
    for_all = desk.run("export", "mooncake-nics", document)
    assert "mlx5_2" not in for_all.stdout and "mlx5_2 is left out for all nodes" in for_all.stderr
    document["nodes"][2]["devices"][0]["numa_node"] = 1
    assert "--node" in desk.run("export", "mooncake-nics", document, status=2).stderr
    assert "gpu[0000-0002]" in desk.run("export", "mooncake-nics", document, "--node", "x", status=2).stderr
    desk.run("export", "mooncake-nics", pair_report(), "--file", "nics.json")
    assert json.loads((desk.folder / "nics.json").read_text())["cpu:1"] == [["mlx5_1"], ["mlx5_0"]]


@pytest.mark.parametrize("variables", [
    {"CUDA_VISIBLE_DEVICES": "0,1", "CUDA_STANDIN_GPUS": "0000:86:00.0,0000:46:00.0"},
    {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_STEP_GPUS": "2,1", "CUDA_STANDIN_GPUS": ""}], ids=["driver", "slurm"])
def test_priority_matrix_numbers_the_gpus_as_the_job_does(desk, build_dir, monkeypatch, variables):
    document = scan_report(3, 4)
    for node in document["nodes"]:
        node["gpus"] = [{"pci": f"0000:{bus}:00.0", "nics": [f"mlx5_{index}"]}
                        for index, bus in enumerate(("06", "46", "86"))]
    in_job = {"SLURMD_NODENAME": "gpu0001", "LD_PRELOAD": str(build_dir / "standins/libcuda.so.1")}
    for name, value in (in_job | variables).items():
        monkeypatch.setenv(name, value)
    done = desk.run("export", "mooncake-nics", document)
    assert {key: lists[0] for key, lists in json.loads(done.stdout).items() if "cuda" in key} == {
        "cuda:0": ["mlx5_2"], "cuda:1": ["mlx5_1"]}
    assert "for gpu0001 alone" in done.stderr
    refused = desk.run("export", "mooncake-nics", document, "--node=gpu0002", status=2)
    assert "run the export on gpu0002" in refused.stderr


def rails(desk, *arguments):
    document = json.loads(desk.run("export", "tent-rails", *arguments).stdout)
    return {key: [pair["local"][-1] + pair["remote"][-1] for pair in pairs] for key, pairs in document.items()}


def test_tent_rails_list_the_usable_pairs_and_one_remote_for_each_nic(desk):
    document = matrix_report([[1, 2], [2, 9], [None, 30]])
    assert rails(desk, document) == {"all": ["00", "01", "10", "11", "21"], "direct": ["01", "10", "21"]}
    assert rails(desk, document, "--node", "a") == {"all": ["00", "01", "10", "11", "12"], "direct": ["01", "10"]}
    link = slow_nic("a", 1) | {"kind": "link", "peer": {"node": "b", "device": "mlx5_0", "port": 1}}
    assert rails(desk, document | {"findings": [link, slow_nic("b", 2)]}) == {
        "all": ["00", "10", "11"], "direct": ["00", "11"]}


def sourced(desk, *arguments):
    lines = desk.run("export", "nccl", *arguments).stdout
    shell = subprocess.run(["sh", "-c", lines + "env"], cwd=desk.folder, env={}, capture_output=True, text=True,
                           timeout=60, check=True)
    return dict(line.split("=", 1) for line in shell.stdout.splitlines() if line.startswith(("NCCL", "UCX")))


def test_nccl_lines_have_the_healthy_nics(desk):
    document = scan_report(3, 3, slow=((1, 1),))
    assert sourced(desk, document) == {"NCCL_IB_HCA": "=mlx5_0:1,mlx5_2:1", "UCX_NET_DEVICES": "mlx5_0:1,mlx5_2:1",
                                       "UCX_IB_GID_INDEX": "3"}
    assert sourced(desk, document, "--node", "gpu0000")["UCX_NET_DEVICES"] == "mlx5_0:1,mlx5_1:1,mlx5_2:1"
    assert sourced(desk, pair_report(None, None))["UCX_NET_DEVICES"] == "mlx5_0:1"


def test_ucx_gid_index_only_where_one_is_right_everywhere(desk):
    document = pair_report()
    document["nodes"][1]["devices"][0]["gid_index"] = 5
    assert set(sourced(desk, document)) == {"NCCL_IB_HCA", "UCX_NET_DEVICES"}


def test_nccl_is_told_a_family_or_version_that_is_not_its_default(desk):
    def nccl_settings(address, address_type):
        document = pair_report()
        for node in document["nodes"]:
            for device in node["devices"]:
                device |= {"address": address, "address_type": address_type}
        for trial in document["results"]:
            trial["client"]["address"] = trial["server"]["address"] = address
        return {name: value for name, value in sourced(desk, document).items() if name.startswith("NCCL_IB_")
                and name != "NCCL_IB_HCA"}

    assert nccl_settings("192.0.2.1", "roce-v2") == {}
    assert nccl_settings("2001:db8::1", "roce-v1") == {"NCCL_IB_ADDR_FAMILY": "AF_INET6",
                                                       "NCCL_IB_ROCE_VERSION_NUM": "1"}


def test_a_list_has_only_the_link_type_with_the_most_bandwidth(desk):
    document = scan_report(3, 3)
    for node in document["nodes"]:
        node["devices"][0]["kind"] = "infiniband"
        for storage in node["devices"][1:]:
            storage["line_rate_gbps"] = 100
    assert sourced(desk, document) == {"NCCL_IB_HCA": "=mlx5_0:1", "UCX_NET_DEVICES": "mlx5_0:1"}
    done = desk.run("export", "mooncake-nics", document)
    assert "mlx5_1" not in done.stdout and "only infiniband NICs are listed, and not mlx5_1, mlx5_2" in done.stderr
    document["nodes"][0]["devices"][0]["kind"] = "roce"
    assert sourced(desk, document)["UCX_NET_DEVICES"] == "mlx5_1:1,mlx5_2:1"


def test_nccl_names_stay_text(desk):
    assert sourced(desk, with_awkward_names(pair_report()))["UCX_NET_DEVICES"] == f"{AWKWARD_DEVICE}:1,mlx5_1:1"
    assert not (desk.folder / "ran").exists()


def test_nothing_is_exported_without_a_healthy_nic_or_a_known_format(desk):
    done = desk.run("export", "nccl", matrix_report([[None]]), status=3)
    assert done.stdout == "" and "no healthy NIC" in done.stderr
    assert "tent-rails" in desk.run("export", "mpi", pair_report(), status=2).stderr
