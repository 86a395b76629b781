"""A default run on each modelled machine, with nothing wrong."""

import pytest

from standins.verbs.machines import MACHINES


def assert_healthy_and_true(cluster, probe):
    results = probe.healthy_results() + probe.results("reverse")
    assert (probe.report["verdict"], probe.report["warnings"]) == ("healthy", []), probe.text
    shares = {}
    for result in results:
        ends = [(result[end]["node"], result[end]["device"], result[end]["port"]) for end in ("server", "client")]
        nodes = [(cluster.nodes[node], cluster.nodes[node].port(device, number)) for node, device, number in ends]
        if "latency_us" in result:
            true_us = sum(port.latency_us for _, port in nodes) + 0.1
            assert result["latency_us"]["median"] == pytest.approx(true_us, rel=0.02)
            continue
        share = result["bandwidth_gbps"] / min(node.host_gbps(port) for node, port in nodes)
        for end in ends:
            shares.setdefault(end, []).append(share)
    assert set(shares) == {(name, port.name, port.number) for name, node in cluster.nodes.items()
                           for port in node.fabric_ports()}
    for (node, device, _), own in shares.items():
        # Once in a while a bond's hash leaves part of a member idle, so there only the best result must be true.
        bonded = len(cluster.nodes[node].port(device).members_up) > 1
        assert all(share == pytest.approx(1, rel=0.02) for share in ([max(own)] if bonded else own))


def shape(machine, count, exclusive):
    usual = (count, exclusive) == (2, False) or (count == 8 and exclusive and machine in ("dgx_h100", "gb300"))
    return pytest.param(machine, count, exclusive, marks=[] if usual else [pytest.mark.slow])


@pytest.mark.parametrize("machine, count, exclusive", [shape(machine, count, exclusive) for machine in MACHINES
                                                       for count in (2, 8) for exclusive in (False, True)])
def test_a_healthy_machine_passes_with_the_models_figures(models, make_namespaces, machine, count, exclusive):
    cluster = models(machine, count)
    assert_healthy_and_true(cluster, cluster.srun(make_namespaces(8), exclusive=exclusive))
