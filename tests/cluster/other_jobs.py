"""Traffic that is not the probe's."""

import contextlib
import re
from collections.abc import Iterator

from lab import Lab
from probing import eventually


@contextlib.contextmanager
def other_job(lab: Lab, sender: str, receiver: str, rail: int, script: str) -> Iterator[None]:
    """Runs the script on the sender, with $SERVER the address of an iperf3 server."""
    def in_background(node: str, command: str) -> None:
        lab.on(node, f"setsid sh -c 'echo $$ >/run/other-job-{node == sender}; {command}' >/dev/null 2>&1 </dev/null &")

    # On a lossy link, iperf3's streams can be open for a second before they carry anything.
    def is_sending() -> bool:
        streams = lab.on(receiver, "ss -Htni sport 5201").stdout
        return sum(map(int, re.findall(r"bytes_received:(\d+)", streams))) > 100_000

    address = lab.address(receiver, rail)
    in_background(receiver, f"exec iperf3 -s -B {address}")
    try:
        eventually(lambda: "5201" in lab.on(receiver, "ss -Hltn").stdout, "iperf3 listening")
        in_background(sender, f"SERVER={address}; {script}")
        eventually(is_sending, "the other job's traffic")
        yield
    finally:
        for node in (sender, receiver):
            lab.on(node, f"kill -KILL -$(cat /run/other-job-{node == sender})", check=False)
