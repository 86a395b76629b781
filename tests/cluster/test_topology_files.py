"""A real slurmctld takes the topology files that are made from a fabric map, and places nodes by them."""

import re

import pytest

from standins.fabric_maps import Fabric


def two_pods():
    """Two rails, names that Slurm would not take as they are, and a host that is no node of the cluster."""
    fabric = Fabric()
    core = fabric.switch()
    core.description = "core"
    for pod, groups in (("a", [["n1", "n2"], ["n3", "ufm"]]), ("b", [["n4", "n5"]])):
        spine = fabric.switch()
        spine.description = f"MF0;spine.{pod}:MQM9700/U1"
        fabric.uplink(spine, [core])
        for group, hosts in enumerate(groups):
            leaves = fabric.add_group(0, 2, spines=[spine])
            for rail, leaf in enumerate(leaves):
                leaf.description = f"leaf {pod}{group}/{rail}"
            for host in hosts:
                fabric.host(host, leaves)
    return fabric


@pytest.mark.parametrize("file, slurm", [("topology.conf", "TopologyPlugin=topology/tree"), ("topology.yaml", "")])
def test_slurm_places_nodes_by_the_generated_file(namespaces, file, slurm):
    release = re.search(r"(\d+)\.(\d+)", namespaces.run(["sinfo", "--version"], check=True).stdout)
    if file == "topology.yaml" and (int(release[1]), int(release[2])) < (25, 5):
        pytest.skip(f"topology.yaml needs Slurm 25.05, and this is {release[0]}")
    (namespaces.scratch / "ib.txt").write_text(two_pods().dump())
    made = namespaces.run(["slurm-nodeconf", file, "--fabric-map", "ib.txt"], check=True).stdout
    namespaces.configure(slurm, {file: made})
    shown = namespaces.run(["scontrol", "show", "topology"], check=True).stdout
    assert dict(re.findall(r"SwitchName=(\S+) Level=(\d)", shown)) == {
        "leaf_a0_0": "0", "leaf_a1_0": "0", "leaf_b0_0": "0", "spine_a": "1", "core": "2"}
    assert re.search(r"SwitchName=spine_a .*Nodes=n\[1-3\]", shown)
    places = namespaces.run(["srun", "-N5", "sh", "-c", "echo $SLURM_TOPOLOGY_ADDR"], check=True).stdout.split()
    assert sorted(place.split(".")[-2:] for place in places) == [
        ["leaf_a0_0", "n1"], ["leaf_a0_0", "n2"], ["leaf_a1_0", "n3"], ["leaf_b0_0", "n4"], ["leaf_b0_0", "n5"]]
