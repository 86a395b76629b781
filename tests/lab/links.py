"""Shaping, cutting and rewiring a lab's links."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from . import faults, network
from .errors import LabError
from .faults import Cable, Impairment
from .hosts import Hosts
from .leaf_spine import LeafSpine, Uplink
from .network import IN_SWITCH, RAILS, Fabric, Nic

Direction = Literal["send", "receive", "both"]
Rail = int | str


class Links(Hosts):
    """A rail is 1, 2, "rail1", "rail2" or "mgmt"."""

    def _nic(self, node: str, rail: Rail) -> Nic:
        link = f"rail{rail}" if str(rail).isdigit() else str(rail)
        if node not in self.nodes or link not in network.LINKS:
            raise LabError(f"the lab has no link {link} on {node}")
        return Nic(node, link)

    def _cable(self, nic: Nic) -> Cable:
        return self._state.cables.setdefault(nic, Cable())

    def _apply_queues(self, nics: Iterable[Nic]) -> None:
        sending: dict[str, list[str]] = defaultdict(list)
        receiving = []
        for nic in nics:
            cable = self._state.cables.get(nic, Cable())
            sending[nic.node] += self._backend.send_queue(nic.link, cable)
            receiving += faults.token_bucket(nic.port, cable.receive.mbit, self._backend.mtu(nic.link))
        self.on_each({node: faults.tc_batch(lines) for node, lines in sending.items()})
        self._sandbox.shell(faults.tc_batch(receiving), IN_SWITCH)
        self._apply_drops()

    def _apply_drops(self) -> None:
        self._sandbox.shell(faults.drops_script(self._state.cables), IN_SWITCH)
        self._save()

    def address(self, node: str, rail: Rail = "mgmt", ipv6: bool = False) -> str:
        nic = self._nic(node, rail)
        return nic.address6() if ipv6 else nic.address()

    def shape(self, node: str, rail: Rail, mbit: float | None = None, direction: Direction = "both",
              loss_percent: float = 0, delay_ms: float = 0) -> None:
        """Sets what is given and keeps the rest. The delay is on what the NIC sends."""
        if delay_ms and direction == "receive":
            raise LabError("only what a NIC sends can be delayed")
        nic = self._nic(node, rail)
        cable = self._cable(nic)
        for way in {"send": [cable.send], "receive": [cable.receive], "both": [cable.send, cable.receive]}[direction]:
            way.mbit = mbit or way.mbit
            way.loss_percent = loss_percent or way.loss_percent
        cable.send.delay_ms = delay_ms or cable.send.delay_ms
        self._apply_queues([nic])

    def shape_all(self, mbit: float) -> None:
        """Gives every rail this rate in both directions, with no loss or delay."""
        nics = [Nic(node, rail) for node in self.nodes for rail in RAILS]
        for nic in nics:
            cable = self._cable(nic)
            cable.send, cable.receive = Impairment(mbit), Impairment(mbit)
        self._apply_queues(nics)

    def delay_pair(self, one: tuple[str, Rail], other: tuple[str, Rail], delay_ms: float) -> None:
        """Adds this to the round trip between two NICs, and to no other path."""
        first, second = self._nic(*one), self._nic(*other)
        self._cable(first).delay_to_ms[second] = self._cable(second).delay_to_ms[first] = delay_ms / 2
        self._apply_queues([first, second])

    def cut(self, node: str, rail: Rail) -> None:
        """Drops everything in silence. The port stays up."""
        self._cable(self._nic(node, rail)).cut = True
        self._apply_drops()

    def cut_between(self, ones: Iterable[str], others: Iterable[str], rail: Rail) -> None:
        """Nothing passes between the two sets of nodes, and everything else does."""
        for one, other in itertools.product(ones, others):
            first, second = self._nic(one, rail), self._nic(other, rail)
            self._cable(first).cut_from.add(second)
            self._cable(second).cut_from.add(first)
        self._apply_drops()

    def mend(self, node: str, rail: Rail) -> None:
        """Ends a cut, and keeps the shaping."""
        self._cable(self._nic(node, rail)).cut = False
        self._apply_drops()

    def cut_flows(self, node: str, rail: Rail, percent: int) -> None:
        """Drops a share of the flows, by their ports, as a dead member of a link aggregate does."""
        self._cable(self._nic(node, rail)).dead_flows_percent = percent
        self._apply_drops()

    def restore(self) -> None:
        """Undoes all shaping and cuts."""
        if touched := list(self._state.cables):
            self._state.cables = {}
            self._apply_drops()
            self._apply_queues(touched)

    def goodput_mbit(self, mbit: float, transport: Literal["rc", "tcp"] = "rc", size_bytes: int = 65536) -> float:
        """The payload that RDMA writes of that size, or TCP, can move over a rail shaped to `mbit`."""
        if transport == "tcp":
            return faults.tcp_goodput_mbit(mbit, self._backend.rail_mtu)
        return faults.rdma_write_goodput_mbit(mbit, size_bytes)

    def set_fabric(self, fabric: Fabric) -> None:
        """rails: two separate subnets. flat: one subnet. routed: a subnet per NIC, and a router between them all."""
        if leaf_spine := self._state.leaf_spine:
            self._state.leaf_spine = None
            self._sandbox.shell(leaf_spine.down_script())
        if fabric != self._state.fabric or leaf_spine:
            self._state.fabric = fabric
            self._save()
            self._sandbox.shell(network.switch_fabric_script(self.nodes, fabric), IN_SWITCH)
            self.on_each({node: network.node_fabric_script(node, fabric) for node in self.nodes})

    def set_leaf_spine(self, leaves: int, spines: int) -> LeafSpine:
        """A routed fabric, whose rail 1 has leaves and spines. It lasts until set_fabric()."""
        self.set_fabric("routed")
        self._state.leaf_spine = LeafSpine(self.nodes, leaves, spines, self._backend.rail_mtu)
        self._save()
        self._sandbox.shell(self._leaf_spine.up_script())
        self.on_each({node: "ip neigh flush dev rail1" for node in self.nodes})
        return self._leaf_spine

    @property
    def _leaf_spine(self) -> LeafSpine:
        if not self._state.leaf_spine:
            raise LabError("the lab has no leaves and spines: call set_leaf_spine first")
        return self._state.leaf_spine

    def set_uplink(self, leaf: int, spine: int, loss_percent: float = 0, mbit: float | None = None,
                   most_bytes: int | None = None, direction: Direction = "both") -> Uplink:
        """In place of what was set before. Larger packets are dropped in silence. Only the rate has a direction, in
        which the leaf sends or receives."""
        up, down = (None if direction == spared else mbit for spared in ("receive", "send"))
        self._sandbox.shell(self._leaf_spine.impair_script(Uplink(leaf, spine), loss_percent, up, down, most_bytes))
        self._save()
        return Uplink(leaf, spine)

    def silence_routers(self) -> None:
        self._sandbox.shell(self._leaf_spine.silence_script())

    def limit_routers(self) -> None:
        """Gives them the kernel's usual limit on ICMP errors: six at once for each host, then one a second."""
        self._sandbox.shell(self._leaf_spine.limit_script())

    def set_firewall(self, rules: str) -> None:
        """nftables rules for what arrives on the login side, such as "tcp dport 60001-60100 drop"."""
        if rules != self._state.firewall:
            self._sandbox.shell(faults.firewall_script(rules))
            self._state.firewall = rules
            self._save()
