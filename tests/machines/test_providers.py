"""How the modelled cards are driven, and what their counters say."""

import json

import pytest

from standins import ANY_SPEED

SHORT = ["--iters=200", "--warmup=0"]


def first_port(cluster):
    return f"--dev={cluster.nodes['n1'].ports[0].name}"


@pytest.mark.parametrize("machine, tests", [("dgx_h100", 8), ("mi300x_with_broadcom", 8), ("aws_p5", 6)])
def test_every_test_moves_the_right_bytes_on_each_provider(models, machine, tests):
    """Broadcom's stand-in fails the run on an ibv_wr_* batch."""
    cluster = models(machine, 2)
    results = cluster.probe("--test=all", "--verify", first_port(cluster), *SHORT,
                            env={"RDMA_PROBE_CONFIG": str(ANY_SPEED)}).healthy_results()
    assert len({result["test"] for result in results}) == tests
    assert all(result["verified_bytes"] > 0 for result in results)


def test_ends_that_share_only_a_limited_key_are_told_so(models):
    cluster = models("dgx_h100_with_partitions", 2)
    cluster.nodes["n2"].ports[0].pkeys = (0x7FFF, 0x8099)
    for node in cluster.nodes.values():
        node.nccl_conf = ""
    probe = cluster.probe(first_port(cluster))
    assert probe.status == 1
    assert all(words in probe.report["results"][0]["error"] for words in ("no partition", "0x8012", "0x8099"))


@pytest.mark.parametrize("options, env, status", [
    ([], {"NCCL_IB_PKEY": "0"}, 1), (["--pkey-index=1"], {"NCCL_IB_PKEY": "0"}, 0), (["--pkey-index=9"], {}, 3)])
def test_the_jobs_partition_is_taken_unless_an_option_names_another(models, options, env, status):
    cluster = models("dgx_h100", 2)
    for node in cluster.nodes.values():
        node.ports[0].pkeys = (0x7FFF, 0x8012)
    assert cluster.probe(first_port(cluster), *options, env=env).status == status


def test_a_partition_that_nccl_would_not_find_gets_one_warning(models):
    cluster = models("dgx_h100_with_partitions", 3)
    cluster.nodes["n1"].nccl_conf = cluster.nodes["n3"].nccl_conf = ""
    probe = cluster.probe()
    (warning,) = probe.report["warnings"]
    assert (probe.status, warning["code"]) == (0, "misconfigured")
    assert "n[1,3]" in warning["reason"] and "0x8012" in warning["reason"] and "NCCL_IB_PKEY" in warning["next_step"]


def test_ports_behind_infiniband_routers_are_reached_by_their_routable_lids(models):
    cluster = models("cpu_node", 4)
    for number, node in enumerate(cluster.nodes.values()):
        vars(node.ports[0]).update(subnet=1 + number // 2, routable_lid=0xA000 + number)
    probe = cluster.probe()
    assert {result["client"]["gid_index"] for result in probe.healthy_results()} == {1}
    assert not probe.report["warnings"]


@pytest.mark.parametrize("env, status", [({}, 0), ({"NCCL_IB_ECE_ENABLE": "0"}, 1)])
def test_cards_agree_on_their_extensions_as_under_nccl(models, env, status):
    """Ends whose options differ do not reach each other, and these cards need some to fill their links."""
    cluster = models("cpu_node", 2)
    for node, offered in zip(cluster.nodes.values(), (0b011, 0b110)):
        vars(node.ports[0]).update(ece=offered, speed_without_ece=0.5)
    assert cluster.probe(env=env).status == status


def test_a_cards_own_refusal_to_connect_blames_no_cable(models):
    cluster = models("hgx_with_roce", 2)
    probe = cluster.probe(first_port(cluster), "--sl=9")
    assert probe.status == 3 and not probe.report["findings"]
    assert {result["error_kind"] for result in probe.report["results"]} == {"setup"}


def test_a_longer_timeout_is_not_cut_short_by_the_card(models):
    cluster = models("dgx_h100", 2)
    cluster.nodes["n2"].ports[0].dead = True
    probe = cluster.probe(first_port(cluster), "--timeout=1300ms")
    assert "no answer for 1.3 s" in probe.report["results"][0]["error"]


@pytest.mark.parametrize("machine, counter", [("dgx_h100", "port_xmit_bytes"), ("aws_p5", "tx_bytes")])
def test_a_port_counts_the_bytes_that_were_sent(models, machine, counter):
    cluster = models(machine, 2)
    (result,) = cluster.probe(first_port(cluster), "--test=write_bw", *SHORT).healthy_results()
    assert result["counters"]["client"][counter] == pytest.approx(200 * 65536 * 1.007, rel=0.002)


@pytest.mark.parametrize("machine, resent", [("hgx_with_roce", "packet_seq_err"),
                                             ("mi300x_with_broadcom", "seq_err_naks_rcvd")])
def test_a_bad_cable_shows_in_the_drivers_and_in_ethtools_counters(models, machine, resent):
    cluster = models(machine, 2)
    cluster.nodes["n1"].ports[0].loss = 0.005
    report = cluster.probe(first_port(cluster), "--test=write_bw").report
    counters = report["results"][0]["counters"]
    assert counters["client"][resent] > 0 and resent in report["counter_meanings"]
    assert counters["server"]["fec_uncorrected_errors"] > 0 and counters["server"]["rx_crc_errors"] > 0


def test_devices_shows_the_gid_of_the_job_and_the_mtu_of_infiniband(models):
    def first(machine):
        return json.loads(models(machine, 1).on("n1", ["rdma-probe", "devices", "--json"]).stdout)["devices"][0]

    assert first("hgx_with_roce")["gid_index"] == 5
    assert first("dgx_h100")["mtu_bytes"] == 4096
