"""A default pair run's bandwidth, and its stated uncertainty, against the true goodput of a shaped link."""

from pathlib import Path
from typing import Literal

from lab import Lab

from .harness import Bench
from .peers import RELEASE, measured, probe, release_build

RUNS = 20


def _errors(lab: Lab, build: Path, true_mbit: float, runs: int) -> list[tuple[float, float]]:
    """Each run's error and stated uncertainty, in percent."""
    lab.install(build)
    device = "rxe1" if lab.kind == "guests" else "rail1"
    return [(100 * abs(1000 * result["bandwidth_gbps"] / true_mbit - 1), result.get("uncertainty_percent", 0))
            for _ in range(runs) for result in measured(probe(lab, "--rdma-probe", f"--rdma-dev={device}"))
            if "bandwidth_gbps" in result]


def _at_rates(bench: Bench, kind: str, transport: Literal["rc", "tcp"]) -> None:
    lab = bench.lab(kind, 2)
    for mbit in (10, 40, 100):
        lab.shape_all(mbit)
        true_mbit = lab.goodput_mbit(mbit, transport)
        earlier = max(error for error, _ in _errors(lab, release_build(), true_mbit, 3))
        errors = _errors(lab, bench.build_dir, true_mbit, RUNS)
        bench.record(f"{transport} at {mbit} Mbit/s: runs of {RUNS} within 2%",
                     [sum(error <= 2 for error, _ in errors)], at_least=19,
                     note=f"at worst {max(errors)[0]:.2f}%; {RELEASE} in 3 runs: {earlier:.2f}%")
        bench.record("of those, within their uncertainty", [sum(error <= stated for error, stated in errors)],
                     at_least=19, note=f"which was at most {max(stated for _, stated in errors):.2f}%")


def run(bench: Bench) -> None:
    _at_rates(bench, "namespaces", "tcp")
    _at_rates(bench, "guests", "rc")
