"""A rank that has only NCCL's status port, after src/ras/client_support.cc of NCCL 2.28.

Its arguments are all ranks' addresses, and then any of these:
  behind=RANK   that rank has begun one all-reduce less     moving     all counts rise
  text-only     it refuses JSON, as releases before 2.28.7  replay=F   it answers with the files F.txt and F.json
As NCCL does, it asks the other ranks over TCP, so one that is stopped or cut off is missing.
"""

import json
import os
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PEER_PORT = 5301
Answer = tuple[int, int] | None  # a rank's process and its count


class Rank:
    def __init__(self, addresses: list[str], traits: dict[str, str]) -> None:
        self.addresses, self.traits = addresses, traits
        self.rank = int(os.environ["SLURM_PROCID"])

    def tell_count(self, peer: socket.socket) -> None:
        count = int(time.time()) if "moving" in self.traits else 10
        peer.sendall(f"{os.getpid()} {count - (self.traits.get('behind') == str(self.rank))}".encode())

    def gather(self, timeout_s: float) -> list[Answer]:
        def ask(address: str) -> Answer:
            try:
                with socket.create_connection((address, PEER_PORT), timeout_s) as peer:
                    pid, count = map(int, peer.recv(100).split())
                    return pid, count
            except OSError:
                return None

        with ThreadPoolExecutor(len(self.addresses)) as pool:
            return list(pool.map(ask, self.addresses))

    @staticmethod
    def pid_of(rank: int) -> int:
        return int(Path(f"ready.{rank}").read_text())

    def as_text(self, answers: list[Answer]) -> str:
        def place(rank: int) -> str:
            return f"-- GPU 0 managed by process {self.pid_of(rank)} on node {self.addresses[rank]}"

        lines = ["Job summary", "===========", "", "Errors", "======", ""]
        if missing := [rank for rank, answer in enumerate(answers) if not answer]:
            lines += ["INCOMPLETE", f"  Missing communicator data from {len(missing)} job processes"]
            lines += [f"  Process {self.pid_of(rank)} on node {self.addresses[rank]} managing GPU 0"
                      for rank in missing]
            lines += ["", "#0-0 (00c0ffee00c0ffee) INCOMPLETE",
                      f"  Missing communicator data from {len(missing)} ranks"]
            lines += [f"  Rank {rank} {place(rank)}" for rank in missing]
        lines += ["Warnings", "========", ""]
        groups = Counter(answer[1] for answer in answers if answer).most_common()
        if len(groups) > 1:
            lines += ["#0-0 (00c0ffee00c0ffee) MISMATCH",
                      "  Communicator ranks have different AllReduce operation counts"]
            for count, size in groups:
                ranks = [rank for rank, answer in enumerate(answers) if answer and answer[1] == count]
                if size == 1:
                    lines.append(f"  Rank {ranks[0]} has launched up to operation {count} {place(ranks[0])}")
                    continue
                lines.append(f"  {size} ranks have launched up to operation {count}")
                lines += [f"  Rank {rank} {place(rank)}" for rank in ranks if 2 * size < len(answers)]
        return "\n".join(lines) + "\n"

    def as_json(self, answers: list[Answer]) -> str:
        def listed(rank: int) -> dict[str, object]:
            return {"rank": rank, "host": self.addresses[rank], "pid": self.pid_of(rank), "cuda_dev": 0}

        return json.dumps({"communicators": [{
            "size": len(answers),
            "ranks": [listed(rank) | {"status": {"async_error": 0}, "collective_counts": {"AllReduce": answer[1]}}
                      for rank, answer in enumerate(answers) if answer],
            "missing_ranks": [listed(rank) | {"status": {"unresponsive": True}}
                              for rank, answer in enumerate(answers) if not answer]}]}, indent=2)

    def serve_client(self, client: socket.socket) -> None:
        timeout_s, wants_json = 5, False
        for line in client.makefile():
            command = line.strip().lower()
            if command in ("status", "verbose status"):
                if "replay" in self.traits:
                    status = Path(self.traits["replay"] + (".json" if wants_json else ".txt")).read_text()
                else:
                    status = (self.as_json if wants_json else self.as_text)(self.gather(timeout_s))
                client.sendall(status.encode())
                return
            reply = "OK"
            if command.startswith("timeout "):
                timeout_s = int(command.split()[1])
            elif command == "set format json" and "text-only" not in self.traits:
                wants_json = True
            else:
                reply = f"ERROR: Unknown command {line.strip()}"
            client.sendall(f"{reply}\n".encode())


def serve(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
    while True:
        with listener.accept()[0] as caller:
            try:
                answer(caller)
            except OSError:
                continue


def main() -> None:
    rank = Rank(sys.argv[1].split(","), {word.partition("=")[0]: word.partition("=")[2] for word in sys.argv[2:]})
    host, _, port = os.environ.get("NCCL_RAS_ADDR", "127.0.0.1:28028").rpartition(":")
    clients = socket.create_server((host, int(port)), reuse_port=True)
    threading.Thread(target=serve, args=(socket.create_server(("", PEER_PORT)), rank.tell_count)).start()
    Path(f"pid.{rank.rank}").write_text(str(os.getpid()))
    Path(f"pid.{rank.rank}").rename(f"ready.{rank.rank}")
    serve(clients, rank.serve_client)


if __name__ == "__main__":
    main()
