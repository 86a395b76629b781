"""Healthy fabrics of many designs. Each starts with a full group of hosts, gpu001 and up, on its first leaves."""

import random
from collections.abc import Callable

from standins.fabric_maps import CONNECTX_6, QUANTUM, UNNAMED, Fabric, fat_tree


def _three_tiers_with_hosts_on_spines() -> Fabric:
    fabric = fat_tree(2, 8, 2, rails=False, pods=3, bundle=1)
    fabric.host("ufm1", fabric.spines[3:5])
    return fabric


def _three_tiers_with_an_empty_pod() -> Fabric:
    fabric = fat_tree(2, 8, 2, rails=False, pods=3, bundle=1)
    for name in list(fabric.hosts)[32:]:
        for nic in fabric.hosts.pop(name):
            fabric.unplug(nic)
    return fabric


DESIGNS: dict[str, Callable[[], Fabric]] = {
    "one_switch": lambda: fat_tree(1, 8, 4, rails=False, spines=0),
    "one_switch_for_each_rail": lambda: fat_tree(1, 8, 4, spines=0),
    "rails": lambda: fat_tree(4, 16, 8, spines=8),
    "small_rails": lambda: fat_tree(1, 4, 4, spines=2, bundle=1),
    "two_rails": lambda: fat_tree(3, 8, 2),
    "top_of_rack": lambda: fat_tree(6, 4, 4, rails=False),
    "one_nic": lambda: fat_tree(6, 16, 1, bundle=1),
    "three_tiers_of_rails": lambda: fat_tree(2, 8, 4, pods=3),
    "three_tiers": lambda: fat_tree(4, 8, 2, rails=False, pods=4, bundle=1),
    "three_tiers_with_hosts_on_spines": _three_tiers_with_hosts_on_spines,
    "three_tiers_with_an_empty_pod": _three_tiers_with_an_empty_pod,
}


def design(build: Callable[[Fabric], None]) -> Callable[[Fabric], None]:
    """A design that `build` makes from three groups of 8 hosts on 4 rails."""
    def make() -> Fabric:
        fabric = fat_tree(3, 8, 4)
        build(fabric)
        return fabric

    DESIGNS[build.__name__] = make
    return build


@design
def aggregation_nodes(fabric: Fabric) -> None:
    fabric.add_aggregation_nodes()


@design
def older_generation(fabric: Fabric) -> None:
    fabric.add_group(8, 4, spines=fabric.spines, bundle=1, rate="4xHDR", models=(QUANTUM, CONNECTX_6))
    for number in range(2):
        fabric.host(f"gpu9{number}", fabric.leaves[4:8], "4xHDR", CONNECTX_6)


@design
def slower_group_of_the_same_models(fabric: Fabric) -> None:
    fabric.add_group(8, 4, rails=False, spines=fabric.spines, rate="4xHDR")


@design
def older_spine(fabric: Fabric) -> None:
    spine = fabric.switch(QUANTUM)
    for leaf in fabric.leaves:
        fabric.uplink(leaf, [spine], 2, "4xHDR")


@design
def storage_and_management(fabric: Fabric) -> None:
    for number in range(3):
        fabric.host(f"store{number}", fabric.leaves[1::-1], "2xNDR")
    fabric.host("login", fabric.leaves[:1], "4xHDR")
    fabric.host("ufm1", fabric.leaves[2:4])
    fabric.host("backup", fabric.leaves[4:7])
    fabric.host("ufm2", fabric.spines[:2], "4xEDR", CONNECTX_6)


@design
def side_switches(fabric: Fabric) -> None:
    login, older = fabric.switch(), fabric.switch()
    for leaf in fabric.leaves[:5]:
        fabric.uplink(leaf, [login])
    fabric.uplink(login, [older], 2)
    for number in range(3):
        fabric.host(f"login{number}", [login])
    for number in range(12):
        fabric.host(f"old{number}", [older])


@design
def storage_cabled_in_any_order(fabric: Fabric) -> None:
    for number, leaves in enumerate([(4, 5), (4, 5), (5, 4), (4, 9)]):
        fabric.host(f"store{number}", [fabric.leaves[leaf] for leaf in leaves])


@design
def storage_leaves(fabric: Fabric) -> None:
    fabric.add_group(12, 2, spines=fabric.spines[:2], bundle=2, family="store")


@design
def cpu_racks_named_alike(fabric: Fabric) -> None:
    for _ in range(3):
        fabric.add_group(20, 2, rails=False, spines=fabric.spines, bundle=1)


@design
def hosts_of_two_sizes(fabric: Fabric) -> None:
    fabric.add_group(8, 8, spines=fabric.spines)


@design
def slower_storage_nic_in_each_host(fabric: Fabric) -> None:
    leaf = fabric.switch()
    for name in list(fabric.hosts):
        fabric.host(name, [leaf], "4xHDR")
    fabric.uplink(leaf, fabric.spines, 2)


@design
def partly_filled_leaves(fabric: Fabric) -> None:
    fabric.add_group(1, 4, spines=fabric.spines)
    fabric.add_group(3, 4, spines=fabric.spines, bundle=1)
    fabric.add_group(0, 4, spines=fabric.spines)
    for nic in fabric.hosts["gpu012"]:
        fabric.unplug(nic)


@design
def split_ports(fabric: Fabric) -> None:
    fabric.add_group(16, 4, spines=fabric.spines, bundle=4, rate="2xNDR")
    for number in range(2):
        fabric.host(f"gpu9{number}", fabric.leaves[4:8], "2xNDR")


@design
def uplinks_that_do_not_divide_evenly(fabric: Fabric) -> None:
    for number, leaf in enumerate(fabric.leaves):
        fabric.uplink(leaf, [fabric.spines[number % 4]])


@design
def hosts_that_spill_over(fabric: Fabric) -> None:
    leaves = [fabric.switch() for _ in range(4)]
    for number in range(18):
        fabric.host(f"gpu9{number:02}", [leaves[(4 * number + nic) // 18] for nic in range(4)])
    for leaf in leaves:
        fabric.uplink(leaf, fabric.spines, 2)


@design
def hosts_cabled_at_random(fabric: Fabric) -> None:
    leaves = fabric.add_group(0, 6, spines=fabric.spines)
    draw = random.Random(1)
    for number in range(24):
        fabric.host(f"gpu9{number:02}", draw.sample(leaves, 4))


@design
def unnamed_adapters(fabric: Fabric) -> None:
    for nic in [*fabric.hosts["gpu007"], *fabric.hosts["gpu010"][:1], *fabric.hosts["gpu020"][1:3]]:
        nic.description = UNNAMED


@design
def other_device_names(fabric: Fabric) -> None:
    for name in ("gpu006", "gpu007", "gpu009"):
        for nic, device in zip(fabric.hosts[name], ("ibp220s0", "ibp24s0", "ibp64s0", "ibp94s0")):
            nic.description = f"{name} {device}"
