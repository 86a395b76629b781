"""Each test and setting over SRD. Every run also fails if the stand-in had to refuse anything."""

import pytest

from standins.efa.machine import MAX_SEND_BYTES, Efa

GENERATIONS = {
    "write": (Efa(), ["write", "read", "send"]),
    "no-write": (Efa(write=False), ["read", "send"]),
    "send-only": (Efa(write=False, read=False, rnr_retry=False, events=False), ["send"]),
}
ALL_TESTS = "--test=write_bw,write_lat,read_bw,read_lat,send_bw,send_lat"


def every_test_of(verbs):
    return [f"{verb}_{kind}" for verb in verbs for kind in ("bw", "lat")]


@pytest.mark.parametrize("generation", GENERATIONS)
def test_every_test_of_a_device_passes_verification(cluster, generation):
    efa, verbs = GENERATIONS[generation]
    tests = every_test_of(verbs)
    results = cluster.add_nodes(2, efa).probe(f"--test={','.join(tests)}", "--verify", "--iters=64").healthy_results()
    assert sorted(result["test"] for result in results) == sorted(tests)
    for result in results:
        assert result["transport"] == "srd"
        assert result["verified_bytes"] >= 64 * result["size_bytes"]


@pytest.mark.parametrize("options", [
    "--qps=3 --size=1,3,32,33,4K",
    "--bidirectional",
    "--completion=event",
    "--semantic=delivery --qps=2",
    "--semantic=transmit",
    "--post-list=16 --cq-mod=16 --tx-depth=64 --size=1K",
    "--tx-depth=1 --rx-depth=1",
    "--tx-depth=65536 --rx-depth=65536 --size=64",
    "--inline=220 --size=32,64",
])
def test_settings_hold_on_srd(cluster, options):
    probe = cluster.add_nodes(2).probe(ALL_TESTS, "--verify", "--iters=24", "--warmup=4", *options.split())
    assert len({result["test"] for result in probe.healthy_results()}) == 6
    for result in probe.results():
        ways = 2 if probe.report.get("bidirectional") and result["test"].endswith("_bw") else 1
        assert result["messages"] == 24 * result["qps"] * ways


def test_settings_that_srd_lacks_are_named_and_left_out(cluster):
    options = ["--rdma-cm", "--post-api=list", "--pkey-index=1", "--sl=3", "--mtu=1024", "--outstanding-reads=2"]
    for result in cluster.add_nodes(2).probe("--iters=10", *options).healthy_results():
        (note,) = [note for note in result["notes"] if "SRD" in note]
        assert all(option.strip("-").split("=")[0] in note for option in options)


@pytest.mark.parametrize("test", ["send_bw", "send_lat"])
def test_a_sender_never_outruns_a_device_without_rnr_retry(cluster, test):
    cluster.add_node(Efa(rnr_retry=False, delay_us=0, receive_stall_ms=20))
    cluster.add_node(Efa(rnr_retry=False, delay_us=0))
    probe = cluster.probe(f"--test={test}", "--semantic=transmit", "--size=8", "--rx-depth=16", "--iters=200")
    assert probe.healthy_results()[0]["messages"] == 200


def test_events_on_a_device_without_them_point_at_polling(cluster):
    probe = cluster.add_nodes(2, Efa(events=False)).probe("--completion=event")
    assert probe.status == 3
    assert "--completion poll" in probe.text


def test_bandwidth_is_the_rate_of_the_link(cluster):
    cluster.add_nodes(2, Efa(mbit=100))
    for result in cluster.probe("--test=write_bw,read_bw,send_bw", "--iters=40").healthy_results():
        assert 0.025 < result["bandwidth_gbps"] <= 0.1, result["test"]


def test_no_latency_is_below_the_delay_of_the_link(cluster):
    """The stand-in lets a write's last byte arrive at once, and the rest only after the delay."""
    cluster.add_nodes(2, Efa(delay_us=5000))
    for result in cluster.probe("--test=write_lat,read_lat,send_lat", "--size=64", "--iters=10").healthy_results():
        assert result["latency_us"]["min"] >= 4900, result["test"]


def test_a_slow_link_gets_more_time_for_its_latency(cluster):
    [result] = cluster.add_nodes(2, Efa(delay_us=5000)).probe("--test=read_lat").healthy_results()
    assert result["duration_s"] >= 0.5 and not result["steady"]


def test_counters_account_for_every_message_though_they_overtake_each_other(cluster):
    count = 48
    options = ["--test=write_bw,read_bw,send_bw", "--size=2K,4K,8K", f"--iters={count}", "--warmup=0", "--tx-depth=16"]
    names = {"write_bw": ("rdma_write_bytes", "rdma_write_recv_bytes"),
             "read_bw": ("rdma_read_bytes", "rdma_read_resp_bytes"),
             "send_bw": ("send_bytes", "recv_bytes")}
    for result in cluster.add_nodes(2, Efa(mbit=100)).probe(*options).healthy_results():
        sent, received = names[result["test"]]
        assert result["messages"] == count
        assert result["counters"]["client"][sent] == count * result["size_bytes"]
        assert result["counters"]["server"][received] == count * result["size_bytes"]


@pytest.mark.parametrize("test", ["read_bw", "read_lat"])
@pytest.mark.parametrize("options, least_uncounted", [([], 2), (["--warmup=50", "--iters=10"], 50)])
def test_a_warm_up_is_sent_and_not_counted(cluster, test, options, least_uncounted):
    [result] = cluster.add_nodes(2).probe(f"--test={test}", *options).healthy_results()
    assert result["counters"]["client"]["rdma_read_wrs"] >= result["messages"] + least_uncounted


def test_a_default_run_gives_its_share_of_the_line_rate(cluster):
    probe = cluster.add_nodes(2).probe("--test=write_bw")
    [result] = probe.healthy_results()
    line_rate_gbps = probe.report["nodes"][0]["devices"][0]["line_rate_gbps"]
    assert result["line_rate_percent"] == pytest.approx(100 * result["bandwidth_gbps"] / line_rate_gbps, abs=0.01)


def test_default_sizes_follow_the_device(cluster):
    cluster.add_nodes(2, Efa(max_rdma_bytes=32 << 10))
    results = cluster.probe("--test=send_bw,write_bw,read_bw", "--iters=10").healthy_results()
    assert {result["test"]: result["size_bytes"] for result in results} == {
        "send_bw": MAX_SEND_BYTES, "write_bw": 32 << 10, "read_bw": 32 << 10}


def test_a_sweep_stops_at_the_limits_and_says_so(cluster):
    """The buffers are whole multiples of 64 KiB here, which as a receive's length would be cut to nothing."""
    cluster.add_nodes(2, Efa(mbit=4000))
    probe = cluster.probe(ALL_TESTS, "--size=8K,1M,8M", "--iters=2", "--warmup=0", "--verify")
    for result in probe.healthy_results():
        assert result["size_bytes"] in ((8 << 10,) if result["test"].startswith("send") else (8 << 10, 1 << 20))
    assert len(probe.results()) == 10
    assert any("send_bw" in note and "limit" in note for note in probe.report["notes"])


def test_a_send_above_the_limit_is_bad_usage(cluster):
    probe = cluster.add_nodes(2).probe("--test=send_bw", f"--size={MAX_SEND_BYTES + 1}")
    assert probe.status == 2
    assert "can be at most" in probe.text


def test_a_soak_loads_every_nic_both_ways(cluster):
    probe = cluster.add_nodes(2, Efa()).probe("soak", "--duration=2s")
    assert (probe.status, probe.report["findings"]) == (0, []), probe.text
    nics = probe.report["soak"]["nics"]
    assert len(nics) == 2 and all(nic["send_gbps"] > 0 and nic["receive_gbps"] > 0 for nic in nics), probe.text
