"""Paired measurements, their confidence intervals, and the table of targets."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import Lab
from lab.pool import Pool

from .peers import RELEASE, release_build

Measure = Callable[[], float]


@dataclass(frozen=True)
class Estimate:
    """A median with its 95% bootstrap confidence interval."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Estimate":
        draw = random.Random(0)
        medians = sorted(statistics.median(draw.choices(samples, k=len(samples))) for _ in range(2000))
        return cls(statistics.median(samples), medians[50], medians[-51])

    def __str__(self) -> str:
        return f"{self.median:.4g}" + (f" [{self.low:.4g}, {self.high:.4g}]" if self.low < self.high else "")


@dataclass(frozen=True)
class Pairs:
    ours: list[float]
    peers: list[float]

    @classmethod
    def measure(cls, ours: Measure, peer: Measure, count: int = 20) -> "Pairs":
        """Takes turns at going first, so that neither gains from a drift or a warm cache."""
        pairs = cls([], [])
        for index in range(count):
            turns = [(pairs.ours, ours), (pairs.peers, peer)]
            for samples, measure in reversed(turns) if index % 2 else turns:
                samples.append(measure())
        return pairs

    def ratios(self) -> list[float]:
        return [ours / peer for ours, peer in zip(self.ours, self.peers)]

    def differences(self) -> list[float]:
        return [ours - peer for ours, peer in zip(self.ours, self.peers)]

    def __str__(self) -> str:
        return f"ours {statistics.median(self.ours):.4g}, peer {statistics.median(self.peers):.4g}"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


class Bench:
    def __init__(self, build_dir: Path, pool: Pool) -> None:
        self.build_dir = build_dir
        self.missed = False
        self._pool = pool
        self._rows = [("Measure", "Median [95% interval]", "n", "Target", "", "Note")]

    def lab(self, kind: str, node_count: int) -> Lab:
        """A fresh-looking lab of "guests" or "namespaces" with the build installed."""
        self._pool.reset()
        return self._pool.get(kind, node_count)

    def record(self, name: str, samples: Sequence[float], at_least: float | None = None,
               at_most: float | None = None, note: str = "") -> None:
        """Adds a row, judged by its median."""
        estimate = Estimate.of(samples)
        bounds = [f"{sign} {bound:g}" for sign, bound in ((">=", at_least), ("<=", at_most)) if bound is not None]
        met = (at_least is None or estimate.median >= at_least) and (at_most is None or estimate.median <= at_most)
        self.missed |= not met
        verdict = "" if not bounds else "met" if met else "MISSED"
        self._rows.append((name, str(estimate), str(len(samples)), ", ".join(bounds), verdict, note))
        print(f"{name}: {estimate} {verdict}", flush=True)

    def ratio(self, name: str, ours: Measure, peer: Measure, unit: str, pairs: int = 20,
              at_least: float | None = None, at_most: float | None = None) -> None:
        measured = Pairs.measure(ours, peer, pairs)
        self.record(name, measured.ratios(), at_least, at_most, f"{measured} {unit}")

    def difference(self, name: str, ours: Measure, peer: Measure, unit: str, pairs: int = 20,
                   at_most: float | None = None) -> None:
        measured = Pairs.measure(ours, peer, pairs)
        self.record(f"{name} ({unit})", measured.differences(), None, at_most, f"{measured} {unit}")

    def beside_release(self, name: str, measure: Callable[[Path], float], pairs: int, at_most: float) -> None:
        """`measure` is given this build's folder and that of the last release, by turns."""
        measured = Pairs.measure(lambda: measure(self.build_dir), lambda: measure(release_build()), pairs)
        self.record(name, measured.ours, at_most=at_most, note=f"{RELEASE}: {Estimate.of(measured.peers)}")
        self.record(f"that / {RELEASE}'s", measured.ratios())

    def table(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self._rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in self._rows)
