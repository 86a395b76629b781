"""A routed fabric with equal-cost paths on rail 1. Each of its switches is a network namespace."""

from dataclasses import dataclass, field

from . import faults
from .network import IN_SWITCH, QUIET_IPV6, Nic, ip_batch

# Hash policy 1 would use the hash that the sender's socket left in the packet. With 3 a router reads the five-tuple.
ROUTER_SETTINGS = f"""{QUIET_IPV6}
cd /proc/sys/net
echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding ipv4/icmp_errors_use_inbound_ifaddr
echo 3 | tee ipv4/fib_multipath_hash_policy ipv6/fib_multipath_hash_policy
echo 55 | tee ipv4/fib_multipath_hash_fields ipv6/fib_multipath_hash_fields
echo 0 | tee ipv4/icmp_ratemask ipv6/icmp/ratelimit ipv4/conf/*/rp_filter ipv4/conf/*/send_redirects
ip link set lo up
"""


def on_router(name: str, script: str) -> str:
    return f"nsenter --net=/run/netns/{name} sh -e <<'ROUTER'\n{script}\nROUTER\n"


@dataclass(frozen=True)
class Uplink:
    """The cable between a leaf and a spine, both counted from 1."""

    leaf: int
    spine: int

    def address(self, at_spine: bool, ipv6: bool = False) -> str:
        host = 2 if at_spine else 1
        return f"fd91:{self.leaf}:{self.spine}::{host}" if ipv6 else f"10.{100 + self.leaf}.{self.spine}.{host}"

    def end_lines(self, at_spine: bool) -> list[str]:
        device = f"leaf{self.leaf}" if at_spine else f"spine{self.spine}"
        return [f"address add {self.address(at_spine)}/24 dev {device}",
                f"address add {self.address(at_spine, True)}/64 dev {device} nodad", f"link set {device} up"]


@dataclass
class LeafSpine:
    """The nodes are dealt to the leaves in blocks."""

    nodes: list[str]
    leaves: int
    spines: int
    mtu: int
    drops: dict[Uplink, str] = field(default_factory=dict)

    def nodes_of(self, leaf: int) -> list[str]:
        return [node for place, node in enumerate(self.nodes) if place * self.leaves // len(self.nodes) + 1 == leaf]

    def topology_conf(self) -> str:
        lines = [f"SwitchName=leaf{leaf} Nodes={','.join(self.nodes_of(leaf))}" for leaf in self._leaves]
        lines += [f"SwitchName=spine{spine} Switches=leaf[1-{self.leaves}]" for spine in self._spines]
        return "\n".join(lines) + "\n"

    @property
    def _leaves(self) -> range:
        return range(1, self.leaves + 1)

    @property
    def _spines(self) -> range:
        return range(1, self.spines + 1)

    @property
    def _routers(self) -> list[str]:
        return [f"leaf{leaf}" for leaf in self._leaves] + [f"spine{spine}" for spine in self._spines]

    def _leaf_script(self, leaf: int) -> str:
        """The nodes' cables still end in the lab's switch, on a bridge for each leaf, so they can be shaped and cut."""
        nics = [Nic(node, "rail1") for node in self.nodes_of(leaf)]
        uplinks = [Uplink(leaf, spine) for spine in self._spines]
        bridge = [f"link add leaf{leaf} arp off up type bridge mcast_snooping 0",
                  f"link add router{leaf} mtu {self.mtu} type veth peer name nodes mtu {self.mtu} netns leaf{leaf}",
                  f"link set router{leaf} master leaf{leaf} up",
                  *(f"link set {nic.port} master leaf{leaf}" for nic in nics)]
        lines = ["link set nodes up"]
        for nic in nics:
            lines += [f"address add {nic.address(254)}/24 dev nodes",
                      f"address add {nic.address6(254)}/64 dev nodes nodad"]
        for uplink in uplinks:
            lines += [f"link add spine{uplink.spine} mtu {self.mtu} type veth peer name leaf{leaf} mtu {self.mtu} "
                      f"netns spine{uplink.spine}", *uplink.end_lines(at_spine=False)]
        for target, ipv6 in (("10.81.0.0/16", False), ("fd80:1::/32", True)):
            lines.append(f"route add {target}" + "".join(f" nexthop via {up.address(True, ipv6)}" for up in uplinks))
        return f"{' '.join(IN_SWITCH)} {ip_batch(bridge)}" + on_router(f"leaf{leaf}", ip_batch(lines))

    def _spine_script(self, spine: int) -> str:
        lines = []
        for uplink in (Uplink(leaf, spine) for leaf in self._leaves):
            lines += uplink.end_lines(at_spine=True)
            for nic in (Nic(node, "rail1") for node in self.nodes_of(uplink.leaf)):
                lines += [f"route add {nic.address(0)}/24 via {uplink.address(False)}",
                          f"route add {nic.address6(0)}/64 via {uplink.address(False, True)}"]
        return on_router(f"spine{spine}", ip_batch(lines))

    def up_script(self) -> str:
        return "".join([*(f"ip netns add {name}\n{on_router(name, ROUTER_SETTINGS)}" for name in self._routers),
                        *map(self._leaf_script, self._leaves), *map(self._spine_script, self._spines)])

    def down_script(self) -> str:
        bridges = [f"link delete {device}{leaf}" for leaf in self._leaves for device in ("router", "leaf")]
        return f"{' '.join(IN_SWITCH)} {ip_batch(bridges)}" + "".join(f"ip netns del {n}\n" for n in self._routers)

    def impair_script(self, uplink: Uplink, loss_percent: float, up_mbit: float | None, down_mbit: float | None,
                      most_bytes: int | None) -> str:
        losses = f"numgen random mod 1000000 < {round(loss_percent * 10000)}" if loss_percent < 100 else ""
        self.drops[uplink] = f"meta length > {most_bytes}" if most_bytes else losses
        chains = []
        for hook, side in (("prerouting", "iifname"), ("postrouting", "oifname")):
            rules = [f'{side} "leaf{each.leaf}" {match} drop' for each, match in self.drops.items()
                     if each.spine == uplink.spine]
            chains += [f"chain {hook} {{", f"type filter hook {hook} priority 0;", *rules, "}"]
        leaf, spine = f"leaf{uplink.leaf}", f"spine{uplink.spine}"
        return (on_router(spine, faults.replace_table("inet faults", "\n".join(chains))
                          + faults.tc_batch(faults.token_bucket(leaf, down_mbit, self.mtu)))
                + on_router(leaf, faults.tc_batch(faults.token_bucket(spine, up_mbit, self.mtu))))

    def limit_script(self) -> str:
        return "".join(on_router(name, "echo 6168 >/proc/sys/net/ipv4/icmp_ratemask") for name in self._routers)

    def silence_script(self) -> str:
        chain = ["chain output {", "type filter hook output priority 0;", "icmp type time-exceeded drop",
                 "icmpv6 type time-exceeded drop", "}"]
        return "".join(on_router(name, faults.replace_table("inet quiet", "\n".join(chain))) for name in self._routers)
