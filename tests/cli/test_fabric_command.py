"""`rdma-probe fabric` on made-up fabrics, healthy and with planted faults, and on real ones."""

import lzma
import random
from collections import Counter

import pytest

from fabric_designs import DESIGNS
from node_programs import NodePrograms
from standins.fabric_maps import CONNECTX_6, UNNAMED, Fabric, fat_tree


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def audit(programs, tmp_path):
    def run(text, status):
        (tmp_path / "map").write_text(text)
        return programs.json("fabric", tmp_path / "map", status=status)

    return run


@pytest.fixture
def faults(audit):
    """The code and these fields of each finding."""
    return lambda fabric, *fields: [(each["code"], *map(each.get, fields))
                                    for each in audit(fabric.dump(), 1)["findings"]]


def designs(*but):
    return pytest.mark.parametrize("design", [name for name in DESIGNS if name not in but])


ONE_TIER = ("one_switch", "one_switch_for_each_rail")
NO_RAILS = ("one_switch", "top_of_rack", "one_nic", "three_tiers", "three_tiers_with_hosts_on_spines",
            "three_tiers_with_an_empty_pod")


@designs()
def test_a_healthy_fabric_raises_nothing(audit, design):
    document = audit(DESIGNS[design]().dump(), 0)
    assert (document["schema"], document["findings"]) == ("rdma-probe-fabric/1", [])


@designs("one_switch_for_each_rail")  # which is several subnets
def test_a_healthy_fabric_raises_nothing_without_the_models_that_ports_leaves_out(audit, design):
    assert audit(DESIGNS[design]().ports(), 0)["findings"] == []


@pytest.mark.parametrize("design, tiers", [("one_switch", [1]), ("rails", [32, 8]), ("three_tiers", [16, 16, 8]),
                                           ("storage_and_management", [12, 4]), ("partly_filled_leaves", [24, 4]),
                                           ("three_tiers_with_hosts_on_spines", [6, 12, 8]),
                                           ("three_tiers_with_an_empty_pod", [6, 12, 8]), ("side_switches", [14, 4])])
def test_tiers_follow_from_the_cables(audit, design, tiers):
    assert audit(DESIGNS[design]().dump(), 0)["switches_in_tier"] == tiers


@pytest.mark.parametrize("leaves, bundle, reached, cables, hosts", [
    (4, 9, 2, 1, 6), (4, 9, 3, 1, 1), (3, 9, 2, 2, 0), (4, 9, 1, 1, 30), (4, 9, 2, 1, 30), (4, 1, 2, 1, 1),
    (4, 1, 1, 1, 0), (8, 4, 2, 4, 3), (2, 9, 2, 1, 6), (5, 1, 3, 1, 6)])
def test_a_switch_that_hangs_from_leaves_is_no_spine(audit, leaves, bundle, reached, cables, hosts):
    fabric = fat_tree(leaves, 16, 1, spines=2, bundle=bundle)
    side = fabric.switch()
    fabric.uplink(side, fabric.leaves[:reached], cables)
    for number in range(hosts):
        fabric.host(f"login{number}", [side])
    document = audit(fabric.dump(), 0)
    assert document["switches_in_tier"] == [leaves + 1, 2]
    assert document["notes"] == [f"these switches hang from leaves and have no uplinks, and were taken to be built so: "
                                 f"{side.description}"]
    if bundle > 1:  # Its cable does not make up for an uplink either.
        leaf = fabric.leaves[0]
        fabric.unplug(leaf, leaf.ports_to(fabric.spines[0])[0])
        assert [(each["switch_name"], each["expected"]) for each in audit(fabric.dump(), 1)["findings"]] == [
            (leaf.description, 2 * bundle)]


def test_a_switch_that_hangs_from_two_pods_does_not_make_them_one(audit):
    fabric = Fabric()
    cores = [fabric.switch(), fabric.switch()]
    for _ in range(2):
        spines = [fabric.switch(), fabric.switch()]
        for spine in spines:
            fabric.uplink(spine, cores, 4)
        for _ in range(3):
            fabric.add_group(16, 1, spines=spines, bundle=4)
    fabric.add_group(4, 1, spines=fabric.leaves[::3], bundle=1, family="login")
    assert audit(fabric.dump(), 0)["switches_in_tier"] == [7, 4, 2]


@pytest.mark.parametrize("hosts", [4, 16])
def test_a_leaf_with_few_hosts_stays_one_beside_a_full_switch_that_hangs_from_it(audit, hosts):
    fabric = fat_tree(3, hosts, 1, spines=2)
    leaf, = fabric.add_group(4, 1, spines=fabric.spines)
    fabric.add_group(20, 1, spines=[leaf], family="old")
    assert audit(fabric.dump(), 0)["switches_in_tier"] == [5, 2]


def test_a_last_spine_that_takes_the_remaining_uplinks_is_one(audit):
    fabric = fat_tree(6, 16, 1, spines=2, bundle=4)
    last = fabric.switch()
    for leaf in fabric.leaves[:2]:
        fabric.unplug(leaf, max(leaf.cables))
        fabric.uplink(leaf, [last])
    assert audit(fabric.dump(), 0)["switches_in_tier"] == [6, 3]


@pytest.mark.parametrize("lost, hosts", [(1, 2), (4, 0)])
def test_a_spine_that_has_lost_leaves_is_still_one(faults, lost, hosts):
    fabric = fat_tree(8, 16, 1, bundle=1)
    spine = fabric.spines[0]
    for number in range(hosts):
        fabric.host(f"store{number}", [spine])
    for leaf in fabric.leaves[:lost]:
        fabric.unplug(leaf, *leaf.ports_to(spine))
    assert faults(fabric, "toward") == [("missing-uplinks", [spine.description])] * lost


@pytest.mark.parametrize("pods, filled, tiers", [(2, 1, [4, 8, 8]), (4, 2, [8, 16, 8])])
def test_pods_without_hosts_are_under_the_cores(audit, pods, filled, tiers):
    fabric = fat_tree(2, 8, 1, pods=pods)
    for nics in list(fabric.hosts.values())[16 * filled:]:
        fabric.unplug(nics[0])
    assert audit(fabric.dump(), 0)["switches_in_tier"] == tiers


def test_an_empty_switch_on_one_spine_is_no_third_tier(audit):
    fabric = fat_tree(4, 16, 1)
    fabric.uplink(fabric.switch(), fabric.spines[:1], 2)
    assert audit(fabric.dump(), 0)["switches_in_tier"] == [5, 4]


@designs(*NO_RAILS)
def test_two_cables_of_a_host_swapped(faults, design):
    fabric = DESIGNS[design]()
    fabric.swap(*fabric.hosts["gpu002"][:2])
    assert faults(fabric, "node", "devices") == [("swapped-cables", "gpu002", ["mlx5_0", "mlx5_1"])]


@designs(*ONE_TIER, "small_rails", "one_nic")
def test_cables_of_two_hosts_swapped(faults, design):
    fabric = DESIGNS[design]()
    other = "gpu017" if design == "rails" else "gpu013"
    fabric.swap(fabric.hosts["gpu002"][1], fabric.hosts[other][1])
    assert faults(fabric, "node", "peer_node") == [("swapped-cables", "gpu002", other),
                                                   ("swapped-cables", other, "gpu002")]


def test_one_cable_on_the_wrong_rail_is_named_and_one_on_the_next_leaf_of_its_rail_is_not(faults):
    fabric = fat_tree(2, 8, 4)
    for name, leaf in (("gpu002", 1), ("gpu005", 4)):
        fabric.unplug(fabric.hosts[name][0])
        fabric.cable(fabric.leaves[leaf], fabric.hosts[name][0])
    assert faults(fabric, "node", "devices") == [("swapped-cables", "gpu002", ["mlx5_0"])]


@designs("one_nic")
def test_a_missing_nic(faults, design):
    fabric = DESIGNS[design]()
    leaf, _ = fabric.unplug(fabric.hosts["gpu003"][1])
    assert faults(fabric, "node", "devices", "switch_name") == [("missing-nic", "gpu003", ["mlx5_1"], leaf.description)]


def test_a_missing_nic_is_no_swap_when_the_others_are_numbered_anew(faults):
    fabric = fat_tree(2, 8, 4)
    leaf, _ = fabric.unplug(fabric.hosts["gpu003"][0])
    for number, nic in enumerate(fabric.hosts["gpu003"][1:]):
        nic.description = f"gpu003 mlx5_{number}"
    assert faults(fabric, "node", "switch_name") == [("missing-nic", "gpu003", leaf.description)]


def with_a_host_that_lacks_a_nic(layout):
    """gpu003 lacks a NIC. Also gives the leaf where it was, and one in another rack."""
    if layout == "dead leaf":
        fabric = fat_tree(3, 4, 4)
        leaf = fabric.leaves[2]
        for nics in list(fabric.hosts.values())[:4]:
            fabric.unplug(nics[2])
    else:
        fabric = fat_tree(3, 8, 4)
        if layout == "any order":
            for number, nics in enumerate(fabric.hosts.values()):
                for place, nic in enumerate(nics):
                    nic.description = f"{nic.description.split()[0]} mlx5_{place + 4 * (number % 4)}"
        leaf, _ = fabric.unplug(fabric.hosts["gpu003"][2])
    return fabric, leaf, fabric.add_group(0, 1, spines=fabric.spines)[0]


def add_unnamed(fabric, leaves, **options):
    name = f"unnamed{len(fabric.hosts)}"
    fabric.host(name, leaves, **options)
    for nic in fabric.hosts[name]:
        nic.description = UNNAMED


@pytest.mark.parametrize("layout", ["rails", "any order", "dead leaf"])
def test_only_an_unnamed_adapter_where_the_nic_belongs_excuses_it(audit, faults, layout):
    fabric, leaf, far_leaf = with_a_host_that_lacks_a_nic(layout)
    add_unnamed(fabric, [far_leaf])
    add_unnamed(fabric, fabric.leaves[4:8])
    add_unnamed(fabric, [leaf], model=CONNECTX_6)
    found = faults(fabric, "node")
    assert ("missing-nic", "gpu003") in found and len(found) == (4 if layout == "dead leaf" else 1)
    for _ in found:
        add_unnamed(fabric, [leaf])
    assert "unless it is one of the unnamed adapters: gpu" in "".join(audit(fabric.dump(), 0)["notes"])


def test_a_group_without_names_does_not_excuse_a_dead_leaf(faults):
    fabric = fat_tree(3, 4, 4)
    fabric.power_off(fabric.leaves[2])
    for nics in list(fabric.hosts.values())[8:]:
        for nic in nics:
            nic.description = UNNAMED
    assert faults(fabric, "node") == [("missing-nic", f"gpu00{n}") for n in range(1, 5)]


@pytest.mark.parametrize("groups", [2, 4])
def test_the_hosts_of_a_dead_leaf_each_lack_a_nic(faults, groups):
    fabric = fat_tree(groups, 4, 4)
    fabric.power_off(fabric.leaves[2])
    assert faults(fabric, "node", "devices") == [("missing-nic", f"gpu00{n}", ["mlx5_2"]) for n in range(1, 5)]


@designs(*ONE_TIER)
def test_a_missing_uplink(faults, design):
    fabric = DESIGNS[design]()
    leaf = fabric.leaves[0]
    fabric.unplug(leaf, leaf.ports_to(fabric.spines[1])[0])
    assert faults(fabric, "switch_name", "missing") == [("missing-uplinks", leaf.description, 1)]


def test_missing_uplinks_of_a_spine_and_of_a_full_leaf_that_has_lost_most(faults):
    fabric = fat_tree(2, 8, 4, pods=3)
    leaf, spine = fabric.leaves[3], fabric.spines[5]
    for above in fabric.spines[:3]:
        for port in leaf.ports_to(above):
            fabric.unplug(leaf, port)
    core, _ = fabric.unplug(spine, max(spine.cables))
    assert faults(fabric, "switch_name", "missing", "toward") == [
        ("missing-uplinks", leaf.description, 6, [above.description for above in fabric.spines[:3]]),
        ("missing-uplinks", spine.description, 1, [core.description])]


@designs()
@pytest.mark.parametrize("rate", ["2xNDR", "4xHDR", "1xSDR"])
def test_a_hosts_link_that_trained_low(faults, design, rate):
    fabric = DESIGNS[design]()
    nic = fabric.hosts["gpu004"][0]
    fabric.train(nic, 1, rate)
    assert faults(fabric, "node", "switch_name", "switch_port", "rate", "expected_rate") == [
        ("degraded-link", "gpu004", nic.cables[1][0].description, nic.cables[1][1], rate, "4xNDR")]


@designs(*ONE_TIER)
@pytest.mark.parametrize("rate", ["2xNDR", "4xHDR"])
def test_an_uplink_that_trained_low(faults, design, rate):
    fabric = DESIGNS[design]()
    leaf, spine = fabric.leaves[1], fabric.spines[0]
    port = leaf.ports_to(spine)[0]
    fabric.train(leaf, port, rate)
    assert faults(fabric, "switch_name", "switch_port", "peer_switch") == [
        ("degraded-link", leaf.description, port, spine.description)]


def test_a_slow_link_among_slow_ones_is_held_to_their_rate(faults):
    fabric = DESIGNS["older_generation"]()
    fabric.train(fabric.hosts["gpu030"][2], 1, "4xEDR")
    assert faults(fabric, "node", "expected_rate") == [("degraded-link", "gpu030", "4xHDR")]


def test_the_lowest_speed_is_a_note_only_where_a_whole_family_has_it(audit, faults):
    fabric = fat_tree(2, 24, 1, rate="4xDDR")
    for name in ("mds1", "oss1", "oss2"):
        fabric.host(name, fabric.leaves[:1], "4xSDR")
    assert faults(fabric, "node") == [("degraded-link", name) for name in ("mds1", "oss1", "oss2")]
    fabric.host("oss3", fabric.leaves[:1], "4xSDR")
    fabric.train(fabric.hosts["gpu004"][0], 1, "4xSDR")
    document = audit(fabric.dump(), 1)
    assert [each["node"] for each in document["findings"]] == ["gpu004"]
    assert document["notes"][0].endswith("taken to be older: mds1,oss[1-3]")


def test_without_any_names_rates_and_uplinks_are_still_judged(faults):
    fabric = fat_tree(2, 8, 4)
    for chip in fabric.chips:
        chip.description = "Quantum-2 Mellanox Technologies" if chip.is_switch else UNNAMED
    nic, leaf = fabric.hosts["gpu001"][0], fabric.leaves[5]
    fabric.train(nic, 1, "2xNDR")
    fabric.unplug(leaf, max(leaf.cables))
    uplinks, link = faults(fabric, "switch_name", "guid")
    assert uplinks == ("missing-uplinks", f"{leaf.description}-{leaf.guid:016x}", None)
    assert link[::2] == ("degraded-link", f"{nic.guid:#018x}")


@pytest.mark.parametrize("seed", range(25))
def test_faults_of_every_kind_together_in_fabrics_of_random_shapes(faults, seed):
    draw = random.Random(seed)
    fabric = fat_tree(draw.randint(2, 4), draw.randint(6, 20), draw.choice([2, 4, 8]), spines=draw.randint(2, 6),
                      bundle=draw.randint(1, 3), pods=draw.randint(1, 3))
    swapped, short, slow = draw.sample(sorted(fabric.hosts), 3)
    leaf = draw.choice(fabric.leaves)
    fabric.unplug(leaf, max(leaf.cables))
    fabric.swap(*draw.sample(fabric.hosts[swapped], 2))
    fabric.unplug(draw.choice(fabric.hosts[short]))
    fabric.train(draw.choice(fabric.hosts[slow]), 1, draw.choice(["1xNDR", "2xNDR", "4xEDR"]))
    assert faults(fabric, "node") == [("swapped-cables", swapped), ("missing-uplinks", None), ("missing-nic", short),
                                      ("degraded-link", slow)]


@pytest.mark.parametrize("design, words", [("unnamed_adapters", "unnamed adapters: gpu[010,020]"),
                                           ("slower_group_of_the_same_models", "taken to be set so"),
                                           ("storage_leaves", "taken to be built so")])
def test_what_may_be_meant_is_a_note(audit, design, words):
    assert words in "\n".join(audit(DESIGNS[design]().dump(), 0)["notes"])


def test_the_order_of_the_dump_does_not_matter(audit):
    fabric = fat_tree(3, 8, 4)
    for leaf in fabric.leaves[:3]:
        fabric.train(leaf, 9, "4xHDR")
        fabric.unplug(leaf, 16)
    first = audit(fabric.dump(seed=1), 1)
    assert len(first["findings"]) == 6 and first == audit(fabric.dump(seed=2), 1)


def test_the_real_ndr_fabric(programs, sample_data):
    path = sample_data / "fabric/dgx-ndr.txt"
    document = programs.json("fabric", path, status=1)
    assert (document["switches_in_tier"], document["host_links"]) == ([31, 9], 542)
    found = {}
    for finding in document["findings"]:
        found.setdefault(finding["code"], []).append(finding)
    assert set(found) == {"swapped-cables", "missing-uplinks", "missing-nic"}
    assert [(each["node"], each["devices"]) for each in found["swapped-cables"]] == [
        ("b08-p1-dgx-08-c01", ["HCA-5", "HCA-6"])]
    missing = {each["switch_name"]: each["missing"] for each in found["missing-uplinks"]}
    assert (len(missing), sum(missing.values()), missing["A09-P1-IBLEAF-01-02"]) == (12, 26, 4)
    assert [(each["node"], each["devices"]) for each in found["missing-nic"]] == [
        (f"a05-p1-dgx-01-c{n:02}", ["HCA-5"]) for n in (1, 3, 4, 9, 12, 13, 14, 15, 17, 18)]
    shown = programs.probe("fabric", path, status=1).stdout
    assert "a05-p1-dgx-01-c[01,03-04,09,12-15,17-18]: It has 3 of 4 NICs." in shown


@pytest.fixture
def real(audit, sample_data):
    """The tiers, and the code and these fields of each finding."""
    def run(name, *fields):
        data = (sample_data / "fabric" / name).read_bytes()
        document = audit((lzma.decompress(data) if name.endswith(".xz") else data).decode(), 1)
        return document["switches_in_tier"], [(each["code"], *map(each.get, fields)) for each in document["findings"]]

    return run


def test_the_real_fabric_of_three_tiers_and_eight_rails(real):
    tiers, found = real("three-tier-rails-hdr.txt.xz", "switch_name", "missing", "expected")
    assert tiers == [204, 322, 140] and ("missing-uplinks", "CSPINE1-31", 2, 14) in found
    assert Counter((code, name[:2], missing, expected) for code, name, missing, expected in found) == {
        ("missing-uplinks", "LG", 1, 20): 13, ("missing-uplinks", "CS", 1, 14): 14, ("missing-uplinks", "CS", 2, 14): 1}


def test_the_real_storage_fabric(real):
    lacking = {"SLG01-09": 2, "SLG01-10": 2, "SLG01-13": 1, "SLG02-07": 1, "SSPINE2-02": 1, "SSPINE3-03": 1,
               "SSPINE4-14": 1}
    assert real("three-tier-storage-hdr.txt.xz", "switch_name", "missing") == (
        [64, 64, 32], [("missing-uplinks", *each) for each in lacking.items()])


def test_the_real_fabric_with_storage_on_a_spine(real):
    assert real("two-tier-qdr.txt", "switch_name", "missing", "expected", "toward") == (
        [6, 2], [("missing-uplinks", "ib1", 1, 8, ["ib8"])])


def test_the_real_director(real):
    assert real("one-director-qdr.txt.xz", "node", "rate") == ([16, 9], [("degraded-link", "node008", "4xDDR")])


def test_the_real_fabric_that_has_grown(real):
    assert real("grown-qdr.txt", "switch_name", "missing", "expected", "switch_port", "rate") == ([7, 2], [
        ("missing-uplinks", "Voltaire 4036 # 4036-8528", 1, 18, None, None),
        ("degraded-link", "Voltaire 4036 # 4036-8524", None, None, 7, "4xSDR")])
