"""A default run on each modelled machine, with nothing wrong."""

import pytest

MACHINES = ["dgx_h100", "dgx_h100_with_partitions", "hgx_with_roce", "mi300x_with_broadcom", "gb300", "hgx_b200"]


def assert_healthy_and_true(cluster, probe):
    results = probe.healthy_results()
    assert (probe.report["verdict"], probe.report["warnings"]) == ("healthy", []), probe.text
    loaded = set()
    for result in results:
        ends = [(result[end]["node"], result[end]["device"]) for end in ("server", "client")]
        nodes = [(cluster.nodes[node], cluster.nodes[node].port(device)) for node, device in ends]
        if "bandwidth_gbps" in result:
            loaded.update(ends)
            true_gbps = min(node.host_gbps(port) for node, port in nodes)
            assert result["bandwidth_gbps"] == pytest.approx(true_gbps, rel=0.02)
        else:
            assert result["latency_us"]["median"] == pytest.approx(sum(port.latency_us for _, port in nodes) + 0.1,
                                                                   rel=0.02)
    assert loaded == {(name, port.name) for name, node in cluster.nodes.items() for port in node.fabric_ports()}


def shapes(*usual):
    return [pytest.param(count, exclusive, marks=[] if (count, exclusive) in usual else [pytest.mark.slow])
            for count in (2, 8) for exclusive in (False, True)]


@pytest.mark.parametrize("count, exclusive", shapes((2, False), (8, True)))
@pytest.mark.parametrize("machine", MACHINES)
def test_a_healthy_machine_passes_with_the_models_figures(models, make_namespaces, machine, count, exclusive):
    cluster = models(machine, count)
    assert_healthy_and_true(cluster, cluster.srun(make_namespaces(8), exclusive=exclusive))
