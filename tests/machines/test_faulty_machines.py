"""Each fault on each modelled machine that can have it: the report names that part and no other."""

import pytest

from standins.verbs.machines import MACHINES

# A dead link costs a few timeouts. A modelled card never waits for a core, so a short one is safe.
QUICK = "--timeout=150ms"
NEWEST = ["gb300", "gb300_virtual", "multi_plane_xdr", "multi_plane_roce"]
SEVERAL_RAILS = [name for name, model in MACHINES.items() if len(model(1).fabric_ports()) > 1]
WITH_PCIE = [name for name, model in MACHINES.items() if model(1).ports[0].pcie]
WITH_SWITCHES = [name for name, model in MACHINES.items() if model(1).uplinks]
# Its planes are measured in turn, and half an uplink still carries one, so there that is only a warning.
WITH_SWITCHES.remove("multi_plane_roce")


def machines(names, *usual):
    return pytest.mark.parametrize("machine", [pytest.param(name, marks=[] if name in usual else [pytest.mark.slow])
                                               for name in names])


def findings(probe):
    assert probe.status == 1, probe.text
    return [(finding["kind"], finding.get("node"), finding.get("device")) for finding in probe.report["findings"]]


def words_of(finding):
    return " ".join([finding["reason"], *finding.get("evidence", [])])


@machines(MACHINES, "gb300")
@pytest.mark.parametrize("fault, codes", [({"dead": True}, {"unreachable"}), ({"speed": 0.5}, {"slow"}),
                                          ({"loss": 0.005}, {"slow", "lossy"})], ids=["dead", "half-speed", "lossy"])
def test_a_bad_nic_is_named_with_its_card(models, machine, fault, codes):
    cluster = models(machine, 5)
    port = cluster.nodes["n3"].fabric_ports()[-1]
    vars(port).update(fault)
    if port.hidden_gbps and port.speed < 1:  # half of this link would still carry nearly all that host memory gives
        port.speed *= port.hidden_gbps / port.gbps
    probe = cluster.probe(QUICK)
    assert findings(probe) == [("nic", "n3", port.name)]
    (finding,) = probe.report["findings"]
    assert finding["code"] in codes and probe.report["exclude"] == "n3"
    identity = ("board MODEL_0001", "firmware 28.39.1002", cluster.trees["n3"].pci_folders[port.name].name, "serial SN")
    assert all(part in words_of(finding) for part in identity)


@machines(WITH_PCIE, "cpu_node")
@pytest.mark.parametrize("count", [2, 5])
def test_a_nic_with_a_narrow_link_is_named(models, machine, count):
    cluster = models(machine, count)
    port = cluster.nodes["n2"].ports[0]
    port.pcie.width = 2
    probe = cluster.probe(QUICK)
    # Where verbs run on the CPU, only a third node can show what a good card reaches.
    named = probe.report["warnings" if port.cpu_gbps and count == 2 else "findings"]
    assert [(each["kind"], each["node"], each["device"], each["port"]) for each in named] == [
        ("nic", "n2", port.name, each.number) for each in cluster.nodes["n2"].ports if each.name == port.name]
    assert all("x2" in words_of(each) for each in named)


@machines(WITH_SWITCHES, "gb300")
@pytest.mark.parametrize("count", [2, 5])
def test_a_narrow_uplink_is_named_with_each_nic_below_it(models, machine, count):
    cluster = models(machine, count)
    node = cluster.nodes["n2"]
    node.uplinks[1].width //= 2
    probe = cluster.probe(QUICK)
    assert sorted(findings(probe)) == sorted(("nic", "n2", port.name) for port in node.ports if port.switch == 1)
    assert all("switch 0000:21:00.0" in words_of(finding) for finding in probe.report["findings"])


@machines(NEWEST, "gb300_virtual")
@pytest.mark.parametrize("count", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_a_port_that_trained_at_half_its_rate_is_a_fault_although_pcie_hides_it(models, machine, count):
    cluster = models(machine, count)
    port = cluster.nodes["n2"].fabric_ports()[1]
    port.gbps /= 2
    port.rate = f"{port.gbps:g} Gb/sec (2X {port.rate[-4:]}"
    probe = cluster.probe()
    assert findings(probe) == [("nic", "n2", port.name)] and probe.report["exclude"] == "n2"
    (finding,) = probe.report["findings"]
    assert finding["port"] == port.number and f"Its link runs at {port.gbps:g}" in words_of(finding)


@machines(NEWEST, "multi_plane_xdr")
def test_a_card_whose_cable_is_out_is_named_by_a_scan_and_by_the_check(models, machine):
    cluster = models(machine, 3)
    node = cluster.nodes["n2"]
    ports = [port for port in node.ports if port.name == node.fabric_ports()[-1].name]
    for port in ports:
        port.down = True
    probe = cluster.probe()
    assert findings(probe) == [("nic", "n2", port.name) for port in ports] and not probe.report["warnings"]
    good = sum(not port.down for port in node.ports)
    checked = cluster.on("n2", ["rdma-probe", "check", f"--ports={good + len(ports)}", "--no-counters"])
    down = "; ".join(f"{port.name}:{port.number} is down" for port in ports)
    assert checked.stdout.endswith(f": {good} of {good + len(ports)} expected ports are good; {down}\n")


@pytest.mark.parametrize("fault, code", [({"down": True}, "port-down"),
                                         pytest.param({"dead": True}, "unreachable", marks=pytest.mark.slow)])
def test_a_dead_plane_of_a_roce_card_is_named_and_no_port_that_never_worked(models, fault, code):
    cluster = models("multi_plane_roce", 3)
    vars(cluster.nodes["n2"].port("roce_r5", 9)).update(fault)
    probe = cluster.probe(QUICK, "--dev=roce_r5")
    (finding,) = probe.report["findings"]
    assert [finding[key] for key in ("code", "node", "device", "port")] == [code, "n2", "roce_r5", 9]
    assert not probe.report["warnings"] and "Ports 1,2,4,5,7,8,10,11 of" in " ".join(probe.report["notes"])


def test_a_plane_of_an_xdr_port_that_loses_its_share_of_the_packets_is_named(models):
    cluster = models("multi_plane_xdr", 3)
    port = cluster.nodes["n2"].ports[6]
    port.loss = 1 / port.planes
    assert findings(cluster.probe(QUICK, "--dev=mlx5_5,mlx5_6")) == [("nic", "n2", port.name)]


@pytest.mark.parametrize("count", [2, 4])
def test_nics_that_fill_their_sockets_memory_together_are_no_fault(models, count):
    """Each has an eighth of 250 GB/s for both ways, which is a third of its link."""
    cluster = models("dgx_h100", count)
    for node in cluster.nodes.values():
        node.memory_gbps = 2000
    probe = cluster.probe()
    assert (probe.status, probe.report["findings"]) == (0, []), probe.text
    retests = sum(result.get("retest", False) for result in probe.report["results"])
    warnings = len(probe.report["warnings"])
    # Each link is measured again once in each direction, and good ones beside them.
    assert retests <= 2 * (2 * 8 * count) and warnings <= 1


def test_a_gpu_that_lost_lanes_gets_a_warning(models):
    for machine in ("dgx_h100", "mi300x_with_broadcom"):
        cluster = models(machine, 2)
        cluster.nodes["n2"].gpus[5].pcie.width = 4
        probe = cluster.probe()
        (warning,) = probe.report["warnings"]
        assert (probe.status, warning["code"], warning["node"]) == (0, "degraded-pcie", "n2")
        assert f"GPU {cluster.trees['n2'].gpu_addresses[5]} is x4, not x16" in warning["reason"]


@pytest.mark.parametrize("count", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_a_dead_bond_member_is_named(models, count):
    cluster = models("bonded_roce", count)
    cluster.nodes["n2"].ports[3].members_up[1] = False
    probe = cluster.probe()
    assert findings(probe) == [("nic", "n2", "mlx5_bond_3")]
    assert "bond3 has lost eth3p1" in probe.report["findings"][0]["reason"]


def test_a_member_that_no_node_has_cabled_is_only_a_warning(models):
    cluster = models("bonded_roce", 2)
    for node in cluster.nodes.values():
        node.ports[3].members_up[1] = False
    probe = cluster.probe()
    assert probe.status == 0 and {warning["code"] for warning in probe.report["warnings"]} == {"degraded-bond"}


@machines(SEVERAL_RAILS, "hgx_with_roce")
def test_a_dead_rail_is_named(models, machine):
    cluster = models(machine, 5)
    for node in cluster.nodes.values():
        node.ports[2].dead = True
    assert findings(cluster.probe(QUICK)) == [("rail", None, cluster.nodes["n1"].ports[2].name)]


@machines(["dgx_h100", "mi300x_with_broadcom"], "dgx_h100")
def test_another_jobs_traffic_convicts_no_nic(models, machine):
    cluster = models(machine, 5)
    cluster.nodes["n3"].ports[0].foreign_gbps = 200
    probe = cluster.probe()
    assert not probe.report["findings"] and "busy" in [warning["code"] for warning in probe.report["warnings"]]


@machines(["gb300", "dgx_h100", "bonded_roce"], "gb300")
def test_dips_like_those_of_real_cards_convict_no_nic(models, machine):
    cluster = models(machine, 8)
    for node in cluster.nodes.values():
        for port in node.ports:
            port.dips = 0.05
    assert cluster.probe().status == 0
