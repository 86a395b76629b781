"""What has been done to each link, and the tc and nftables scripts that bring it about."""

from dataclasses import dataclass, field

from .accounts import CONTROL_PORT
from .network import Nic, ip_batch

ETHERNET_HEADER_BYTES = 14
QUEUE_BYTES = 8 << 20


@dataclass
class Impairment:
    """One direction of one cable."""

    mbit: float | None = None
    loss_percent: float = 0
    delay_ms: float = 0


@dataclass
class Cable:
    send: Impairment = field(default_factory=Impairment)
    receive: Impairment = field(default_factory=Impairment)
    delay_to_ms: dict[Nic, float] = field(default_factory=dict)
    cut: bool = False
    dead_flows_percent: int = 0
    cut_from: set[Nic] = field(default_factory=set)


def tc_batch(lines: list[str]) -> str:
    return ip_batch(lines, "/sbin/tc")


def plain_queue(device: str) -> list[str]:
    """Deleting a queue fails where there is none, so one is put there first."""
    return [f"qdisc replace dev {device} root handle 9: pfifo", f"qdisc delete dev {device} root"]


def token_bucket(device: str, mbit: float | None, mtu: int) -> list[str]:
    if mbit is None:
        return plain_queue(device)
    # The bucket makes up for a late timer, but also lets a short measurement run fast: keep it to a few ms.
    burst_bytes = max(2 * (mtu + 100), round(mbit * 500))
    return [f"qdisc replace dev {device} root tbf rate {mbit}mbit burst {burst_bytes} limit {QUEUE_BYTES}"]


def netem(device: str, cable: Cable) -> list[str]:
    def queue(extra_ms: float = 0) -> str:
        rate = f" rate {cable.send.mbit}mbit" if cable.send.mbit else ""
        return f"netem limit 10000 delay {cable.send.delay_ms + extra_ms}ms{rate}"

    lines = plain_queue(device)
    if not cable.delay_to_ms:
        shaped = cable.send.mbit or cable.send.delay_ms
        return lines + [f"qdisc add dev {device} root {queue()}"] if shaped else lines
    lines += [f"qdisc add dev {device} root handle 1: prio bands 16 priomap{' 0' * 16}",
              f"qdisc add dev {device} parent 1:1 {queue()}"]
    for band, (peer, delay_ms) in enumerate(cable.delay_to_ms.items(), start=2):
        lines.append(f"qdisc add dev {device} parent 1:{band:x} {queue(delay_ms)}")
        for match in (f"prio 1 protocol ip u32 match ip dst {peer.address()}",
                      f"prio 2 protocol ipv6 u32 match ip6 dst {peer.address6()}",
                      f"prio 2 protocol ipv6 u32 match ip6 dst {peer.link_local6}"):
            lines.append(f"filter add dev {device} parent 1: {match} flowid 1:{band:x}")
    return lines


def replace_table(table: str, body: str) -> str:
    return f"nft -f - <<'END'\ntable {table}\ndelete table {table}\ntable {table} {{\n{body}\n}}\nEND\n"


def drops_script(cables: dict[Nic, Cable]) -> str:
    """Run in the switch. The lab's own connections to its guests survive a cut management link."""
    chains = []
    for hook, side, direction in [("prerouting", "iifname", "send"), ("postrouting", "oifname", "receive")]:
        rules = []
        for nic, cable in cables.items():
            port, loss_percent = f'{side} "{nic.port}"', getattr(cable, direction).loss_percent
            if nic.link == "mgmt":
                rules += [f"{port} {spared} accept"
                          for spared in ("ether type arp", f"tcp sport {CONTROL_PORT}", f"tcp dport {CONTROL_PORT}")]
            if cable.dead_flows_percent:
                rules += [f"{port} jhash {protocol} sport . {protocol} dport mod 100 seed 1 "
                          f"< {cable.dead_flows_percent} drop" for protocol in ("tcp", "udp")]
            for peer in cable.cut_from if direction == "send" else ():
                rules += [f"{port} ip daddr {peer.address()} drop", f"{port} ip6 daddr {peer.address6()} drop"]
            if cable.cut:
                rules.append(f"{port} drop")
            elif loss_percent:
                rules.append(f"{port} numgen random mod 1000000 < {round(loss_percent * 10000)} drop")
        if rules:
            chains += [f"chain {direction} {{", f"type filter hook {hook} priority 0;", *rules, "}"]
    return replace_table("bridge faults", "\n".join(chains))


def firewall_script(rules: str) -> str:
    chain = ["chain input {", "type filter hook input priority 0;", f"tcp sport {CONTROL_PORT} accept", rules, "}"]
    return replace_table("inet firewall", "\n".join(chain))


def tcp_goodput_mbit(mbit: float, mtu: int) -> float:
    ip_and_tcp_bytes = 20 + 32
    return mbit * (mtu - ip_and_tcp_bytes) / (mtu + ETHERNET_HEADER_BYTES)


def rdma_write_goodput_mbit(mbit: float, size_bytes: int) -> float:
    """RoCE v2 over IPv4 at MTU 4096: IP, UDP, transport header and CRC on each packet, and one RDMA header."""
    packets = -(-size_bytes // 4096)
    return mbit * size_bytes / (size_bytes + 16 + packets * (ETHERNET_HEADER_BYTES + 20 + 8 + 12 + 4))
