"""A rank that sends a block to the next and receives one from the last, step by step, as a ring all-reduce does.

Its arguments are all ranks' addresses, the size of a block, and optionally how many ranks send.
"""

import os
import socket
import sys
import threading
import time
from pathlib import Path

PORT = 5300


def connect(address: str) -> socket.socket:
    while True:
        try:
            return socket.create_connection((address, PORT))
        except OSError:
            time.sleep(0.1)


def main() -> None:
    addresses, block = sys.argv[1].split(","), bytes(int(sys.argv[2]))
    senders = int(sys.argv[3]) if sys.argv[3:] else len(addresses)
    rank = int(os.environ["SLURM_PROCID"])
    listener = socket.create_server(("", PORT))
    onward = connect(addresses[(rank + 1) % len(addresses)])
    onward.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    incoming = listener.accept()[0]
    Path(f"ready.{rank}").touch()
    with open(f"steps.{rank}", "w", buffering=1) as steps:
        while True:
            sender = threading.Thread(target=onward.sendall, args=(block if rank < senders else b"",))
            sender.start()
            if (rank - 1) % len(addresses) < senders:
                if not incoming.recv(len(block), socket.MSG_WAITALL):
                    return
            elif rank >= senders:
                time.sleep(1)
            sender.join()
            print(time.monotonic(), file=steps)


if __name__ == "__main__":
    main()
