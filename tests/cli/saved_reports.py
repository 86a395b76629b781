"""Made-up reports, and a way to hand them to the commands that read reports."""

import json
import random
import subprocess
from pathlib import Path
from typing import Any

Json = dict[str, Any]
End = tuple[str, int]  # a node's name and the number of its NIC

AWKWARD_NODE = '=1+1,"<img src=x onerror=alert(1)>\'\\\x1b[31m\né'
AWKWARD_DEVICE = "@</td><script>document.title='ran'</script>$(touch ran)"


def node(name: str, nic_count: int = 2) -> Json:
    devices = [{"name": f"mlx5_{nic}", "port": 1, "kind": "roce", "rail": nic, "numa_node": 2 * nic // nic_count,
                "line_rate_gbps": 400, "gid_index": 3} for nic in range(nic_count)]
    return {"name": name, "machine_id": name.encode().hex().rjust(32, "0"), "devices": devices}


def result(server: End, client: End, test: str, figure: float | None, **more: Any) -> Json:
    """Gb/s or the median latency, or without a figure an unreachable pair."""
    ends = {side: {"node": name, "device": f"mlx5_{nic}", "port": 1, "gid_index": 3}
            for side, (name, nic) in (("server", server), ("client", client))}
    outcome: Json = {"status": "ok"}
    if figure is None:
        outcome = {"status": "failed", "error": "no answer; check the cable", "error_kind": "unreachable"}
    elif test.endswith("_bw"):
        outcome |= {"bandwidth_gbps": figure, "message_rate_mpps": figure * 1000 / 8 / more.get("size_bytes", 65536)}
    else:
        shares = {"min": 0.9, "median": 1, "mean": 1.25, "stdev": 0.1, "p90": 1.3, "p99": 1.5, "p999": 2, "max": 4}
        outcome["latency_us"] = {name: share * figure for name, share in shares.items()}
    rail = {"rail": server[1]} if server[1] == client[1] else {}
    return {**ends, "test": test, "transport": "rc", "size_bytes": 65536 if test.endswith("_bw") else 2, "qps": 1,
            "counters": {"client": {}, "server": {}}, **rail, **outcome, **more}


def slow_nic(name: str, nic: int) -> Json:
    return {"kind": "nic", "code": "slow", "node": name, "device": f"mlx5_{nic}", "port": 1, "direction": "send",
            "reason": "It sends too slowly. It has half the speed of similar NICs.",
            "evidence": ["Its PCIe link trained at x8."], "next_step": "Run `lspci`."}


def without_wording(findings: list[Json]) -> list[Json]:
    """A release may word a finding better than the one that stored it."""
    return [{name: value for name, value in each.items() if name not in ("reason", "evidence", "next_step", "at")}
            for each in findings]


def report(mode: str, nodes: list[Json], results: list[Json], findings: list[Json] | None = None) -> Json:
    return {"schema": "rdma-probe/1", "mode": mode, "verdict": "faulty" if findings else "healthy", "elapsed_s": 0.41,
            "finished_at": "2026-01-31T12:00:00Z", "job_id": "4242", "nodes": nodes, "results": results,
            "findings": findings or [], "warnings": []}


def pair_report(gbps: float | None = 390, latency_us: float | None = 2.5) -> Json:
    """Two rails, of which the second has these figures."""
    figures = [(0, "write_bw", 392), (0, "read_lat", 2.4), (1, "write_bw", gbps), (1, "read_lat", latency_us)]
    return report("pair", [node("a"), node("b")],
                  [result(("a", nic), ("b", nic), test, figure) for nic, test, figure in figures])


def sweep_report() -> Json:
    results = [result(("a", nic), ("b", nic), test, figure, size_bytes=size)
               for nic in range(2) for size in (2 ** power for power in range(1, 24))
               for test, figure in (("write_bw", (390 - 90 * nic) * size / (size + 4000)),
                                    ("read_lat", 2 + size / 5e4))]
    return report("pair", [node("a"), node("b")], results)


def matrix_report(latencies_us: list[list[float | None]], matched: tuple[tuple[int, int], ...] = ()) -> Json:
    """Rows are the NICs of the client b, and columns those of the server a."""
    results = []
    for client, row in enumerate(latencies_us):
        for server, latency in enumerate(row):
            mark = {"matched": True} if (client, server) in matched else {}
            if latency is None:
                results.append(result(("a", server), ("b", client), "write_bw", None, purpose="reach"))
                continue
            results.append(result(("a", server), ("b", client), "write_bw", 400 - latency, **mark))
            results.append(result(("a", server), ("b", client), "read_lat", latency, **mark))
    return report("matrix", [node("a", len(latencies_us[0])), node("b", len(latencies_us))], results)


def scan_report(node_count: int, nic_count: int, slow: tuple[tuple[int, int], ...] = ()) -> Json:
    """Each node sends to the next. The NICs in `slow`, by node and number, send at half speed."""
    names = [f"gpu{index:04}" for index in range(node_count)]
    noise = random.Random(1)
    results = []
    for index, name in enumerate(names):
        for nic in range(nic_count):
            for step in (1, 2) if node_count < 1000 else (1,):
                ends = (names[(index + step) % node_count], nic), (name, nic)
                gbps = (195 if (index, nic) in slow else 390) * noise.uniform(0.97, 1)
                results += [result(*ends, "write_bw", gbps), result(*ends, "read_lat", noise.uniform(2.4, 2.9))]
    return report("scan", [node(name, nic_count) for name in names], results,
                  [slow_nic(names[index], nic) for index, nic in slow])


def with_slower_rail(document: Json, rail: int) -> Json:
    """Whatever touches that rail has a tenth of the bandwidth and ten times the latency, with no finding."""
    for each in document["results"]:
        if f"mlx5_{rail}" not in (each["server"]["device"], each["client"]["device"]):
            continue
        if "bandwidth_gbps" in each:
            each["bandwidth_gbps"] /= 10
        if "latency_us" in each:
            each["latency_us"] = {name: 10 * us for name, us in each["latency_us"].items()}
    return document


def with_awkward_names(document: Json) -> Json:
    text = json.dumps(document)
    for plain, awkward in (("b", AWKWARD_NODE), ("mlx5_0", AWKWARD_DEVICE)):
        text = text.replace(json.dumps(plain), json.dumps(awkward))
    return dict(json.loads(text))


class Desk:
    """A folder to run rdma-probe in. An argument that is a document is saved there first."""

    def __init__(self, build_dir: Path, folder: Path) -> None:
        self.program = build_dir / "bin/rdma-probe"
        self.folder = folder
        self._saved = 0

    def save(self, document: Any) -> Path:
        self._saved += 1
        path = self.folder / f"saved-{self._saved}.json"
        path.write_text(json.dumps(document))
        return path

    def command(self, *arguments: Any) -> list[str]:
        words = [self.save(word) if isinstance(word, (dict, list)) else word for word in arguments]
        return [str(word) for word in (self.program, *words)]

    def run(self, *arguments: Any, status: int = 0,
            stdin: int = subprocess.DEVNULL) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(self.command(*arguments), cwd=self.folder, stdin=stdin, capture_output=True, text=True,
                              timeout=120, check=False)
        assert done.returncode == status, done.stderr
        return done

    def convert(self, document: Json, extension: str) -> Path:
        path = self.folder / f"out.{extension}"
        self.run("report", document, "--output", path)
        return path
