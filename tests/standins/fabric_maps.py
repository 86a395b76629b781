"""Made-up InfiniBand fabrics, written as ibnetdiscover, its --ports and a CSV map would give them."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

QUANTUM, QUANTUM_2, CONNECTX_6, CONNECTX_7, AGGREGATION_NODE = 0xD2F0, 0xD2F2, 0x101B, 0x1021, 0xCF09
UNNAMED = "MT4129 ConnectX7   Mellanox Technologies"


@dataclass(eq=False)
class Chip:
    """A switch or an adapter."""

    is_switch: bool
    description: str
    guid: int
    model: int
    cables: dict[int, tuple["Chip", int, str]] = field(default_factory=dict)  # the peer, its port and the rate

    @property
    def id(self) -> str:
        return f'"{"S" if self.is_switch else "H"}-{self.guid:016x}"'

    def port_text(self, port: int) -> str:
        return f"[{port}]" if self.is_switch else f"[{port}]({self.guid:x}) "

    def free_port(self) -> int:
        return next(port for port in count(1) if port not in self.cables)

    def ports_to(self, peer: "Chip") -> list[int]:
        return [port for port, cable in self.cables.items() if cable[0] is peer]

    def port_count(self) -> int:
        return max([65 if self.is_switch else 1, *self.cables])

    def port_end(self, port: int) -> str:
        return f'{"SW" if self.is_switch else "CA"} {0:5} {port:2} {self.guid:#018x}'

    def port_lines(self) -> str:
        lines = []
        for port in range(self.port_count(), 0, -1):
            if port in self.cables:
                peer, peer_port, rate = self.cables[port]
                lines.append(f"{self.port_end(port)} {rate.replace('x', 'x ')} - {peer.port_end(peer_port)} "
                             f"( '{self.description}' - '{peer.description}' )\n")
            else:
                lines.append(f"{self.port_end(port)} 4x ???{'':36}'{self.description}'\n")
        return "".join(lines)

    def dump(self) -> str:
        lines = ["vendid=0x2c9", f"devid={self.model:#x}", f"sysimgguid={self.guid:#x}",
                 f"switchguid={self.guid:#x}({self.guid:x})" if self.is_switch else f"caguid={self.guid:#x}",
                 f'{"Switch" if self.is_switch else "Ca"}\t{self.port_count()} {self.id}\t\t# "{self.description}"'
                 + (" enhanced port 0 lid 0 lmc 0" if self.is_switch else "")]
        for port, (peer, peer_port, rate) in sorted(self.cables.items()):
            lines.append(f"{self.port_text(port)}\t{peer.id}{peer.port_text(peer_port)}\t\t# "
                         f'{"" if self.is_switch else "lid 0 lmc 0 "}"{peer.description}" lid 0 {rate}')
        return "\n".join(lines) + "\n"


class Fabric:
    def __init__(self, rate: str = "4xNDR") -> None:
        self.rate = rate
        self.chips: list[Chip] = []
        self.hosts: dict[str, list[Chip]] = {}
        self.leaves: list[Chip] = []
        self.spines: list[Chip] = []

    def _add(self, is_switch: bool, description: str, model: int) -> Chip:
        self.chips.append(Chip(is_switch, description, 0x2C9030000000000 + 16 * len(self.chips), model))
        return self.chips[-1]

    def switch(self, model: int = QUANTUM_2) -> Chip:
        """Its name says nothing of its place."""
        return self._add(True, f"sw{len(self.chips)}", model)

    def cable(self, one: Chip, other: Chip, rate: str = "", port: int = 0) -> None:
        port, other_port = port or one.free_port(), other.free_port()
        one.cables[port] = (other, other_port, rate or self.rate)
        other.cables[other_port] = (one, port, rate or self.rate)

    def uplink(self, switch: Chip, above: Sequence[Chip], bundle: int = 1, rate: str = "") -> None:
        for other in above:
            for _ in range(bundle):
                self.cable(switch, other, rate)

    def host(self, name: str, leaves: Sequence[Chip], rate: str = "", model: int = CONNECTX_7) -> None:
        for leaf in leaves:
            nics = self.hosts.setdefault(name, [])
            nics.append(self._add(False, f"{name} mlx5_{len(nics)}", model))
            self.cable(leaf, nics[-1], rate)

    def add_group(self, hosts: int, nics: int, rails: bool = True, spines: Sequence[Chip] = (), bundle: int = 2,
                  rate: str = "", models: tuple[int, int] = (QUANTUM_2, CONNECTX_7), family: str = "gpu") -> list[Chip]:
        """Hosts with a leaf for each rail, or with all their NICs on one leaf."""
        leaves = [self.switch(models[0]) for _ in range(nics if rails else 1)]
        for _ in range(hosts):
            self.host(f"{family}{len(self.hosts) + 1:03}", leaves if rails else leaves * nics, rate, models[1])
        for leaf in leaves:
            self.uplink(leaf, spines, bundle, rate)
        self.leaves += leaves
        return leaves

    def add_aggregation_nodes(self) -> None:
        for switch in [chip for chip in self.chips if chip.is_switch]:
            node = self._add(False, "Mellanox Technologies Aggregation Node", AGGREGATION_NODE)
            self.cable(switch, node, port=max([64, *switch.cables]) + 1)

    def unplug(self, chip: Chip, port: int = 1) -> tuple[Chip, int]:
        peer, peer_port, _ = chip.cables.pop(port)
        del peer.cables[peer_port]
        return peer, peer_port

    def power_off(self, chip: Chip) -> None:
        for port in list(chip.cables):
            self.unplug(chip, port)

    def swap(self, one: Chip, other: Chip) -> None:
        rate = one.cables[1][2]
        for nic, (leaf, port) in zip((other, one), [self.unplug(one), self.unplug(other)]):
            self.cable(leaf, nic, rate, port)

    def train(self, chip: Chip, port: int, rate: str) -> None:
        peer, peer_port, _ = chip.cables[port]
        chip.cables[port], peer.cables[peer_port] = (peer, peer_port, rate), (chip, port, rate)

    def dump(self, seed: int = 0) -> str:
        chips = [chip for chip in self.chips if chip.cables]
        random.Random(seed).shuffle(chips)
        chips.sort(key=lambda chip: not chip.is_switch)
        return "#\n# Topology file: generated for a test\n#\n\n" + "\n".join(chip.dump() for chip in chips)

    def ports(self) -> str:
        """As --ports lists it on the first host: in the reverse of the order in which the chips were found."""
        found = [next(iter(self.hosts.values()))[0]]
        known = set(found)
        for chip in found:
            for _, (peer, _, _) in sorted(chip.cables.items()):
                if peer not in known:
                    known.add(peer)
                    found.append(peer)
        return "".join(chip.port_lines() for chip in reversed(found))

    def rows(self) -> list[list[str]]:
        """Each NIC's node, device, switch and port."""
        return [[*nic.description.split(), leaf.description, str(port)]
                for nics in self.hosts.values() for nic in nics for leaf, port, _ in nic.cables.values()]

    def csv(self) -> str:
        return "".join(",".join(row) + "\n" for row in [["node", "device", "switch", "port"], *self.rows()])


def fat_tree(groups: int, hosts: int, nics: int, rails: bool = True, spines: int = 4, bundle: int = 2,
             pods: int = 1, rate: str = "4xNDR") -> Fabric:
    """`groups` are in each pod. With several pods, the nth spine of each goes to the nth pair of core switches."""
    fabric = Fabric(rate)
    cores = [[fabric.switch(), fabric.switch()] for _ in range(spines if pods > 1 else 0)]
    for _ in range(pods):
        own = [fabric.switch() for _ in range(spines)]
        fabric.spines += own
        for _ in range(groups):
            fabric.add_group(hosts, nics, rails, own, bundle)
        for spine, pair in zip(own, cores):
            fabric.uplink(spine, pair, bundle)
    return fabric
