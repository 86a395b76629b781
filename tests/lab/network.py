"""The lab's addresses and its switch, a network namespace that every cable ends in."""

from dataclasses import dataclass
from typing import Literal

Fabric = Literal["rails", "flat", "routed"]
FABRICS: tuple[Fabric, ...] = ("rails", "flat", "routed")
LINKS = ("mgmt", "rail1", "rail2")
RAILS = LINKS[1:]
MAX_NODES = 250
LOGIN_ADDRESS = "10.77.0.254"
LOGIN_ADDRESS6 = "fd77::254"
IN_SWITCH = ("nsenter", "--net=/run/netns/switch")

QUIET_IPV6 = """
for all in all default; do
  echo 0 >/proc/sys/net/ipv6/conf/$all/accept_dad
  echo 0 >/proc/sys/net/ipv6/conf/$all/router_solicitations
done
"""


@dataclass(frozen=True)
class Nic:
    node: str
    link: str

    @property
    def _node_number(self) -> int:
        return int(self.node[1:])

    @property
    def link_number(self) -> int:
        return LINKS.index(self.link)

    @property
    def port(self) -> str:
        """The switch's end of the cable."""
        return f"{self.node}-{self.link}"

    @property
    def mac(self) -> str:
        return f"52:54:00:{self.link_number:02x}:00:{self._node_number:02x}"

    def address(self, host: int = 1) -> str:
        if self.link == "mgmt":
            return f"10.77.0.{self._node_number}"
        return f"10.{80 + self.link_number}.{self._node_number}.{host}"

    def address6(self, host: int = 1) -> str:
        if self.link == "mgmt":
            return f"fd77::{self._node_number}"
        return f"fd80:{self.link_number}:{self._node_number}::{host}"

    @property
    def link_local6(self) -> str:
        return f"fe80::5054:ff:fe{self.link_number:02x}:{self._node_number:x}"


def ip_batch(lines: list[str], program: str = "/bin/ip") -> str:
    return f"{program} -batch - <<'END'\n" + "".join(f"{line}\n" for line in lines) + "END\n"


def switch_script() -> str:
    """Run on the login side. Neither it nor the switch has any other link, so there is no route out."""
    bridges = [f"link add {link} up type bridge mcast_snooping 0" for link in LINKS]
    return f"""{QUIET_IPV6}
ip netns add switch
{' '.join(IN_SWITCH)} sh -e <<'SWITCH'
{QUIET_IPV6}
cd /proc/sys/net
for setting in ipv4/conf/*/send_redirects ipv4/conf/*/rp_filter bridge/bridge-nf-call-*; do
  if [ -e $setting ]; then echo 0 >$setting; fi
done
echo 1 >ipv4/ip_forward
echo 1 >ipv6/conf/all/forwarding
{ip_batch(bridges)}SWITCH
ip link add mgmt type veth peer name login netns switch
ip -n switch link set login master mgmt up
ip address add {LOGIN_ADDRESS}/24 dev mgmt
ip address add {LOGIN_ADDRESS6}/64 dev mgmt nodad
ip link set mgmt up
ip link set lo up
"""


def _rail_addresses(nic: Nic, fabric: Fabric) -> list[str]:
    prefix, prefix6 = {"rails": (16, 32), "flat": (14, 16), "routed": (24, 64)}[fabric]
    lines = [f"address add {nic.address()}/{prefix} dev {nic.link}",
             f"address add {nic.address6()}/{prefix6} dev {nic.link} nodad"]
    if fabric == "routed":
        rail, via, via6 = nic.link_number, nic.address(254), nic.address6(254)
        for target, gateway in [(f"10.{80 + rail}.0.0/16", via), ("10.80.0.0/14", via),
                                (f"fd80:{rail}::/32", via6), ("fd80::/16", via6)]:
            lines.append(f"route add {target} via {gateway} dev {nic.link} metric {rail}")
    return lines


def node_boot_script(node: str, rail_mtu: int) -> str:
    mgmt = Nic(node, "mgmt")
    lines = ["link set lo up", "link set mgmt up", f"address add {mgmt.address()}/24 dev mgmt",
             f"address add {mgmt.address6()}/64 dev mgmt nodad"]
    for rail in RAILS:
        lines += [f"link set {rail} mtu {rail_mtu} up", *_rail_addresses(Nic(node, rail), "rails")]
    # Two NICs on one subnet must each answer for their own address only.
    return f"""
for conf in /proc/sys/net/ipv6/conf/*; do echo 0 >$conf/accept_dad; echo 0 >$conf/router_solicitations; done
for conf in /proc/sys/net/ipv4/conf/*; do echo 0 >$conf/rp_filter; done
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce
{ip_batch(lines)}"""


def node_fabric_script(node: str, fabric: Fabric) -> str:
    flush = [f"address flush dev {rail} scope global" for rail in RAILS] + [f"neigh flush dev {rail}" for rail in RAILS]
    addresses = [line for rail in RAILS for line in _rail_addresses(Nic(node, rail), fabric)]
    return ip_batch(flush) + "ip -6 route flush proto boot\n" + ip_batch(addresses)


def switch_fabric_script(nodes: list[str], fabric: Fabric) -> str:
    lines = [f"address flush dev {rail} scope global" for rail in RAILS]
    for nic in (Nic(node, rail) for node in nodes for rail in RAILS):
        lines.append(f"link set {nic.port} master {'rail1' if fabric == 'flat' else nic.link}")
        if fabric == "routed":
            lines += [f"address add {nic.address(254)}/24 dev {nic.link}",
                      f"address add {nic.address6(254)}/64 dev {nic.link} nodad"]
    return ip_batch(lines)
