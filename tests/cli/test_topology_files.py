"""`slurm-nodeconf topology.conf` and `topology.yaml`. tests/cluster/test_topology_files.py gives them to Slurm."""

import re

import pytest

from fabric_designs import DESIGNS
from node_programs import NodePrograms, settings
from standins.fabric_maps import UNNAMED, fat_tree


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def generate(programs, tmp_path):
    def run(text, output="topology.conf", *options, status=0):
        (tmp_path / "map").write_text(text)
        return programs.run("slurm-nodeconf", output, "--fabric-map", tmp_path / "map", *options, status=status)

    return run


def expand(hostlist):
    names = []
    for prefix, ranges in re.findall(r"([^,\[]+)(?:\[(.*?)\])?", hostlist):
        spans = [span.split("-") for span in ranges.split(",")] if ranges else []
        names += [f"{prefix}{n:0{len(span[0])}}" for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]
        names += [] if ranges else [prefix]
    return names


def switches(text):
    return [settings(line) for line in text.splitlines() if not line.startswith("#")]


def tree(text):
    """The one tree of a topology.conf, as nested lists with host lists at the ends."""
    tops = {}
    for line in switches(text):
        assert re.fullmatch(r"[A-Za-z][\w-]{0,63}", line["SwitchName"], re.ASCII) and line["SwitchName"] not in tops
        tops[line["SwitchName"]] = line.get("Nodes") or [tops.pop(child) for child in expand(line["Switches"])]
    (top,) = tops.values()
    return top


def nodes(branch):
    return expand(branch) if isinstance(branch, str) else [node for child in branch for node in nodes(child)]


@pytest.mark.parametrize("design", DESIGNS)
def test_there_is_one_tree_with_each_host_once(generate, design):
    fabric = DESIGNS[design]()
    named = [name for name, nics in fabric.hosts.items()
             if any(nic.cables and nic.description != UNNAMED for nic in nics)]
    assert sorted(nodes(tree(generate(fabric.dump()).stdout))) == sorted(named)


@pytest.mark.parametrize("rails", [True, False])
def test_three_tiers_give_groups_within_pods(generate, rails):
    result = generate(fat_tree(2, 4, 4, rails=rails, pods=2).dump())
    assert tree(result.stdout) == [["gpu[001-004]", "gpu[005-008]"], ["gpu[009-012]", "gpu[013-016]"]]
    assert result.stderr == "slurm-nodeconf: note: slurm.conf needs TopologyPlugin=topology/tree\n"


def test_cabling_faults_do_not_change_the_groups(generate):
    fabric = fat_tree(3, 4, 4)
    fabric.swap(fabric.hosts["gpu001"][0], fabric.hosts["gpu005"][0])
    fabric.unplug(fabric.hosts["gpu002"][0])
    fabric.power_off(fabric.leaves[8])
    assert tree(generate(fabric.dump()).stdout) == ["gpu[001-004]", "gpu[005-008]", "gpu[009-012]"]


def test_hosts_that_spill_over_do_not_join_leaves(generate):
    assert tree(generate(DESIGNS["hosts_that_spill_over"]().dump()).stdout)[3:] == [
        "gpu[900-904]", "gpu[905-908]", "gpu[909-913]", "gpu[914-917]"]


def test_switches_that_hang_from_leaves_are_under_their_spines(generate):
    result = generate(DESIGNS["side_switches"]().dump())
    assert tree(result.stdout)[3:] == ["login[0-2]", "old[0-11]"] and "was added" not in result.stderr


def test_a_csv_map_gets_a_top_switch(generate):
    result = generate(fat_tree(2, 4, 2).csv())
    assert tree(result.stdout) == ["gpu[001-004]", "gpu[005-008]"] and "'fabric' was added" in result.stderr


def test_the_yaml_file_has_the_same_tree_whatever_the_names(generate):
    yaml = pytest.importorskip("yaml", reason="needs python3-yaml")
    fabric = fat_tree(6, 2, 1)
    for leaf, name in zip(fabric.leaves, ["a.b", "a b", "1: [x]\u2028\\", "x" * 64, "x" * 63, "null"]):
        leaf.description = name
    fabric.hosts["gpu001"][0].description = "n[1-9]#, mlx5_0"
    conf = generate(fabric.dump())
    assert sorted(nodes(tree(conf.stdout))) == sorted(fabric.hosts)[1:] and "left out: 1;" in conf.stderr
    assert "\\\n" not in conf.stdout
    keys = {"SwitchName": "switch", "Nodes": "nodes", "Switches": "children"}
    same = [{keys[key]: value for key, value in line.items()} for line in switches(conf.stdout)]
    assert yaml.safe_load(generate(fabric.dump(), "topology.yaml").stdout) == [
        {"topology": "fabric", "cluster_default": True, "tree": {"switches": same}}]


def test_yaml_for_an_old_slurm_gives_a_note(generate):
    text = fat_tree(2, 2, 1).dump()
    assert "use topology.conf" in generate(text, "topology.yaml", "--slurm-version=24.11").stderr
    assert generate(text, "topology.yaml", "--slurm-version=25.05").stderr == ""


def test_bad_usage(programs, generate):
    fabric = fat_tree(1, 1, 1)
    assert "give --fabric-map FILE" in programs.run("slurm-nodeconf", "topology.conf", status=2).stderr
    assert "goes with topology.conf" in generate(fabric.dump(), "slurm.conf", status=2).stderr
    fabric.hosts["gpu001"][0].description = UNNAMED
    assert "names no host" in generate(fabric.dump(), status=2).stderr


def test_the_real_fabric_has_a_switch_for_each_of_its_eight_groups(programs, sample_data):
    text = programs.run("slurm-nodeconf", "topology.conf", "--fabric-map", sample_data / "fabric/dgx-ndr.txt").stdout
    racks = [{node[:-4] for node in expand(group) if "dgx" in node} for group in tree(text)]
    assert [len(each) for each in racks] == [1] * 8 and len(set.union(*racks)) == 8
